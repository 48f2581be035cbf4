"""Sharing a run: on the Hugging Face Hub, or as an ONNX file."""
