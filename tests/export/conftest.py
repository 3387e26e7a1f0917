import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from browser import unavailable
from kafa.agents.nets.model import PolicyNetwork
from kafa.agents.nets.policy_file import Policy, save_policy
from kafa.agents.nets.shape import NetworkShape
from kafa.envs import Rules
from kafa.export import export_policy

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def tiny_policy(tmp_path_factory):
    """A run folder with a small Spot Hearts policy whose every weight counts, even on totals."""
    network = PolicyNetwork(NetworkShape(suit_width=8, trunk_width=8, card_width=8))
    generator = torch.Generator().manual_seed(0)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.3, generator=generator)
    folder = tmp_path_factory.mktemp("run")
    save_policy(Policy(network, Rules.load("spot")), folder / "policy.safetensors")
    return folder


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The export of the shipped Maça Kızı policy, made once for all of xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "kafa-bot"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            export_policy("pretrained", folder, positions=1_000, deals=100)
    return folder


@pytest.fixture
def runtime():
    """The folder of onnxruntime-web."""
    folder = HERE / "node_modules" / "onnxruntime-web"
    if not folder.is_dir():
        unavailable("onnxruntime-web is not installed (run npm install in tests/export)")
    return folder


@pytest.fixture
def node_command():
    if shutil.which("node") is None:
        unavailable("node was not found on PATH")
    # Optimising the runtime's WebAssembly would take longer than a test uses it for.
    return ["node", "--liftoff", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"]


@pytest.fixture
def node(node_command):
    """Runs a module's body in Node, with `data` in scope. Gives what it passes to `answer`."""

    def run(body, data=None):
        head = (
            'const data = JSON.parse((await import("node:fs")).readFileSync(0, "utf8"));'
            "const answer = (value) => console.log(JSON.stringify(value));"
        )
        done = subprocess.run(
            [*node_command, "--input-type=module", "--eval", head + body],
            input=json.dumps(data),
            capture_output=True,
            encoding="utf-8",
            cwd=HERE,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
