"""Any ONNX graph from the observation to 52 logits is an agent."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from helpers import random_views
from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.eval.arena import measure_margin
from own_networks import linear_graph

WEIGHTS = np.random.default_rng(0).normal(size=(532, 52))


@pytest.mark.parametrize(("batch", "beside"), [("B", None), (1, None), ("B", "mine.onnx.data")])
def test_a_graph_plays_its_best_legal_card(tmp_path, caplog, batch, beside):
    model = linear_graph(WEIGHTS, batch=batch)
    onnx.save(model, tmp_path / "mine.onnx", save_as_external_data=bool(beside), location=beside)
    agent = load_agent(tmp_path / "mine.onnx", "spot")
    for view in random_views("spot"):
        weights = np.zeros(52)
        weights[list(view.legal)] = np.exp(view.observation() @ WEIGHTS)[list(view.legal)]
        assert agent.act(view) == weights.argmax()
        np.testing.assert_allclose(agent.probabilities(view), weights / weights.sum(), atol=1e-4)
    assert measure_margin(agent, agent, "spot", deals=20, seed=0).value == 0
    assert not caplog.text


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (linear_graph(WEIGHTS[:500]), r"\(B, 532\).* It takes x\[FLOAT, Bx500\]"),
        (linear_graph(WEIGHTS[:, :13]), r"logits of shape \(B, 52\).* y\[FLOAT, Bx13\]"),
        (linear_graph(WEIGHTS * np.nan), "not finite"),
        (linear_graph(WEIGHTS, then="ReduceMax"), r"logits of shape \(1, 52\) are expected"),
        (linear_graph(WEIGHTS, then="Mystery"), "Mystery"),
    ],
    ids=["input", "output", "nan", "reduced", "operator"],
)
def test_an_unfit_graph_is_refused(tmp_path, model, cause):
    onnx.save(model, tmp_path / "mine.onnx")
    with pytest.raises(BadInput, match=cause):
        load_agent(tmp_path / "mine.onnx")


@pytest.mark.parametrize(
    ("location", "cause"),
    [("../a.data", "other files"), ("notes.txt", "other files"), ("absent.data", "Cannot read")],
)
def test_weights_are_read_only_from_a_data_file_beside_the_graph(tmp_path, location, cause):
    model = linear_graph(WEIGHTS)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    (tmp_path / "mine.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(BadInput, match=cause):
        load_agent(tmp_path / "mine.onnx")


# A stand-in, since the real one would send a report if its test failed.
ONNXRUNTIME = """
import os
print(os.environ.get("ORT_DISABLE_TELEMETRY"))
def disable_telemetry_events(): print("disabled")
def SessionOptions(): raise SystemExit
"""


@pytest.mark.parametrize(
    ("setting", "seen"), [({}, ["1", "disabled"]), ({"ORT_DISABLE_TELEMETRY": "0"}, ["0"])]
)
def test_onnxruntime_starts_with_its_telemetry_off_unless_the_user_chose(tmp_path, setting, seen):
    (tmp_path / "onnxruntime.py").write_text(ONNXRUNTIME)
    script = "from kafa.agents.nets.onnx_graph import Session; Session(b'', 'mine').runtime"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    environment |= setting | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == seen
