"""Puts a policy into a game, as ONNX, WebAssembly or C. docs/export.md is the manual.

api.py checks the arguments and writes the folder. targets.py builds the files: traces.py and
graph.py make the ONNX graph, network_c.py turns it into C, compiled.py builds and runs that C, and
javascript.py writes the module. checking.py holds each target to the policy.
"""

from kafa.export.api import export_policy

__all__ = ["export_policy"]
