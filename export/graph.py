"""The graph that every target is made from: from a position's plain facts to a card.

It is joined from our traced part, a user's own graph if there is one, and the choice of a card.
"""

from collections.abc import Sequence
from itertools import pairwise

import onnx
from onnx import (
    ModelProto,
    TensorProto,
    compose,
    helper,
    inliner,
    numpy_helper,
    parser,
    version_converter,
)

from kafa import __version__
from kafa.agents.logits import MASKED_LOGIT, trial_info_states
from kafa.agents.nets.model import PolicyNet
from kafa.agents.nets.onnx_graph import (
    BATCH_AXIS,
    STANDARD_DOMAINS,
    fill_template,
    opset_of,
    parts_of,
)
from kafa.agents.nets.policy_file import Network, Policy
from kafa.agents.onnx import (
    FORMAT,
    FORMAT_VERSION,
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    RULES_TENSOR,
    checksum_of,
    rule_values_of,
)
from kafa.configs.errors import BadInput
from kafa.envs.rules import Rules
from kafa.export.traces import template_of

OPSET = 17
"""Old enough for the runtimes that games already ship. A user's operators may need a later one."""

# In ONNX's own text. ArgMax takes the first of equals, which is the lowest id. A row with no
# legal card gives -1 and all zeros.
_CARD_CHOICE = f"""
<ir_version: 8, opset_import: ["": 17]>
choice (float[B, 52] logits, float[B, 52] legal) => (int32[B] card, float[B, 52] probabilities)
<float masked_logit = {{{MASKED_LOGIT:.1f}}}, int32 one = {{1}}>
{{
    is_legal = Cast <to = 9> (legal)
    masked = Where (is_legal, logits, masked_logit)
    chances = Softmax <axis = 1> (masked)
    probabilities = Mul (chances, legal)
    best = ArgMax <axis = 1, keepdims = 0> (masked)
    best_card = Cast <to = 6> (best)
    most = ReduceMax <axes = [1], keepdims = 0> (legal)
    has_card = Cast <to = 6> (most)
    lacks_card = Sub (one, has_card)
    card = Sub (best_card, lacks_card)
}}
"""


def build_onnx(policy: Policy, rules: Rules) -> bytes:
    """Equal policies and rules give equal bytes, on any machine with the same libraries."""
    model = _join([*_stages_of(policy.network), parser.parse_model(_CARD_CHOICE)], rules)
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


def _stages_of(network: Network) -> list[ModelProto]:
    """The graphs that lead from the inputs to the logits."""
    if isinstance(network, PolicyNet):
        weights = network.state_dict(prefix="network.")
        return [fill_template(template_of(network.config), weights, "The policy")]
    users = inliner.inline_local_functions(onnx.load_from_string(network.graph().session.content))
    for node in parts_of(users.graph):
        if isinstance(node, onnx.NodeProto) and node.domain not in STANDARD_DOMAINS:
            raise BadInput(
                f"{network.config.name} cannot be exported: its operator "
                f"{node.domain}.{node.op_type} is not one of ONNX's own, which every runtime has."
            )
    return [onnx.load_from_string(template_of(None)), users]


def _join(stages: Sequence[ModelProto], rules: Rules) -> ModelProto:
    """Each stage's first output feeds the next. The last also gets the first's legal set."""
    converted, opset = _in_one_opset(stages)
    first, *_, last = graphs = [
        compose.add_prefix(stage, f"{number}/").graph for number, stage in enumerate(converted)
    ]

    def wire(source: str, target: str) -> onnx.NodeProto:
        return helper.make_node("Identity", [source], [target])

    nodes = [wire(name, f"0/{name}") for name in INPUT_SHAPES]
    # Each position gets a row of the rules. There happen to be as many as cards in a hand.
    nodes += [
        helper.make_node("Shape", ["hand"], ["hand_shape"]),
        helper.make_node("Expand", [RULES_TENSOR, "hand_shape"], ["0/rules"]),
    ]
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
    rule_values = rule_values_of(trial_info_states(1, rules))
    weights.append(numpy_helper.from_array(rule_values, RULES_TENSOR))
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
