"""Read text as people save it, and write files whole or not at all."""

import io
import json
import os
import re
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from kafa.configs.errors import BadInput, quote

MAX_TEXT_BYTES = 1 << 20
STANDARD_OUTPUT = "-"
PathOrNone = str | Path | None

_RUN_FILES = (
    "policy.safetensors",
    "latest.safetensors",
    "policy.onnx",
    "latest.onnx",
    "config.toml",
    "metrics.jsonl",
    "learning-curve.png",
    ".lock",
)
_RUN_FOLDERS = ("checkpoints", "tensorboard")
_PARTIAL_NAME = re.compile(r"\..+\.[0-9a-f]+\.partial")
_UNDECODABLE = "{} is not Unicode text, near {!r}. Save it again with the encoding UTF-8."
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u201e\xa0", '\'\'""" ')
_REMARK_LINES = re.compile(r"^[ \t]*(#|```).*", re.MULTILINE)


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
    """A whole small file that people type, in whose remarks alone any bytes will do."""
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
    """Pasted text without its curled quotation marks, hard spaces, remarks and Markdown fence."""
    return _REMARK_LINES.sub("", text.lstrip("\ufeff").translate(_PLAIN_MARKS))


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
    named = [_real(path) for path in inputs if path and "\0" not in str(path)]
    taken = named + [folder / name for folder in named for name in _RUN_FILES]
    folders = {folder / name for folder in named for name in _RUN_FOLDERS}
    for path in (given for given in outputs if given is not None and given != STANDARD_OUTPUT):
        check_writable(path)
        target = _real(path)
        if folders.intersection(target.parents) or any(_clash(target, other) for other in taken):
            raise BadInput(f"Cannot write {path}: this command has another use for that file.")
        taken.append(target)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _clash(target: Path, other: Path) -> bool:
    with suppress(OSError):  # Some file systems ignore letter case.
        return target.samefile(other)
    return other.is_relative_to(target)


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


@contextmanager
def atomic_file(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place, and the mode, of `path` once it is complete and on disk.

    An `OSError` in writing it has `path` as its `filename`.
    """
    check_writable(path)
    target = _real(path)
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    with ExitStack() as cleanup:
        with _blaming(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            raw = cleanup.enter_context(_NamedFile(partial, "x"))
            cleanup.callback(partial.unlink, missing_ok=True)
            cleanup.callback(raw.close)  # Windows removes no open file.
            _claim_and_sweep(partial, cleanup)
            if target.exists():
                shutil.copymode(target, partial)
        raw.shown_as = str(path)
        with io.BufferedWriter(raw) as file:
            yield file
            with _blaming(path):
                file.flush()
                os.fsync(file.fileno())
        with _blaming(path):
            partial.replace(target)


def _claim_and_sweep(partial: Path, cleanup: ExitStack) -> None:
    """Lock our unfinished file, and remove those that killed processes left beside it."""
    if sys.platform == "win32":
        return
    import fcntl

    with suppress(OSError):
        fcntl.flock(cleanup.enter_context(partial.open("r+b")), fcntl.LOCK_EX)
    for other in partial.parent.glob(".*.partial"):
        with suppress(OSError):
            is_ours = other != partial and other.is_file() and _PARTIAL_NAME.fullmatch(other.name)
            # A very new one may not be locked yet.
            if is_ours and time.time() - other.stat().st_mtime > 1:
                with other.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    other.unlink()


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Replace `path` with `content`; text is written as UTF-8."""
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
