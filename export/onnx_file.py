"""Turns a policy into the bytes of one self-contained ONNX file."""

import copy
import io
import warnings

import onnx
import torch

from kafa import __version__
from kafa.agents.graphs.reading import parts_of
from kafa.agents.policy.onnx_format import (
    FORMAT,
    FORMAT_VERSION,
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    checksum_of,
)
from kafa.agents.policy.policy_file import Policy
from kafa.envs.rules import Rules
from kafa.export.graph import PolicyGraph

# Old enough for the runtimes that games already ship.
OPSET = 17
BATCH_AXIS = "batch"


def build_onnx(policy: Policy, rules: Rules) -> bytes:
    """Equal policies and rules give equal bytes, on any machine with the same libraries."""
    model = _trace(PolicyGraph(copy.deepcopy(policy.network).cpu(), rules).eval())
    _tidy(model)
    model.producer_name, model.producer_version = "kafa", __version__
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "rules": rules.model_dump_json(),
        "source_sha256": policy.sha256 or "",
        "checksum": checksum_of(model),
    }
    onnx.helper.set_model_props(model, metadata)
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString(deterministic=True))


def _trace(graph: PolicyGraph) -> onnx.ModelProto:
    example = tuple(torch.zeros((2, *shape), dtype=torch.int32) for shape in INPUT_SHAPES.values())
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter needs no onnxscript, and writes old opsets directly.
        torch.onnx.export(
            graph,
            example,
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=list(INPUT_SHAPES),
            output_names=list(OUTPUT_SHAPES),
            dynamic_axes={name: {0: BATCH_AXIS} for name in (*INPUT_SHAPES, *OUTPUT_SHAPES)},
        )
    return onnx.load_model_from_string(file.getvalue())


def _tidy(model: onnx.ModelProto) -> None:
    """Store each constant once, and drop what tells of the machine that traced the graph."""
    graph = model.graph
    names: dict[bytes, str] = {}
    renamed = {port.name: port.name for port in (*graph.input, *graph.output, *graph.initializer)}
    renamed[""] = ""  # An optional input that is left out.
    steps = []
    for node in graph.node:
        if node.op_type == "Constant":
            tensor = node.attribute[0].t
            tensor.ClearField("name")
            if (content := tensor.SerializeToString()) not in names:
                tensor.name = names[content] = f"c{len(names)}"
                graph.initializer.append(tensor)
            renamed[node.output[0]] = names[content]
            continue
        node.ClearField("name")
        node.input[:] = [renamed[name] for name in node.input]
        node.output[:] = [renamed.setdefault(name, f"v{len(renamed)}") for name in node.output]
        steps.append(copy.deepcopy(node))
    del graph.node[:], graph.value_info[:]
    graph.node.extend(steps)
    for output, shape in zip(graph.output, OUTPUT_SHAPES.values(), strict=True):
        element = output.type.tensor_type.elem_type
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, [BATCH_AXIS, *shape]))
    for part in parts_of(model):
        if hasattr(part, "doc_string"):
            part.ClearField("doc_string")
