"""An .onnx file as an agent, on the stored sample of the export format."""

import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest

from helpers import DATA, random_views
from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.envs.cards import card_name
from kafa.envs.engine.rng import derive_range
from kafa.envs.position import parse_position
from kafa.envs.protocols import BatchAgent, RankingAgent

SAMPLE = DATA / "export-v1"
STORED = SAMPLE / "policy.onnx"


def test_the_stored_export_still_gives_its_test_positions():
    agent = load_agent(STORED, "spot")
    assert isinstance(agent, BatchAgent)
    assert isinstance(agent, RankingAgent)
    assert agent.sha256 == json.loads((SAMPLE / "manifest.json").read_text())["onnx"]["sha256"]
    for case in json.loads((SAMPLE / "test-positions.json").read_text())["cases"]:
        view = parse_position(case["position"], "spot")
        assert card_name(agent.act(view)) == case["best"]
        wanted = case["outputs"]["probabilities"]
        np.testing.assert_allclose(agent.probabilities(view), wanted, atol=1e-4)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_plays_on_as_the_original_does(duplicate):
    agent, views = load_agent(f"{STORED}@1", "spot", 5), list(random_views("spot"))
    agent.act(views[0])
    twin = duplicate(agent)
    assert [twin.act(view) for view in views] == [agent.act(view) for view in views]


def test_a_temperature_samples_by_the_probabilities():
    agent, view = load_agent(f"{STORED}@2", "spot"), next(random_views("spot"))
    cards = agent.act_batch(view.info_states().repeat(2_000), derive_range(0, 0, 2_000))
    weights = agent.probabilities(view) ** 0.5
    shares = np.bincount(cards, minlength=52) / len(cards)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.035)


def test_other_rules_get_a_warning(caplog):
    load_agent(STORED, "maca-kizi")
    assert "exported for spot rules" in caplog.text


def test_it_plays_in_the_benchmark_without_torch():
    script = (
        "import sys; from kafa.eval import evaluate;"
        f"evaluate({str(STORED)!r}, 'random', 'spot', deals=4, workers=1);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def with_metadata(**changes):
    def change(model):
        metadata = {entry.key: entry.value for entry in model.metadata_props} | changes
        onnx.helper.set_model_props(model, {k: v for k, v in metadata.items() if v is not None})

    return change


def with_changed_weights(model):
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[::-1]


def with_external_weights(model):
    with_metadata(checksum=None)(model)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")


def without_an_output(model):
    with_metadata(checksum=None)(model)
    del model.graph.output[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (with_metadata(format=None), "not a policy that kafa export wrote"),
        (with_metadata(format_version="2"), "format version '2'"),
        (with_metadata(rules="{"), "rules cannot be read"),
        (with_changed_weights, "checksum"),
        (with_external_weights, "other files"),
        (without_an_output, "lacks the inputs and outputs"),
    ],
)
def test_a_foreign_or_changed_file_is_refused(tmp_path, change, cause):
    model = onnx.load(STORED)
    change(model)
    (tmp_path / "bad.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(BadInput, match=cause):
        load_agent(tmp_path / "bad.onnx", "spot")


@pytest.mark.parametrize("size", [0, 1, 5_000, -10])
def test_a_file_that_is_cut_short_is_refused(tmp_path, size):
    (tmp_path / "bad.onnx").write_bytes(STORED.read_bytes()[:size])
    with pytest.raises(BadInput, match="damaged"):
        load_agent(tmp_path / "bad.onnx", "spot")
