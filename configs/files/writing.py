"""Writes a file whole or not at all."""

import io
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from kafa.configs.files.paths import check_writable, real_path

_PARTIAL = ".kafa.partial"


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
            cleanup.callback(partial.unlink, missing_ok=True)
            cleanup.callback(raw.close)  # Windows removes no open file.
            with suppress(OSError):  # Some file systems have no locks.
                cleanup.enter_context(_locked(partial))
            _sweep(target.parent)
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
                with _locked(partial):
                    partial.unlink()


@contextmanager
def _locked(partial: Path) -> Iterator[None]:
    """Raises `OSError` if another writer has the file."""
    if sys.platform == "win32":  # There, nobody can remove a file that is open.
        yield
        return
    import fcntl

    with partial.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
