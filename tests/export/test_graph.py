"""The ONNX graph reads its inputs as the interface promises, under any rules."""

import numpy as np
import onnx
import pytest

from kafa.agents import load_agent
from kafa.agents.logits import observations_of
from kafa.agents.nets.onnx_graph import Session
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.onnx import OnnxAgent, graph_inputs_of, rule_values_of
from kafa.agents.policy import PolicyAgent
from kafa.envs import Rules
from kafa.export.checking import check_agreement, match_positions
from kafa.export.graph import build_onnx
from kafa.export.traces import template_of


@pytest.fixture(scope="module")
def exported(export_of):
    return export_of("onnx")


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


@pytest.mark.parametrize(
    "rules",
    [
        Rules.load("spot"),
        Rules(passing=False, moon="none", queen_points=0, match_points=30),
        Rules(moon="choose", queen_breaks_hearts=True, jack_points=7, match_points=101),
    ],
)
def test_one_trace_gives_the_exact_observation_under_any_rules(rules):
    """A network may well turn a share back into a whole number, to look up an embedding."""
    info_states = match_positions(load_agent("random"), rules, 300, seed=5)
    inputs = graph_inputs_of(info_states) | {"rules": rule_values_of(info_states)}
    (found,) = Session(template_of(None), "encoder").run(["result"], inputs)
    np.testing.assert_array_equal(found, observations_of(info_states))


def test_an_export_plays_by_the_tables_rules_as_an_agent(exported, caplog):
    rules = Rules(match_points=50, jack_points=-10)
    graph = load_agent(exported / "policy.onnx", rules)
    assert not caplog.text
    info_states = match_positions(load_agent("random"), rules, 100, seed=3)
    assert check_agreement(graph, load_agent("pretrained"), info_states).largest_difference < 1e-4
    by_own_rules, by_the_tables = (
        graph.run(graph_inputs_of(info_states)),
        graph.outputs(info_states),
    )
    assert np.abs(by_own_rules[1] - by_the_tables[1]).max() > 0.1
    load_agent(exported / "policy.onnx", "spot")
    assert "heart_points" in caplog.text


def test_ties_go_to_the_lowest_id(odd_policy):
    policy = load_policy(odd_policy)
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
