"""Whether an entrant is still the one that played a league's pair. In doubt, it is not.

A Python bot is made of what it was seen to read. One that can read unseen, as a program does, is
made of every file in its folder too.
"""

import hashlib
import logging
import os
import shutil
import sys
import time
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from kafa import __version__
from kafa.agents.registry import FACTORY, PROGRAM, AgentSpec
from kafa.configs.files import real_path
from kafa.eval.bot_files import LEAGUE_FILE
from kafa.eval.job import Entrant
from kafa.eval.watching import (
    ANY_DATA,
    ANY_FILE,
    CHANGED,
    OUTPUT_SUFFIXES,
    Digests,
    digest_of,
    file_digest,
    merge,
)

MAX_FILES = 10_000
"""The pairs of a bot that may read more files than this unseen are always played again."""

_NOT_SEARCHED = (".git", "__pycache__")
_MARKS_OF_OTHER_USE = (LEAGUE_FILE, "pyvenv.cfg")


class Stored(TypedDict):
    """What a pair's file says of one of its entrants. Paths start at the folder where it runs."""

    identity: str
    read: Digests
    folder: Digests | None
    """Every file that it may have read unseen, if it can."""
    entries: list[str]
    """The files and sub-folders of all the entrants that there were."""


class BotVersion:
    """An entrant, as it is in this run."""

    def __init__(self, entrant: Entrant, field: Iterable[Entrant], outputs: Iterable[Path]) -> None:
        """`outputs` are the files and folders that the run itself writes."""
        self._entrant, self._folder = entrant, entrant.folder or Path.cwd()
        self._outputs, self._started = set(outputs), time.time()
        self._entries = {
            self._name_of(path): other
            for other in field
            for path in ([other.path] if other.path else _scripts_of(other))
            if path != self._folder
        }
        self._now: Digests = {}
        self.read: Digests = {}
        """What it has read, in this run and, if it is retired, before."""
        self.identity = _identity(entrant)

    def stored(self) -> Stored:
        is_unseen = self._runs_processes(self.read) or ANY_DATA in self.read
        return {
            "identity": self.identity,
            "read": self.read,
            "folder": self._files if is_unseen else None,
            "entries": list(self._entries),
        }

    def is_as(self, then: Any) -> bool:
        """An agent object has no identity, so its pairs are always played."""
        if isinstance(then, str):
            return then == self._identity_in_version_1
        if not (self.identity and then["identity"] == self.identity):
            return False
        for key, digest in then["read"].items():
            if key not in self._now:
                self._now[key] = digest_of(key, self._folder, sys.path)
            if self._now[key] != digest:
                return False
        return then["folder"] is None or self._has_same_folder(then)

    def keep(self, then: Any) -> None:
        """A retired bot reads nothing in the pairs that it forfeits, yet they go if it changes."""
        merge(self.read, {ANY_FILE: None} if isinstance(then, str) else then["read"])

    def _runs_processes(self, read: Digests) -> bool:
        return self._entrant.is_outside and (self._entrant.kind != FACTORY or ANY_FILE in read)

    def _has_same_folder(self, then: Stored) -> bool:
        before, now = then["folder"] or {}, self._files
        others = {name: each for name, each in self._entries.items() if each is not self._entrant}
        late = [name for name in others if name not in then["entries"]]
        stems = tuple(
            os.path.splitext(name)[0] + mark for name in late for mark in ("-", "_", ".", os.sep)
        )
        shares_folder = any(not name.startswith("..") for name in late)
        is_python = not self._runs_processes(then["read"])

        def is_harmless(name: str) -> bool:
            is_new, is_log = name not in before, f"log:{name}" in then["read"]
            if not is_python:
                return is_log or (is_new and (name in late or name.startswith(stems)))
            # Python would have been seen to import another bot, or to look for a late entry's file.
            bots = (entry for entry, other in others.items() if other.is_outside)
            return is_log or (is_new and shares_folder) or any(map(Path(name).is_relative_to, bots))

        same = {name for name in before if before[name] == now.get(name) != CHANGED}
        return all(map(is_harmless, (before | now).keys() - same))

    @cached_property
    def _files(self) -> Digests:
        """Every file in the folder where it runs, and in those of its scripts."""
        pending = [self._folder, *(script.parent for script in _scripts_of(self._entrant))]
        paths: list[Path] = []
        seen = set(self._outputs)
        while pending and len(paths) <= MAX_FILES:
            if (real := real_path(path := pending.pop(0))) in seen:
                continue
            if not path.is_dir():
                paths += [path] * (path.suffix not in OUTPUT_SUFFIXES)
                continue
            seen.add(real)  # Links may lead in a circle.
            names = os.listdir(path) if os.access(path, os.R_OK | os.X_OK) else []
            if path == self._folder or set(names).isdisjoint(_MARKS_OF_OTHER_USE):
                pending += (path / name for name in sorted(names) if name not in _NOT_SEARCHED)
        if pending:
            logging.getLogger("kafa").warning(
                f"{self._entrant.name} runs among more than {MAX_FILES:,} files, so its pairs "
                "cannot be kept. Give it a folder of its own."
            )
            return {".": CHANGED}
        return {self._name_of(path): self._digest_at_start(path) for path in paths}

    def _digest_at_start(self, path: Path) -> str | None:
        if (digest := file_digest(path)) is None:
            return None
        status = path.stat()
        times = (status.st_mtime, status.st_ctime)
        return CHANGED if any(self._started < each <= time.time() for each in times) else digest

    def _name_of(self, path: Path) -> str:
        is_on_same_drive = path.drive == self._folder.drive
        return os.path.relpath(path, self._folder) if is_on_same_drive else str(path)

    @cached_property
    def _identity_in_version_1(self) -> str:
        """That had one digest, of the files that a bot's source named. It is trusted only if those
        were all the files in its folder, other entries aside."""
        entrant = self._entrant
        if not (entrant.is_outside and isinstance(entrant.source, AgentSpec)):
            return self.identity
        others = [name for name, other in self._entries.items() if other is not entrant]
        digests = (
            digest or ""
            for name, digest in self._files.items()
            if not any(map(Path(name).is_relative_to, others))
        )
        whole = hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
        return " ".join([whole, *(Path(word).name for word in entrant.source.source.split())])


def _scripts_of(entrant: Entrant) -> list[Path]:
    """The files that its name or command gives, less an interpreter."""
    paths = [Path(os.path.abspath(os.path.expanduser(word))) for word in entrant.files]
    if entrant.kind == PROGRAM and len(paths) > 1 and shutil.which(paths[0].name):
        del paths[0]
    return [path for path in paths if os.path.isfile(path)]


def _identity(entrant: Entrant) -> str:
    spec = entrant.source
    if not isinstance(spec, AgentSpec):
        return ""
    if not entrant.is_outside:
        name = "file" if spec.files else spec.source
        return f"{entrant.sha256} {name}@{spec.setting} {__version__}"
    # Paths are left out, so that the folder of bots can be moved or named in another way.
    words = spec.files if spec.kind == PROGRAM else [spec.source]
    names = (os.path.basename(word) if os.path.isabs(word) else word for word in words)
    return repr((*names, *map(file_digest, _scripts_of(entrant))))
