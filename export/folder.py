"""Writes an export's files together: all of them, or none."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from kafa.configs.errors import BadInput
from kafa.configs.files import atomic_file, check_writable


def check_folder(folder: Path, names: Iterable[str], *, force: bool) -> None:
    for name in names:
        check_writable(folder / name)
        if os.path.lexists(folder / name) and not force:
            raise BadInput(
                f"{folder / name} already exists. Choose another folder, or give --force to "
                "replace the export in this one."
            )


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Other files in the folder are left alone."""
    paths = (*(folder / name for name in files), folder, *folder.parents)
    new_paths = [path for path in paths if not os.path.lexists(path)]
    try:
        # No file takes its place until every one has been written.
        with ExitStack() as pending:
            for name, content in files.items():
                file = pending.enter_context(atomic_file(folder / name))
                file.write(content)
                file.flush()
    except BaseException:
        for path in new_paths:
            with suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()
        raise
