"""Which bots a folder holds. No bot's code is run to find out."""

import ast
import logging
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from kafa.agents.external.program import WINDOWS_SUFFIXES, interpreter_of, is_executable
from kafa.agents.registry import POLICY_SUFFIXES, PROGRAM_PREFIX
from kafa.configs.errors import BadInput
from kafa.envs.protocols import AGENT_METHODS

LEAGUE_FILE = "league.json"
ENTRY_POINTS = ("bot", "agent", "main", "index", "run")
"""In a bot's own folder that has several scripts, the first of these is the one to run."""

_INTERPRETERS = {".js": "node", ".mjs": "node", ".cjs": "node", ".sh": "sh"}
_RUN_FILES = ("policy.safetensors", "latest.safetensors", "metrics.jsonl")
_MAX_SOURCE_BYTES = 1 << 20


def is_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in _RUN_FILES)


def bots_in(folder: Path) -> list[tuple[str, Path, str]]:
    """Each bot's name, its file or sub-folder, and the agent that it is."""
    bots = []
    for path, agent in _candidates(folder):
        if agent:
            bots.append((path.name if path.is_dir() else path.stem, path, agent))
        elif path.suffix.lower() == ".py" or (path.is_dir() and not (path / LEAGUE_FILE).exists()):
            logging.getLogger("kafa").warning(f"No bot was found in {path}, so it is left out.")
    if not bots:
        raise BadInput(
            f"There is no bot in {folder}. A bot is a .py file with an agent class, a .js or .sh "
            "file, an executable, a policy file, or a sub-folder with one of those."
        )
    return bots


def agent_at(path: Path) -> str | None:
    """The agent that a file or a bot's own folder stands for, if any."""
    suffix, local = path.suffix.lower(), os.path.join(".", path)
    if path.is_dir():
        found = {each: agent for each, agent in _candidates(path, files_only=True) if agent}
        if is_run(path):  # Unless those files are the weights or the log of a script beside them.
            found = {each: found[each] for each in found if each.suffix not in POLICY_SUFFIXES}
            if not any(each.stem in ENTRY_POINTS or _defines_act(each) for each in found):
                return local
        mains = (found[each] for name in ENTRY_POINTS for each in found if each.stem == name)
        return next(iter(found.values())) if len(found) == 1 else next(mains, None)
    if not path.is_file():
        return None
    if suffix in POLICY_SUFFIXES or (suffix == ".py" and _may_hold_agent(path)):
        return str(path)
    # Any two of these make a program. A script that came from Windows has lost its mode.
    if is_executable(path) + bool(interpreter_of(path)) + (suffix in ("", *WINDOWS_SUFFIXES)) >= 2:
        return PROGRAM_PREFIX + shlex.quote(local)
    if suffix in _INTERPRETERS:
        return PROGRAM_PREFIX + shlex.join([_INTERPRETERS[suffix], local])
    return None


def _candidates(folder: Path, files_only: bool = False) -> Iterator[tuple[Path, str | None]]:
    """The folder's entries, less hidden ones and the helpers and weights that other files use."""
    paths = sorted(path for path in folder.iterdir() if path.name[0] not in "._")
    imported = {each for path in paths for each in _imported_by(path) if each != path}
    scripts = [path for path in paths if _is_script(path)]
    code, stems = b"\n".join(map(_source, scripts)), {script.stem for script in scripts}
    imported.update(
        path
        for path in paths
        if path.suffix.lower() in POLICY_SUFFIXES
        and (path.stem in stems or re.search(rb"[\"'/]" + re.escape(os.fsencode(path.name)), code))
    )
    for path in paths:
        is_helper = path in imported and not _defines_act(path)
        if not (is_helper or (files_only and path.is_dir())):
            yield path, agent_at(path)


def _is_script(path: Path) -> bool:
    return path.suffix.lower() in (".py", *_INTERPRETERS) or bool(interpreter_of(path))


def _may_hold_agent(path: Path) -> bool:
    """A file that does not parse is a bot too: its author should be told why it cannot start."""
    nodes = _syntax(path)
    if nodes is None or _defines_act(path):
        return True
    # One that only defines things is no program, though on Windows its `#!` line lets it run.
    if interpreter_of(path) and is_executable(path) and _does_work(nodes[0]):
        return False
    # It may inherit `act`, or take its agent class from a module beside it.
    has_class = any(isinstance(node, ast.ClassDef) for node in nodes)
    return has_class or (path.stem in ENTRY_POINTS and any(_imported_by(path)))


def _does_work(module: ast.AST) -> bool:
    """Whether it calls anything outside its classes and functions."""
    definitions = ast.ClassDef | ast.FunctionDef
    rest = (each for each in ast.iter_child_nodes(module) if not isinstance(each, definitions))
    return any(isinstance(node, ast.Call) for each in rest for node in ast.walk(each))


def _defines_act(path: Path) -> bool:
    classes = (node for node in _syntax(path) or () if isinstance(node, ast.ClassDef))
    return any(getattr(item, "name", "") in AGENT_METHODS for each in classes for item in each.body)


def _imported_by(path: Path) -> Iterator[Path]:
    """The modules and packages beside a Python or JavaScript file that it imports."""
    names = []
    if _INTERPRETERS.get(path.suffix.lower()) == "node":
        names = re.findall(r"""["']\./([^"'/]+)""", _source(path).decode(errors="replace"))
    for node in _syntax(path) or ():
        if isinstance(node, ast.Import):
            names += [alias.name.partition(".")[0] for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module.partition(".")[0])
    for name in names:
        candidates = (path.parent / f"{name}{suffix}" for suffix in ("", path.suffix))
        yield from filter(os.path.exists, candidates)


def _syntax(path: Path) -> list[ast.AST] | None:
    """The nodes of a Python file, none for any other file, or `None` if it does not parse."""
    try:
        return list(ast.walk(ast.parse(_source(path)))) if path.suffix.lower() == ".py" else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _source(path: Path) -> bytes:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        return file.read(_MAX_SOURCE_BYTES)
