"""A policy as ONNX. It needs the `export` extra."""
