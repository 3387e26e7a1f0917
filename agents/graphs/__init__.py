"""ONNX graphs: tracing them from torch, reading them safely, and running them."""
