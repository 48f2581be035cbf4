"""A run's model as one ONNX file."""
