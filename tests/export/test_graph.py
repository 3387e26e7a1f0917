"""The graph computes the policy's facts, and reads its inputs as the interface promises."""

import numpy as np
import onnx
import pytest
import torch

from kafa.agents import load_agent
from kafa.agents.nets.features import Encoding, features_of
from kafa.agents.nets.layout import as_vectors
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.nets.tensors import Constants, Known, Plain
from kafa.agents.onnx import OnnxAgent, graph_inputs_of
from kafa.agents.policy import PolicyAgent
from kafa.envs import Rules
from kafa.export.checking import check_agreement, match_positions
from kafa.export.onnx_file import build_onnx

RULE_SETS = [
    *map(Rules.load, ("maca-kizi", "spot", "classic", "omnibus")),
    Rules(passing=False, moon="none", must_break_hearts=False, queen_points=0, match_points=30),
    Rules(lead_any_club=True, queen_breaks_hearts=True, clean_first_trick=False, jack_points=7),
]


@pytest.mark.parametrize("rules", RULE_SETS, ids=lambda rules: rules.name)
@pytest.mark.parametrize("player", ["random", "shooter"])
def test_every_named_fact_equals_the_kernels(rules, player):
    info_states = match_positions(load_agent(player, rules), rules, 1_000, seed=1)
    plain = Plain(*map(torch.from_numpy, graph_inputs_of(info_states).values()))
    found, wanted = Encoding(Known(plain, Constants(rules))), features_of(info_states)
    for part, tensor in (
        ("table", found.table),
        ("match", found.match),
        ("suits", found.suits),
        ("cards", found.cards.flatten(0, 1)[wanted.card_slots]),
    ):
        records = getattr(wanted, part)
        assert tensor.shape == as_vectors(records).shape
        computed = tensor.contiguous().numpy().view(records.dtype)[..., 0]
        for name in records.dtype.names:
            np.testing.assert_allclose(computed[name], records[name], atol=1e-5, err_msg=name)


@pytest.fixture(scope="module")
def graph(exported):
    return OnnxAgent.load(exported / "policy.onnx")


@pytest.fixture(scope="module")
def inputs():
    return graph_inputs_of(match_positions(load_agent("random"), Rules(), 100, seed=2))


def test_cards_may_come_in_any_order(graph, inputs):
    shuffle = np.random.default_rng(0).permuted
    lists = {
        name: shuffle(inputs[name], axis=1) for name in ("hand", "legal", "passed", "received")
    }
    np.testing.assert_equal(graph.run(inputs | lists), graph.run(inputs))


def test_a_row_with_no_legal_card_gives_none(graph, inputs):
    cards, probabilities = graph.run(inputs | {"legal": np.full_like(inputs["legal"], -1)})
    assert (cards == -1).all()
    assert not probabilities.any()


def test_ties_go_to_the_lowest_id(tiny_policy):
    policy = load_policy(tiny_policy)
    for weights in policy.network.parameters():
        weights.zero_()
    graph = OnnxAgent(build_onnx(policy, policy.rules))
    info_states = match_positions(load_agent("random"), policy.rules, 100, seed=0)
    inputs = graph_inputs_of(info_states)
    np.testing.assert_equal(graph.run(inputs)[0], inputs["legal"][:, 0])
    assert check_agreement(graph, PolicyAgent(policy), info_states).positions == 100


def test_the_file_has_the_promised_ports_and_tells_nothing_of_this_machine(exported):
    content = (exported / "policy.onnx").read_bytes()
    model = onnx.load_model_from_string(content)
    ports = {
        port.name: onnx.TensorProto.DataType.Name(port.type.tensor_type.elem_type)
        + str([axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim])
        for port in (*model.graph.input, *model.graph.output)
    }
    assert ports == {
        **dict.fromkeys(("hand", "legal"), "INT32['batch', 13]"),
        **dict.fromkeys(("passed", "received"), "INT32['batch', 3]"),
        **dict.fromkeys(("plays", "players"), "INT32['batch', 52]"),
        **dict.fromkeys(("seat", "pass_direction", "card"), "INT32['batch']"),
        "totals": "INT32['batch', 4]",
        "probabilities": "FLOAT['batch', 52]",
    }
    assert (model.ir_version, [each.version for each in model.opset_import]) == (8, [17])
    # onnxruntime 1.19 to 1.21 refuse a graph whose nodes have no names.
    assert len({node.name for node in model.graph.node} - {""}) == len(model.graph.node)
    assert not any("Sequence" in node.op_type for node in model.graph.node)
    assert {node.domain for node in model.graph.node} == {""}
    for word in (b".py:", b"site-packages", b"critic", bytes(exported.parent)):
        assert word not in content
