"""Read text as people save it, and write files whole or not at all."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from kafa.configs.errors import BadInput

MAX_TEXT_BYTES = 1 << 20


def _encoding_of(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Our formats open with an ASCII character, so a zero byte gives away unmarked UTF-16.
    if start[:1] == b"\0":
        return "utf-16-be"
    if start[1:2] == b"\0":
        return "utf-16-le"
    return "utf-8-sig"


@contextmanager
def open_text(path: str | Path) -> Iterator[TextIO]:
    """Stream a text file in UTF-8, UTF-16 or UTF-32, with any line ending.

    Bytes that do not decode become U+FFFD: harmless in a comment, and refused by the
    format's own parser anywhere else.
    """
    try:
        raw = open(path, "rb")  # noqa: SIM115 - closed with the wrapper below
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    with io.TextIOWrapper(raw, encoding=_encoding_of(raw.peek(4)), errors="replace") as text:
        yield text


def read_text(path: str | Path, limit: int = MAX_TEXT_BYTES) -> str:
    """A whole small text file; one of more than `limit` characters is refused."""
    with open_text(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise BadInput(f"{path} is too large: the limit is {limit:,} characters.")
    return text


def check_writable(path: str | Path) -> None:
    """Refuse a path that `atomic_file` cannot write. Commands ask before their long work."""
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadInput(f"Cannot write {path}: it exists, and is not an ordinary file.")
    folder = next(parent for parent in target.parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise BadInput(f"Cannot write {path}: {folder} is not a writable folder.")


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
