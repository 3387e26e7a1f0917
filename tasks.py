"""`python tasks.py TASK` sets a clone up and runs a task, on any system. So does `make TASK`."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

IS_WINDOWS = sys.platform == "win32"


def demo() -> None:
    """Train for three minutes, then evaluate against the heuristic."""
    kafa, out = (setup(), "-m", "kafa"), time.strftime("runs/demo-%Y%m%d-%H%M%S")
    run(*kafa, "train", "--out", out)
    run(*kafa, "eval", out, "--vs", "heuristic", "--deals", "4000")


def test() -> None:
    """Run the tests. Those that need a missing browser, npm or compiler skip, and say so."""
    run_pytest("-m", "not slow", *["@tests/on_windows.txt"] * IS_WINDOWS)


def slow() -> None:
    """Run the few long tests that `test` leaves out."""
    run_pytest("-m", "slow")


def lint() -> None:
    """Run ruff, mypy and import-linter."""
    python = setup()
    run(python.with_stem("ruff"), "check", ".")
    run(python.with_stem("ruff"), "format", "--check", ".")
    run(python.with_stem("mypy"))
    run(python.with_stem("lint-imports"), PYTHONPATH="src")


def examples() -> None:
    """Run the examples. RLlib pins an older Gymnasium, so they have an environment of their own."""
    pins = Path("constraints.txt").read_text("utf-8").split()
    torch = next(pin for pin in pins if pin.startswith("torch=="))
    wanted = torch, "-e", ".[export,render]", "-r", "examples/requirements.txt"
    python = environment(".venv-examples", wanted, *Path("examples").glob("requirements*.txt"))
    for script in sorted(Path("examples").glob("*.py")):
        print(f"== {script}", flush=True)
        run(python, script)


def engine() -> None:
    """Build the exports' engine again, after a change to the kernels. It needs npm."""
    install_with_npm("scripts")
    run(setup(), "scripts/build_engine.py")


def setup() -> Path:
    """Install kafa and its tools in .venv."""
    return environment(".venv", ("-c", "constraints.txt", "-e", ".[dev]"))


def packages() -> None:
    """Install the JavaScript packages of the exports' tests, if there is npm."""
    if shutil.which("npm") and not IS_WINDOWS:
        install_with_npm("tests/export")


def run_pytest(*chosen: str) -> None:
    python, options = setup(), ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")
    packages()
    run(python, "-P", "-m", "pytest", *options, *chosen, OMP_NUM_THREADS="1")


def environment(name: str, wanted: tuple[str, ...], *lists: Path) -> Path:
    """Gives its Python."""
    python = Path(name, "Scripts/python.exe" if IS_WINDOWS else "bin/python")
    mark = Path(name, ".installed")
    if is_stale(mark, Path("pyproject.toml"), Path("constraints.txt"), *lists):
        if not python.exists():
            run(sys.executable, "-m", "venv", name)
        run(python, "-m", "pip", "install", "--quiet", *wanted)
        mark.touch()
    return python


def install_with_npm(folder: str) -> None:
    if is_stale(mark := Path(folder, "node_modules", ".installed"), Path(folder, "package.json")):
        options = "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"
        run(shutil.which("npm") or "npm", "install", "--prefix", folder, *options)
        mark.touch()


def is_stale(mark: Path, *sources: Path) -> bool:
    return not mark.exists() or any(it.stat().st_mtime > mark.stat().st_mtime for it in sources)


def run(*command: str | Path, **variables: str) -> None:
    try:
        status = subprocess.call(command, env=os.environ | variables)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")
    if status:
        sys.exit(status)


TASKS: dict[str, Callable[[], object]] = {
    task.__name__: task for task in (demo, test, slow, lint, examples, engine, setup, packages)
}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in TASKS:
        sys.exit("\n".join([__doc__, *(f"  {name:9} {it.__doc__}" for name, it in TASKS.items())]))
    # Ctrl-C reaches the task too, which may need a moment to save its work.
    signal.signal(signal.SIGINT, lambda *_: None)
    os.chdir(Path(__file__).parent)
    TASKS[sys.argv[1]]()
