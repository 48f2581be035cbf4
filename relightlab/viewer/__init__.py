"""The local page of `relightlab view`."""
