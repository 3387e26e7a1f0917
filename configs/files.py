"""Users' files: paths that are checked first, text read as people save it, and atomic writes."""

import io
import json
import os
import re
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from kafa.configs.errors import BadInput, quote

PathOrNone = str | Path | None

STANDARD_OUTPUT = "-"
MAX_TEXT_BYTES = 1 << 20

_RUN_FILES = (
    "policy.safetensors",
    "latest.safetensors",
    "config.toml",
    "metrics.jsonl",
    "provenance.jsonl",
    "learning-curve.png",
    "fingerprint.json",
    ".lease",
)
_RUN_FOLDERS = ("checkpoints", "snapshots", "tensorboard")

_UNDECODABLE = "{} is not Unicode text, near {!r}. Save it again with the encoding UTF-8."
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u201e\xa0", '\'\'""" ')
_COMMENT_LINES = re.compile(r"^[ \t]*(#|```).*", re.MULTILINE)

_PARTIAL = ".kafa.partial"
_RETRY_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 1, 2, 5)


# Paths. No output may cost the user another file.


def user_path(path: str | Path) -> Path:
    """A path as a user gives it, with its `~` filled in."""
    try:
        expanded = Path(path).expanduser()
        with suppress(FileNotFoundError, NotADirectoryError):
            expanded.stat()
    except RuntimeError:
        raise BadInput(f"Cannot use {path}: there is no such user's home folder.") from None
    except (OSError, ValueError) as error:  # A loop of links, say, or a name that is too long.
        raise BadInput(
            f"Cannot use {quote(str(path))}: {getattr(error, 'strerror', error)}."
        ) from None
    return expanded


def check_writable(path: str | Path) -> None:
    """Refuse a path that `atomic_file` cannot write. Commands ask before their long work."""
    target = Path(os.path.realpath(given := user_path(path)))
    if given.exists():
        if not given.is_file():
            raise BadInput(f"Cannot write {path}: it exists, and is not an ordinary file.")
        # Replacing a file takes no right to it, so its owner's wish is looked up here.
        if not (target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
            raise BadInput(f"Cannot write {path}: it is read-only.")
    folder = next(parent for parent in target.parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise BadInput(f"Cannot write {path}: {folder} is not a writable folder.")


def check_outputs(outputs: Iterable[PathOrNone], inputs: Iterable[PathOrNone] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or that has another use.

    An input may be a run's folder, present or still to come. That protects the run's own files.
    """
    named = [real_path(path) for path in inputs if path and "\0" not in str(path)]
    taken = named + [folder / name for folder in named for name in _RUN_FILES]
    folders = {folder / name for folder in named for name in _RUN_FOLDERS}
    for path in (given for given in outputs if given is not None and given != STANDARD_OUTPUT):
        check_writable(path)
        target = real_path(path)
        if folders.intersection(target.parents) or any(_clash(target, other) for other in taken):
            raise BadInput(f"Cannot write {path}: this command has another use for that file.")
        taken.append(target)


def real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _clash(target: Path, other: Path) -> bool:
    with suppress(OSError):  # Some file systems ignore letter case.
        return target.samefile(other)
    return other.is_relative_to(target)


# Reading, within a limit on the size.


@contextmanager
def open_text(path: str | Path, stream: Any = None, errors: str = "strict") -> Iterator[TextIO]:
    """Stream a file, or the bytes of `stream`, in UTF-8, UTF-16 or UTF-32, with any line ending."""
    try:
        raw = open(user_path(path), "rb") if stream is None else io.BufferedReader(stream)  # noqa: SIM115
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    with io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors) as text:
        try:
            yield text
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.end + 10]
            raise BadInput(_UNDECODABLE.format(path, near)) from None


def read_text(path: str | Path, limit: int = MAX_TEXT_BYTES, stream: Any = None) -> str:
    """A whole small file that people type. Bytes that do not decode may stand only in comments."""
    with open_text(path, stream, "replace") as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise BadInput(f"{path} is too large: the limit is {limit:,} characters.")
    if line := re.search(r"^(?![ \t]*//)[^#\n]*\ufffd", text, re.MULTILINE):
        raise BadInput(_UNDECODABLE.format(path, line[0][-30:]))
    return text


def read_bytes(path: Path, noun: str, limit: int) -> bytes:
    """A whole binary file, such as a policy; one of more than `limit` bytes is refused."""
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"Cannot read the {noun} {path}: it is not an ordinary file.")
        if path.stat().st_size > limit:
            raise BadInput(f"{path} is too large for a {noun}: the limit is {limit >> 20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read the {noun} {path}: {error.strerror}.") from None


def as_typed(text: str) -> str:
    """Pasted text without its curled quotation marks, hard spaces, comments and Markdown fence."""
    return _COMMENT_LINES.sub("", text.lstrip("\ufeff").translate(_PLAIN_MARKS))


# Writing a file whole or not at all.


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Replace `path` with `content`; text is written as UTF-8."""
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_file(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place, and the mode, of `path` once it is complete and on disk.

    An `OSError` in writing it has `path` as its `filename`.
    """
    check_writable(path)
    target = real_path(path)
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}{_PARTIAL}")
    with ExitStack() as cleanup:
        with _blaming(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            raw = cleanup.enter_context(_NamedFile(partial, "x"))
            cleanup.callback(_discard, partial)
            cleanup.callback(raw.close)  # Windows removes no open file.
            with suppress(OSError):  # Some file systems have no locks.
                _lock(raw)
            _sweep(target.parent)
            if target.exists():
                shutil.copymode(target, partial)
        raw.shown_as = str(path)
        with io.BufferedWriter(raw) as file:
            yield file
            with _blaming(path):
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "win32":  # It renames no open file.
                    file.close()
                retry_while_held(os.replace, partial, target)


def retry_while_held(operation: Callable[..., object], *paths: str | Path) -> None:
    """Rename or remove, as `operation(*paths)`, trying for about ten seconds.

    On Windows these fail while a virus scanner, an indexer or a reader has the file open.
    """
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            operation(*paths)
            return
        time.sleep(seconds)
    operation(*paths)


def _discard(partial: Path) -> None:
    with suppress(OSError):  # A later write sweeps it up.
        partial.unlink()


class _NamedFile(io.FileIO):
    """Says which of the user's files a failed write was for. The system does not."""

    shown_as = ""

    def write(self, content: Any) -> int:
        with _blaming(self.shown_as):
            return super().write(content)


@contextmanager
def _blaming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _sweep(folder: Path) -> None:
    """Remove the unfinished files that killed processes left. A live one is locked or very new."""
    for partial in folder.glob(f".*{_PARTIAL}"):
        with suppress(OSError):
            if partial.is_file() and time.time() - partial.stat().st_mtime > 1:
                with partial.open("r+b") as file:
                    _lock(file)
                partial.unlink()


def _lock(file: BinaryIO) -> None:
    """Hold `file` until it is closed. Raises `OSError` if another writer has it.

    On SMB a lock is mandatory, so no other descriptor may write to the file.
    """
    if sys.platform != "win32":  # There, nobody can remove a file that is open.
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
