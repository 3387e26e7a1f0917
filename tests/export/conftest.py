import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from browser import unavailable
from helpers import ROOT
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.pretrained import pretrained_path
from kafa.export import export_policy

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def odd_policy(tmp_path_factory):
    """A run folder with a Spot Hearts policy whose every weight counts, even on totals.

    It has the shipped shape, so that one trace serves all of these tests.
    """
    policy, generator = load_policy(pretrained_path("spot")), torch.Generator().manual_seed(0)
    for weights in policy.network.parameters():
        weights += torch.randn(weights.shape, generator=generator) * 0.01
    folder = tmp_path_factory.mktemp("run")
    policy.save(folder / "policy.safetensors")
    return folder


@pytest.fixture(scope="session")
def export_of(tmp_path_factory):
    """Gives the folder of a shipped bot's export, made once for all of xdist's workers."""
    own = tmp_path_factory.getbasetemp()
    home = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def export(target, rules="maca-kizi", policy="pretrained"):
        folder = home / f"{policy}-{target}-{rules}"
        with FileLock(home / "exports.lock"):
            if not folder.exists():
                export_policy(policy, folder, rules, target=target, positions=1_000, deals=100)
        return folder

    return export


@pytest.fixture(scope="session")
def program():
    """Gives the path of a program that the test cannot do without."""
    return lambda name: shutil.which(name) or unavailable(f"{name} was not found on PATH")


@pytest.fixture(scope="session")
def example():
    """Gives the first block of a manual that is in this language and has these words."""

    def find(language, words, page="export.md"):
        manual = (ROOT / "docs" / page).read_text(encoding="utf-8")
        blocks = re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)
        return next(block for block in blocks if words in block)

    return find


@pytest.fixture
def package():
    """Gives the folder of a package in package.json."""

    def find(name):
        folder = HERE / "node_modules" / name
        if not folder.is_dir():
            unavailable(f"{name} is not installed (run npm install in tests/export)")
        return folder

    return find


@pytest.fixture
def node(program):
    """Runs a module's body in Node, with `data` in scope. Gives what it passes to `answer`."""

    def run(body, data=None, cwd=HERE):
        head = (
            'const data = JSON.parse((await import("node:fs")).readFileSync(0, "utf8"));'
            "const answer = (value) => console.log(JSON.stringify(value));"
        )
        # Optimising onnxruntime's WebAssembly would take longer than a test uses it for.
        flags = ["--liftoff", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"]
        flags = flags if "onnxruntime" in body else []
        done = subprocess.run(
            [program("node"), *flags, "--input-type=module", "--eval", head + body],
            input=json.dumps(data),
            capture_output=True,
            encoding="utf-8",
            cwd=cwd,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def with_module(node, package, export_of):
    """Runs a body with `kafa`, the module, and `load(options)`, whichever its target."""

    def run(body, data=None, *, target="wasm", **export):
        head = f'import * as kafa from "{(export_of(target, **export) / "bot.mjs").as_uri()}";'
        if target == "onnx":
            package("onnxruntime-web")
            head += """import * as ort from "onnxruntime-web";
                ort.env.wasm.numThreads = 1;
                const load = (options) => kafa.loadBot(ort, options);"""
        else:
            head += "const load = kafa.loadBot;"
        return node(head + body, data)

    return run
