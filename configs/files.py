"""Read text as people save it, and write files whole or not at all."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from kafa.configs.errors import BadInput

MAX_TEXT_BYTES = 1 << 20
STANDARD_OUTPUT = "-"
PathOrNone = str | Path | None

_UNDECODABLE = "{} is not Unicode text, near {!r}. Save it again with the encoding UTF-8."
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u201e\xa0", '\'\'""" ')
_REMARK_LINES = re.compile(r"^[ \t]*(#|```).*", re.MULTILINE)


@contextmanager
def open_text(path: str | Path, stream: Any = None, errors: str = "strict") -> Iterator[TextIO]:
    """Stream a file, or the bytes of `stream`, in UTF-8, UTF-16 or UTF-32, with any line ending."""
    try:
        raw = open(path, "rb") if stream is None else io.BufferedReader(stream)  # noqa: SIM115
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


def check_writable(path: str | Path) -> None:
    """Refuse a path that `atomic_file` cannot write. Commands ask before their long work."""
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadInput(f"Cannot write {path}: it exists, and is not an ordinary file.")
    folder = next(parent for parent in target.parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise BadInput(f"Cannot write {path}: {folder} is not a writable folder.")


def check_outputs(outputs: Iterable[PathOrNone], inputs: Iterable[PathOrNone] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or that has another use."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in (given for given in outputs if given is not None and given != STANDARD_OUTPUT):
        check_writable(path)
        if os.path.realpath(path) in taken:
            raise BadInput(f"Cannot write {path}: this command has another use for that file.")
        taken.add(os.path.realpath(path))


@contextmanager
def atomic_file(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete and on disk."""
    target = Path(os.path.realpath(path))
    check_writable(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Replace `path` with `content`; text is written as UTF-8."""
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
