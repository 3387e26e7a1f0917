"""Checks the paths that users give, so that no output costs them another file."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kafa.configs.errors import BadInput, quote

STANDARD_OUTPUT = "-"
PathOrNone = str | Path | None

_RUN_FILES = (
    "policy.safetensors",
    "latest.safetensors",
    "config.toml",
    "metrics.jsonl",
    "learning-curve.png",
    ".lock",
)
_RUN_FOLDERS = ("checkpoints", "tensorboard")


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
