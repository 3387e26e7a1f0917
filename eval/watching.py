"""What a Python bot reads, as seen from inside its process, so that a league knows when it changes.

Python reports each file that it opens, each folder that it lists and each process that it starts.
It cannot see what a native library or another process reads, so those are reported as such.
"""

import builtins
import hashlib
import importlib
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import ExtensionFileLoader, PathFinder
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, TypeAlias

import kafa

Digests: TypeAlias = dict[str, str | None]
"""By `file:PATH`, `folder:PATH` or `module:NAME`: its digest, or None if it was not there.

`log:PATH` is a file that the bot appends to, and has none.
"""

ANY_DATA = "unseen:native"
"""The bot may have read files that were not seen, though it imported none of them."""
ANY_FILE = "unseen:process"
CHANGED = "changed"
"""The digest of what changed during play. It matches nothing."""
OUTPUT_SUFFIXES = (".log", ".out", ".tmp")
"""Such a file counts only if the bot is seen to read it."""

_STARTS_PROCESS = (
    *("subprocess.Popen", "os.system", "os.exec", "os.fork", "os.posix_spawn"),
    *("os.spawn", "os.startfile", "_winapi.CreateProcess"),
)
_READS_NATIVELY = ("ctypes.dlopen", "sqlite3.connect")
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in sys.path
    if folder == sysconfig.get_path("stdlib") or folder.endswith(("site-packages", "dist-packages"))
)
_SEEN_NATIVES = {*sys.stdlib_module_names, "numpy"}  # They open files through Python.
_NO_INPUTS = ("/proc/", "/sys/", "/dev/")
_OURS = tuple(
    os.path.join(kafa.__path__[0], name, "") for name in ("agents", "configs", "envs", "eval")
)
_NUMBA_CACHE = (".nbi", ".nbc", ".lock")


def file_digest(path: str | Path) -> str | None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(key: str, folder: str | Path, search_path: Sequence[str]) -> str | None:
    """What a key of `Digests` stands for now, for a bot that runs in `folder`."""
    kind, _, name = key.partition(":")
    path = os.path.join(folder, name)
    if kind == "module":
        if not ((spec := PathFinder.find_spec(name, search_path)) and spec.origin):
            return "folder" if spec else None
        # torch alone has thousands of files, so an installed package goes by when it was installed.
        is_installed = spec.origin.startswith(_INSTALLED)
        return (
            f"installed {os.path.getmtime(spec.origin)}"
            if is_installed
            else file_digest(spec.origin)
        )
    if kind == "folder":
        with suppress(OSError):
            names = sorted(name for name in os.listdir(path) if not name.endswith(OUTPUT_SUFFIXES))
            return hashlib.sha256(ascii(names).encode()).hexdigest()
    if kind == "file":
        return "folder" if os.path.isdir(path) else file_digest(path)
    return None


def merge(digests: Digests, more: Digests) -> None:
    for key, digest in more.items():
        digests[key] = digest if digests.get(key, digest) == digest else CHANGED


def _package(module: object) -> str:
    return str(module).partition(".")[0]


