"""Turns a policy into the bytes of one self-contained ONNX file."""

from collections.abc import Sequence
from itertools import pairwise

import onnx
from onnx import ModelProto, TensorProto, compose, helper, inliner, parser, version_converter

from kafa import __version__
from kafa.agents.nets.custom import ObservationNetwork
from kafa.agents.nets.network import Network
from kafa.agents.nets.onnx_graph import (
    BATCH_AXIS,
    STANDARD_DOMAINS,
    fill_template,
    opset_of,
    parts_of,
)
from kafa.agents.nets.policy_file import Policy
from kafa.agents.onnx import FORMAT, FORMAT_VERSION, INPUT_SHAPES, OUTPUT_SHAPES, checksum_of
from kafa.configs.errors import BadInput
from kafa.envs.rules import Rules
from kafa.export.graph import CARD_CHOICE
from kafa.export.traces import template_of

OPSET = 17
"""Old enough for the runtimes that games already ship. A user's operators may need a later one."""


def build_onnx(policy: Policy, rules: Rules) -> bytes:
    """Equal policies and rules give equal bytes, on any machine with the same libraries."""
    model = _join([*_stages_of(policy.network, rules), parser.parse_model(CARD_CHOICE)])
    for part in parts_of(model):  # These tell of the machine that traced the graph.
        for field in ("doc_string", "metadata_props"):
            if hasattr(part, field):
                part.ClearField(field)
    # onnxruntime 1.19 to 1.21 name the nodes that they fuse after these, and refuse two alike.
    nodes = (part for part in parts_of(model) if isinstance(part, onnx.NodeProto))
    for number, node in enumerate(nodes):
        node.name = f"n{number}"
    model.producer_name, model.producer_version = "kafa", __version__
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "rules": rules.model_dump_json(),
        "source_sha256": policy.sha256 or "",
        "checksum": checksum_of(model),
    }
    helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString(deterministic=True))


def _stages_of(network: Network, rules: Rules) -> list[ModelProto]:
    """The graphs that lead from the inputs to the logits."""
    if not isinstance(network, ObservationNetwork):
        weights = network.state_dict(prefix="network.")
        return [fill_template(template_of(network.shape, rules), weights, "The policy")]
    users = inliner.inline_local_functions(onnx.load_from_string(network.graph().session.content))
    for node in parts_of(users.graph):
        if isinstance(node, onnx.NodeProto) and node.domain not in STANDARD_DOMAINS:
            raise BadInput(
                f"{network.shape.name} cannot be exported: its operator "
                f"{node.domain}.{node.op_type} is not one of ONNX's own, which every runtime has."
            )
    return [onnx.load_from_string(template_of(None, rules)), users]


def _join(stages: Sequence[ModelProto]) -> ModelProto:
    """Each stage's first output feeds the next. The last also gets the first's legal set."""
    converted, opset = _in_one_opset(stages)
    first, *_, last = graphs = [
        compose.add_prefix(stage, f"{number}/").graph for number, stage in enumerate(converted)
    ]

    def wire(source: str, target: str) -> onnx.NodeProto:
        return helper.make_node("Identity", [source], [target])

    nodes = [wire(name, f"0/{name}") for name in INPUT_SHAPES]
    nodes += [*first.node, wire(first.output[1].name, last.input[1].name)]
    for before, after in pairwise(graphs):
        ends = [before.output[0].name], [after.input[0].name]
        nodes += [helper.make_node("Cast", *ends, to=TensorProto.FLOAT), *after.node]
    nodes += [wire(port.name, name) for port, name in zip(last.output, OUTPUT_SHAPES, strict=True)]

    inputs, outputs = (
        [_port(name, shape) for name, shape in shapes.items()]
        for shapes in (INPUT_SHAPES, OUTPUT_SHAPES)
    )
    weights = [tensor for graph in graphs for tensor in graph.initializer]
    joined = helper.make_graph(nodes, "policy", inputs, outputs, weights)
    return helper.make_model_gen_version(joined, opset_imports=[helper.make_opsetid("", opset)])


def _port(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    element = TensorProto.FLOAT if name == "probabilities" else TensorProto.INT32
    return helper.make_tensor_value_info(name, element, [BATCH_AXIS, *shape])


def _in_one_opset(stages: Sequence[ModelProto]) -> tuple[list[ModelProto], int]:
    """The oldest, from `OPSET` up, in which all of them can be written."""
    for opset in range(OPSET, max(map(opset_of, stages)) + 1):
        try:
            return [version_converter.convert_version(stage, opset) for stage in stages], opset
        except Exception as error:  # Its errors, which come from C++, share no narrower base.
            cause = str(error).rpartition("failed: ")[2]
    raise BadInput(f"The graph cannot be written in a current opset of ONNX: {cause}")
