"""examples/ppo.py learns, on the names that the packages offer, and saves a policy that plays."""

import ast
import importlib
import runpy

from helpers import ROOT
from kafa.agents import load_agent, save_policy
from kafa.eval.arena import measure_margin

EXAMPLE = ROOT / "examples" / "ppo.py"


def test_a_short_run_beats_random(tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    policy = example["train"](example["Config"](updates=15, num_envs=96, minibatch=512))
    save_policy(policy, tmp_path / "ppo.safetensors")
    agent = load_agent(tmp_path / "ppo.safetensors")
    assert measure_margin(agent, load_agent("random"), deals=300, seed=0).low > 3


def test_it_imports_only_public_names():
    for node in ast.walk(ast.parse(EXAMPLE.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("kafa"):
            public = importlib.import_module(node.module).__all__
            assert {alias.name for alias in node.names} <= set(public)
