"""Exports a policy to ONNX. This needs the `export` extra."""
