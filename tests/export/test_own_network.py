"""Users' networks export, from a run, a module or a graph to every target."""

import json
import re
import runpy
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import torch

from helpers import ROOT
from kafa.agents import load_agent
from kafa.agents.module_agent import NetworkAgent
from kafa.agents.onnx import OnnxAgent
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.eval.arena import measure_margin
from kafa.export import export_policy
from kafa.export.api import file_names
from kafa.export.checking import check_agreement, match_positions
from kafa.export.graph import build_onnx
from kafa.export.targets import open_source
from kafa.train import Recipe, load_network, train
from killed_runs import killed_run
from own_networks import Answering, Awkward, linear_graph

TRANSFORMER = f"{ROOT / 'examples' / 'train_transformer.py'}:CardTransformer"
QUICK = {"positions": 1_000, "deals": 10}
WEIGHTS = np.random.default_rng(0).normal(size=(532, 52)) / 4


@pytest.fixture(scope="module")
def info_states():
    return match_positions(load_agent("random"), Rules(), 300, seed=5)


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    """The example's run, killed and resumed, in `run`, and its export in `kafa-bot`."""
    home = tmp_path_factory.mktemp("transformer")
    recipe = Recipe.load(network=TRANSFORMER, updates=1_000, tables=4, validation_deals=2)
    run = killed_run(recipe, home, workers=1)
    length = int(run.checkpoints()[0].stem.removeprefix("update-")) + 1
    assert train(out=run.path, resume=True, updates=length, workers=1).updates == length
    export_policy(run.path, home / "kafa-bot", **QUICK)
    return home


def test_the_transformer_example_survives_kill_9_and_exports_as_it_plays(transformer, info_states):
    graph = OnnxAgent.load(transformer / "kafa-bot" / "policy.onnx")
    module = NetworkAgent(load_network(transformer / "run", TRANSFORMER))
    assert check_agreement(graph, module, info_states).largest_difference < 1e-4
    content = (transformer / "kafa-bot" / "policy.onnx").read_bytes()
    onnx.checker.check_model(content, full_check=True)
    for word in (b".py", b"site-packages", b"critic", bytes(ROOT)):
        assert word not in content


def test_javascript_plays_it_as_the_docs_do(transformer, package, node):
    (transformer / "node_modules").symlink_to(package("onnxruntime-web").parent)
    page = (ROOT / "docs" / "networks.md").read_text("utf-8")
    example = re.search(r"```js\n(.*?)```", page, re.DOTALL)[1].replace("console.log", "answer")
    assert node(example, cwd=transformer) in ("3C", "9C", "KC")


@pytest.mark.slow
def test_the_transformer_exports_to_wasm_and_plays_the_example_hand(transformer, program):
    export_policy(transformer / "run", transformer / "web-bot", target="wasm", **QUICK)
    command = [program("node"), ROOT / "examples" / "play_hand.mjs", transformer / "web-bot"]
    hand = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(set(re.findall(r"\b[2-9TJQKA][CDHS]\b", hand.stdout))) == 52


@pytest.mark.parametrize("target", ["onnx", pytest.param("c", marks=pytest.mark.slow)])
def test_a_module_in_training_exports_its_eval_mode(tmp_path, target):
    module = Awkward()
    module(torch.rand(8, 532))
    manifest = export_policy(module, tmp_path, target=target, **QUICK)
    assert module.training
    assert manifest["check"]["reference"] == "PyTorch"
    assert {path.name for path in tmp_path.iterdir()} == set(file_names(target))


def test_a_graph_exports_with_the_same_ports(kafa, tmp_path, transformer):
    onnx.save(linear_graph(WEIGHTS), tmp_path / "mine.onnx")
    flags = ("--positions", 1_000, "--deals", 10, "--out", tmp_path)
    status, out, _ = kafa("export", tmp_path / "mine.onnx", *flags)
    assert status == 0
    assert "of the source graph's" in out
    ours, theirs = (
        json.loads((folder / "manifest.json").read_text())
        for folder in (tmp_path, transformer / "kafa-bot")
    )
    assert (ours["inputs"], ours["outputs"]) == (theirs["inputs"], theirs["outputs"])

    shutil.copy(tmp_path / "mine.onnx", tmp_path / "policy.onnx")
    status, _, error = kafa("export", tmp_path / "policy.onnx", *flags, "--force")
    assert (status, "another use" in error) == (2, True)
    with pytest.raises(BadInput, match="is an export already"):
        export_policy(transformer / "kafa-bot" / "policy.onnx", tmp_path / "again")


@pytest.mark.parametrize(("opset", "operator", "kept"), [(21, "Relu", 17), (21, "Gelu", 20)])
def test_the_opset_is_the_oldest_that_has_the_operators(
    tmp_path, info_states, opset, operator, kept
):
    onnx.save(linear_graph(WEIGHTS, opset=opset, then=operator), tmp_path / "mine.onnx")
    graph = OnnxAgent(build_onnx(open_source(tmp_path / "mine.onnx", None), Rules()))
    assert graph.opset == kept
    keys = np.zeros(len(info_states), np.int64)
    wanted = OnnxAgent.load(tmp_path / "mine.onnx").act_batch(info_states, keys)
    np.testing.assert_equal(graph.act_batch(info_states, keys), wanted)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda logits: logits if logits.sum() < 1e9 else -logits, "branches in Python"),
        (lambda logits: logits + torch.rand_like(logits), "may draw random numbers"),
    ],
)
def test_a_module_that_no_graph_can_follow_is_refused(tmp_path, change, cause):
    with pytest.raises(BadInput, match=f"Answering cannot be exported: .*{cause}"):
        export_policy(Answering(change), tmp_path / "bot")
    assert not (tmp_path / "bot").exists()


def test_a_module_may_take_the_length_of_its_batch(info_states):
    module = Answering(lambda logits: logits.view(len(logits), 13, 4).flip(2).flatten(1))
    graph = OnnxAgent(build_onnx(open_source(module, None), Rules()))
    assert check_agreement(graph, NetworkAgent(module), info_states).largest_difference < 1e-4


def test_an_operator_that_is_not_onnxs_own_is_named(tmp_path):
    onnx.save(linear_graph(WEIGHTS, then="Gelu", domain="com.microsoft"), tmp_path / "mine.onnx")
    with pytest.raises(BadInput, match=r"operator com\.microsoft\.Gelu"):
        export_policy(tmp_path / "mine.onnx", tmp_path / "bot")


def test_the_cloning_example_learns_to_beat_random():
    student = runpy.run_path(ROOT / "examples" / "train_by_cloning.py")["clone"](100)
    assert measure_margin(NetworkAgent(student), load_agent("random"), deals=100, seed=0).low > 1
