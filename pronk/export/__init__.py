"""Exports a policy to ONNX. docs/how-to/policies.md lists the model's inputs and outputs."""
