"""A run's folder: its recipe, checkpoints, policies and logs."""

import json
import logging
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import filelock

from kafa.configs.errors import BadInput
from kafa.configs.files import open_text, retry_while_held, user_path, write_atomically
from kafa.configs.settings import read_settings
from kafa.train.recipe import Recipe

LOG_VERSION = 1

_CHECKPOINTS_KEPT = 3
_LEASE_SECONDS = 10.0
_UPDATE_FILE = re.compile(r"update-\d{9}\.safetensors")

Row: TypeAlias = dict[str, Any]
"""One line of a log. Each has its `format_version`, and the `update` at which it was written."""


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path)
        self.config = self.path / "config.toml"
        self.policy = self.path / "policy.safetensors"
        self.latest_policy = self.path / "latest.safetensors"
        self.metrics = self.path / "metrics.jsonl"
        self.provenance = self.path / "provenance.jsonl"
        self.fingerprint = self.path / "fingerprint.json"
        self.curve = self.path / "learning-curve.png"
        self.tensorboard = self.path / "tensorboard"
        self._checkpoints = self.path / "checkpoints"
        self._snapshots = self.path / "snapshots"
        self._lease: filelock.SoftFileLease | None = None

    @classmethod
    def next_free(cls, rules_name: str) -> "RunFolder":
        paths = (Path("runs", f"{rules_name}-{number}") for number in count(1))
        return cls(next(path for path in paths if not os.path.lexists(path)))

    def of_seed(self, seed: int) -> "RunFolder":
        return RunFolder(self.path / f"seed-{seed}")

    def inner_runs(self) -> list["RunFolder"]:
        """The runs directly inside this folder, such as those of `--seeds`."""
        return [RunFolder(config.parent) for config in sorted(self.path.glob("*/config.toml"))]

    def seed_runs(self) -> list["RunFolder"]:
        return [run for run in self.inner_runs() if run.path.name.startswith("seed-")]

    def require_free(self) -> None:
        if self.path.is_file():
            raise BadInput(f"{self.path} is a file; a run needs a folder.")
        policies = self.policy, self.latest_policy, *self.snapshots()
        if any(path.exists() for path in (self.config, self.metrics, self._checkpoints, *policies)):
            raise BadInput(
                f"{self.path} already holds a run. Add --resume to go on with it, "
                "or choose another --out."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out, on any file system.

        The lease of a process that has died is free at once on its own machine. Another machine
        cannot see that, and waits until it is no longer renewed.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        self._lease = lease = filelock.SoftFileLease(
            self.path / ".lease",
            lease_duration=_LEASE_SECONDS,
            heartbeat_interval=_LEASE_SECONDS / 10,
        )
        try:
            lease.acquire(timeout=1.25 * _LEASE_SECONDS)
        except filelock.Timeout:
            raise BadInput(f"Another process is training in {self.path}.") from None
        try:
            yield
        finally:
            lease.release()

    def require_lease(self) -> None:
        """A trainer that was suspended may wake to find that another has taken its place."""
        loss = self._lease and self._lease.compromise
        if loss and loss.reason != "refresh-failed":
            raise BadInput(f"Another process has taken over {self.path}, so this one stops.")

    def read_recipe(self) -> Recipe:
        return Recipe.from_stored(read_settings(self.config), str(self.config))

    def write_recipe(self, recipe: Recipe) -> None:
        write_atomically(self.config, recipe.to_toml())

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return _update_files(self._checkpoints)

    def write_checkpoint(self, update: int, content: bytes) -> None:
        write_atomically(_update_file(self._checkpoints, update), content)
        for old in self.checkpoints()[_CHECKPOINTS_KEPT:]:
            retry_while_held(Path.unlink, old)

    def set_aside(self, damaged: Mapping[Path, BadInput]) -> None:
        """Rename checkpoints that do not open, so that they are neither used nor lost."""
        for checkpoint, fault in damaged.items():
            logging.getLogger("kafa").warning(f"{fault} Falling back to the checkpoint before it.")
            retry_while_held(os.replace, checkpoint, checkpoint.with_suffix(".damaged"))

    def snapshots(self) -> list[Path]:
        """Newest first."""
        return _update_files(self._snapshots)

    def drop_snapshots_after(self, update: int) -> None:
        """They are from an attempt that was killed before it wrote a checkpoint."""
        for path in self.snapshots():
            if path.name > self.snapshot(update).name:
                retry_while_held(Path.unlink, path)

    def snapshot(self, update: int) -> Path:
        return _update_file(self._snapshots, update)


def _update_file(folder: Path, update: int) -> Path:
    return folder / f"update-{update:09d}.safetensors"


def _update_files(folder: Path) -> list[Path]:
    paths = (path for path in folder.glob("*") if _UPDATE_FILE.fullmatch(path.name))
    return sorted(paths, reverse=True)


# The logs are JSON Lines


def read_rows(log: Path) -> list[Row]:
    """A line that a crash cut short is passed over."""
    if not log.exists():
        return []
    rows = []
    with open_text(log) as lines:
        for line in lines:
            try:
                row = json.loads(line)
            except (RecursionError, ValueError):
                continue
            if isinstance(row, dict) and isinstance(row.get("update"), int):
                rows.append(row)
    if any(row.get("format_version", LOG_VERSION) != LOG_VERSION for row in rows):
        raise BadInput(f"{log} has another format version; this kafa reads {LOG_VERSION}.")
    return rows


def write_rows(log: Path, rows: list[Row]) -> None:
    write_atomically(log, "".join(json.dumps(row) + "\n" for row in rows))


def new_row(fields: Mapping[str, Any]) -> Row:
    """Numbers that are not finite, which JSON lacks, are left out."""
    finite = {n: x for n, x in fields.items() if not isinstance(x, float) or math.isfinite(x)}
    return finite | {"format_version": LOG_VERSION}


def append_row(log: Path, row: Row) -> None:
    try:
        with log.open("ab") as file:
            file.write(json.dumps(row).encode() + b"\n")
    except OSError as error:  # The system's error for a failed write names no file.
        raise OSError(error.errno, error.strerror, str(log)) from None
