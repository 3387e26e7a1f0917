"""Puts a policy into a game: one ONNX file, a manifest, test positions and a JavaScript module."""

from kafa.export.api import export_policy

__all__ = ["export_policy"]
