"""The kernel cache, tried in new interpreters on a package of tiny kernels."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kafa.envs.engine.jit

# Each line that imports an amount, and the file that holds it.
WAYS_IN = {
    "from kafa.envs.amount import AMOUNT": "amount.py",
    "import kafa.envs.whole; AMOUNT = kafa.envs.whole.AMOUNT": "whole.py",
    "from kafa.envs.deep import down; AMOUNT = down.AMOUNT": "deep/down.py",
}
OUTER = """
from kafa.envs.inner{number} import inner
from kafa.envs.engine.jit import kernel

@kernel
def outer():
    return inner()
"""
INNER = """
{line}
from kafa.envs.engine.jit import kernel

@kernel
def inner():
    return AMOUNT
"""
PROGRAM = """
import importlib, logging
logging.basicConfig(level=logging.INFO)
for number in range(3):
    outer = importlib.import_module(f"kafa.envs.outer{number}").outer
    print(outer(), "cached" if outer.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "kafa" / "envs"
    (folder / "engine").mkdir(parents=True)
    shutil.copy(kafa.__file__, folder.parent)
    shutil.copy(kafa.envs.engine.jit.__file__, folder / "engine")
    (folder / "deep").mkdir()
    for number, (line, source) in enumerate(WAYS_IN.items()):
        (folder / source).write_text("AMOUNT = 1")
        (folder / f"inner{number}.py").write_text(INNER.format(line=line))
        (folder / f"outer{number}.py").write_text(OUTER.format(number=number))
    return folder


def run(folder: Path, program=PROGRAM, **variables):
    inherited = {name: value for name, value in os.environ.items() if "NUMBA_CACHE" not in name}
    return subprocess.run(
        [sys.executable, "-B", "-c", program],
        cwd=folder,
        env=inherited | variables,
        capture_output=True,
        text=True,
        check=True,
    )


def test_a_change_two_files_away_is_never_served_stale(package, tmp_path):
    first, second = run(tmp_path), run(tmp_path)
    assert (first.stdout, second.stdout) == ("1 compiled\n" * 3, "1 cached\n" * 3)
    assert (first.stderr.count("Compiling"), second.stderr.count("Compiling")) == (1, 0)
    for source in WAYS_IN.values():
        (package / source).write_text("AMOUNT = 2")
    assert run(tmp_path).stdout == "2 compiled\n" * 3


def test_processes_that_start_together_compile_each_kernel_once(package, tmp_path):
    with ThreadPoolExecutor() as pool:
        lines = "".join(result.stdout for result in pool.map(run, [tmp_path] * 3)).splitlines()
    assert sorted(lines) == ["1 cached"] * 6 + ["1 compiled"] * 3


def test_kernels_run_where_no_cache_can_be_written(package, tmp_path):
    # Permissions do not bind root, but nobody can make a folder inside a file.
    blocker = package / "__pycache__"
    blocker.touch()
    result = run(tmp_path, HOME=str(blocker), XDG_CACHE_HOME=str(blocker))
    assert result.stdout == "1 compiled\n" * 3
    assert not list(tmp_path.rglob("*.nbi"))


def test_importing_the_envs_loads_no_heavy_extra(tmp_path):
    program = "import sys, kafa.envs; print({'torch', 'PIL', 'kafa.agents'} & set(sys.modules))"
    assert run(tmp_path, program).stdout == "set()\n"
