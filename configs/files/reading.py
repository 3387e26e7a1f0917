"""Reads files as people save them, within a limit on their size."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from kafa.configs.errors import BadInput
from kafa.configs.files.paths import user_path

MAX_TEXT_BYTES = 1 << 20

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
