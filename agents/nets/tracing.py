"""Traces a torch module into a template (see `fill_template`), with torch's own exporter."""

import io
import logging
import re
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any

import torch
from onnxscript import ir, optimizer
from torch import Tensor, nn

from kafa.configs.errors import BadInput

_OLDEST_OPSET_THAT_TORCH_WRITES = 18
_LONGEST_CAUSE = 300


class NotExportable(BadInput):
    """Its message is the cause alone, as in "ONNX has no operator for aten.histc"."""


def trace_template(
    module: nn.Module, example: Mapping[str, Tensor], outputs: Sequence[str]
) -> bytes:
    """`example` has the inputs by name. Each one's first axis, of at least 2, is the batch."""
    try:
        with _quietly(), _unfused_attention():
            exported = torch.onnx.export(
                _capture(module, tuple(example.values())),
                dynamo=True,
                input_names=list(example),
                output_names=list(outputs),
                opset_version=_OLDEST_OPSET_THAT_TORCH_WRITES,
                optimize=False,  # Not yet: it would fold the weights into other constants.
                verbose=False,
            )
            assert exported is not None
            _make_inputs_of_weights(exported.model.graph, module)
            optimizer.optimize(exported.model)
    except Exception as error:  # The exporter's stages share no narrower base.
        raise NotExportable(_cause_of(error)) from error
    model = exported.model
    ir.passes.common.ClearMetadataAndDocStringPass()(model)  # They hold this machine's paths.
    for value in _values_of(model.graph):
        value.metadata_props.clear()
    return bytes(ir.to_proto(model).SerializeToString(deterministic=True))


def _capture(module: nn.Module, arguments: tuple[Tensor, ...]) -> torch.export.ExportedProgram:
    batch_axes: Any = torch.export.ShapesCollection()
    for tensor in arguments:
        batch_axes[tensor] = {0: torch.export.Dim.DYNAMIC}
    try:
        return torch.export.export(module, arguments, dynamic_shapes=batch_axes, strict=False)
    except Exception:
        # The strict way follows less of Python, but only it can keep `len(batch)` a variable.
        with suppress(Exception):
            return torch.export.export(module, arguments, dynamic_shapes=batch_axes, strict=True)
        raise


def _make_inputs_of_weights(graph: Any, module: nn.Module) -> None:
    for name in module.state_dict():
        if (weight := graph.initializers.pop(name, None)) is not None:
            weight.const_value = None
            graph.inputs.append(weight)


def _values_of(graph: Any) -> Iterator[Any]:
    yield from (*graph.inputs, *graph.initializers.values())
    for node in graph.all_nodes():
        yield from node.outputs


def _cause_of(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    text = str(error).strip()
    if operator := re.search(r"No ONNX function found for <\w+\(op='([\w.]+)'", text):
        return f"ONNX has no operator for {operator[1]}"
    if "data-dependent" in text:
        return (
            f"it branches in Python on a tensor's value; torch.where would do{_users_line(error)}"
        )
    first_line = text.partition("\n")[0][:_LONGEST_CAUSE].rstrip(".")
    return f"torch's exporter raised {type(error).__name__}: {first_line}{_users_line(error)}"


def _users_line(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if frame.name == "forward" and "-packages" not in frame.filename
    ]
    return f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of things that do not concern us, and prints half-made graphs."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)


@contextmanager
def _unfused_attention() -> Iterator[None]:
    """With frozen weights, torch's transformer layers call fused operators that ONNX lacks."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)
