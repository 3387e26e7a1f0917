"""The kernel cache, tried in new interpreters on a package of two tiny kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kafa.envs.engine.kernels

OUTER = """
from kafa.envs.inner import inner
from kafa.envs.engine.kernels import kernel

@kernel
def outer():
    return inner()
"""
INNER = """
from kafa.envs.amount import AMOUNT
from kafa.envs.engine.kernels import kernel

@kernel
def inner():
    return AMOUNT
"""
PROGRAM = """
import logging
logging.basicConfig(level=logging.INFO)
from kafa.envs.outer import outer
print(outer(), "cached" if outer.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "kafa" / "envs"
    (folder / "engine").mkdir(parents=True)
    shutil.copy(kafa.__file__, folder.parent)
    shutil.copy(kafa.moved.__file__, folder.parent)
    shutil.copy(kafa.envs.engine.kernels.__file__, folder / "engine")
    for name, text in {"outer": OUTER, "inner": INNER, "amount": "AMOUNT = 1"}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(folder: Path, program=PROGRAM, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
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
    assert (first.stdout, second.stdout) == ("1 compiled\n", "1 cached\n")
    assert (first.stderr.count("Compiling"), second.stderr.count("Compiling")) == (1, 0)
    (package / "amount.py").write_text("AMOUNT = 2")
    assert run(tmp_path).stdout == "2 compiled\n"


@pytest.mark.parametrize(
    ("line", "source"),
    [
        ("from kafa.envs.scoring import AMOUNT", "engine/scoring.py"),  # By a path that has moved.
        ("from kafa.envs import deep; AMOUNT = deep.down.AMOUNT", "deep/down.py"),
    ],
)
def test_nor_is_a_change_in_a_sub_folder(package, tmp_path, line, source):
    (package / "deep").mkdir()
    (package / "deep" / "__init__.py").write_text("from . import down")
    (package / "inner.py").write_text(INNER.replace("from kafa.envs.amount import AMOUNT", line))
    for amount in (1, 2):
        (package / source).write_text(f"AMOUNT = {amount}")
        assert run(tmp_path).stdout == f"{amount} compiled\n"


def test_kernels_run_where_no_cache_can_be_written(package, tmp_path):
    # Permissions do not bind root, but nobody can make a folder inside a file.
    blocker = package / "__pycache__"
    blocker.touch()
    result = run(tmp_path, HOME=str(blocker), XDG_CACHE_HOME=str(blocker))
    assert result.stdout == "1 compiled\n"
    assert not list(tmp_path.rglob("*.nbi"))


def test_importing_the_envs_loads_no_heavy_extra(tmp_path):
    program = "import sys, kafa.envs; print({'torch', 'PIL', 'kafa.agents'} & set(sys.modules))"
    assert run(tmp_path, program).stdout == "set()\n"