class FileWatcher:
    """Notes all that this process looks at from now on, as it was at the first look."""

    def __init__(self) -> None:
        self._folder, self._search_path = os.getcwd(), list(sys.path)
        self._seen: set[str] = set()
        self._new: Digests = {}
        self._busy = threading.local()
        sys.addaudithook(self._on_event)
        sys.meta_path.insert(0, self)
        # These raise no audit event. On Windows, those of `os.path` do not call the others.
        for owner, names in ((os, "stat lstat access"), (os.path, "exists lexists isfile isdir")):
            for name in names.split():
                setattr(owner, name, partial(self._on_test, getattr(owner, name)))
        # Nor does importing a native library that kafa has loaded already, such as safetensors.
        self._loaded = {_package(name) for name in sys.modules} - {"__main__"}
        self._loaded_natives = {
            _package(name)
            for name, module in list(sys.modules.items())
            if isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)
        }
        for module, name in ((builtins, "__import__"), (importlib, "import_module")):
            setattr(module, name, partial(self._on_import, getattr(module, name)))

    def take(self) -> Digests:
        """What has been noted since the last call."""
        new, self._new = self._new, {}
        return new

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Finds nothing. A module that is missing or shadowed today may not be tomorrow."""
        if name.startswith(("multiprocessing.popen", "dbm")):
            self._note(ANY_FILE)
        if path is None and name not in sys.stdlib_module_names:
            self._note(f"module:{name}")
        stem = name.rpartition(".")[2]
        for folder in path or [each for each in sys.path if each not in self._search_path]:
            self._note_path("file", os.path.join(folder, f"{stem}.py"))
            self._note_path("file", os.path.join(folder, stem, "__init__.py"))

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            is_emptied = flags & (os.O_TRUNC | os.O_EXCL)
            if is_emptied or not flags & os.O_WRONLY:
                self._note_path("file", path, is_own=bool(is_emptied))
            elif flags & os.O_APPEND:
                self._note_path("log", path)
        elif event in ("os.listdir", "os.scandir"):
            if "importlib" not in sys._getframe(1).f_code.co_filename:
                self._note_path("folder", arguments[0] or ".")
        elif event == "import" and arguments[1]:  # It has a file name if it is compiled.
            self._note_native(arguments[0])
        elif event in _STARTS_PROCESS or event in _READS_NATIVELY:
            self._note(ANY_FILE if event in _STARTS_PROCESS else ANY_DATA)

    def _on_import(
        self, load: Callable[..., Any], name: str, *arguments: Any, **options: Any
    ) -> Any:
        if _package(name) in self._loaded_natives:
            importer = sys._getframe(1).f_globals.get("__name__", "")
            if _package(importer) not in self._loaded:
                self._note_native(name)
        return load(name, *arguments, **options)

    def _note_native(self, name: str) -> None:
        if _package(name) not in _SEEN_NATIVES:
            self._note(ANY_DATA)

    def _on_test(self, test: Callable[..., Any], path: Any, *arguments: Any, **options: Any) -> Any:
        if not str(path).endswith(OUTPUT_SUFFIXES):
            self._note_path("file", path)
        return test(path, *arguments, **options)

    def _note_path(self, kind: str, given: Any, is_own: bool = False) -> None:
        """What the bot has written afresh is its own output, and is never noted."""
        try:
            path = os.path.join(os.getcwd(), os.fsdecode(given))
            path = source_from_cache(path) if "__pycache__" in path else path
        except (TypeError, ValueError, OSError):  # It is a file descriptor, or a cache's own file.
            return
        if path.startswith(_NO_INPUTS + _INSTALLED) or path.endswith(_NUMBA_CACHE):
            return
        if path == self._folder or path.startswith(os.path.join(self._folder, "")):
            names = [path[len(self._folder) :].lstrip(os.sep)]
        elif kind == "file" and os.path.join(self._folder, "").startswith(os.path.join(path, "")):
            return  # `resolve` looks at each folder above, and those change when the bot is moved.
        else:
            names = [path]
            if not path.startswith(_OURS):  # It may move with the bot's folder, or stay.
                with suppress(ValueError):
                    names.append(os.path.relpath(path, self._folder))
        for name in names:
            if is_own:
                self._seen.add(f"{kind}:{name}")
            self._note(f"{kind}:{name}")

    def _note(self, key: str) -> None:
        if key in self._seen or vars(self._busy).get("is_set"):
            return
        self._seen.add(key)
        self._busy.is_set = True  # Taking a digest opens files too.
        try:
            self._new[key] = digest_of(key, self._folder, self._search_path)
        except (OSError, ValueError):
            self._new[key] = CHANGED
        finally:
            self._busy.is_set = False
