"""The kernel cache, tried in new interpreters on a package of tiny kernels."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kafa.configs.errors
from kafa.envs.engine import jit, lifetimes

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
    for module in (jit, lifetimes):
        shutil.copy(module.__file__, folder / "engine")
    (folder.parent / "configs").mkdir()
    shutil.copy(kafa.configs.errors.__file__, folder.parent / "configs")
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


def test_a_clone_whose_links_git_left_as_text_finds_its_packages_and_their_edits(package, tmp_path):
    clone, source = package.parent, package.parent / "src" / "kafa"
    source.mkdir(parents=True)
    (clone / "__init__.py").rename(source / "__init__.py")
    (source / "envs").write_text("../../envs")
    assert run(source.parent).stdout == "1 compiled\n" * 3
    (package / "amount.py").write_text("AMOUNT = 2")
    assert run(source.parent).stdout.startswith("2 compiled")


def test_a_kernel_that_is_given_its_callee_follows_that_callee(package, tmp_path):
    (package / "caller.py").write_text("def caller(): return 10 + given()")
    program = """
from kafa.envs import caller, inner0, inner1
from kafa.envs.engine.jit import kernel_calling
for module in (inner0, inner1):
    outer = kernel_calling(caller.caller, given=module.inner)
    print(outer(), "cached" if outer.stats.cache_hits else "compiled")
"""
    assert run(tmp_path, program).stdout == "11 compiled\n" * 2
    (package / "whole.py").write_text("AMOUNT = 2")
    assert run(tmp_path, program).stdout == "11 cached\n12 compiled\n"


def test_running_without_the_compiler_is_refused_by_name(package, tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run(tmp_path, NUMBA_DISABLE_JIT="1")
    assert failure.value.stderr.endswith("unset NUMBA_DISABLE_JIT.\n")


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


LARGE = """
from kafa.envs.amount import AMOUNT
from kafa.envs.engine.jit import kernel, large_kernel

@large_kernel
def large(number):
    if number < 0:
        raise ValueError("below zero")
    return number + AMOUNT

@kernel
def middle(number):
    return large(number)

@kernel
def first(number):
    return middle(number)

@kernel
def second(number):
    return 2 * middle(number)
"""


def test_a_cached_kernel_finds_the_large_kernels_that_it_calls(package):
    def printed(code):
        return run(package.parents[1], f"from kafa.envs.large import *\n{code}").stdout.split()

    (package / "large.py").write_text(LARGE)
    assert printed("print(first(1))") == ["2"]
    assert printed("print(second(1))") == ["4"]  # It is compiled around a cached `middle`.
    for path in package.glob("__pycache__/large.large*"):
        path.unlink()
    assert printed("print(second(2), len(second.stats.cache_hits))") == ["6", "1"]
    assert printed("try: second(-1)\nexcept ValueError as error: print(error)") == ["below", "zero"]
    (package / "amount.py").write_text("AMOUNT = 10")
    assert printed("print(second(2))") == ["24"]
