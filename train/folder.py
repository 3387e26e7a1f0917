"""A run's folder: its recipe, checkpoints and policies."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import filelock

from kafa.configs.errors import BadInput
from kafa.configs.files import user_path, write_atomically
from kafa.train.recipe import Recipe

_CHECKPOINTS_KEPT = 3
_CHECKPOINT_NAME = re.compile(r"update-\d{9}\.safetensors")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path)
        self.config = self.path / "config.toml"
        self.metrics = self.path / "metrics.jsonl"
        self.policy = self.path / "policy.safetensors"
        self.latest_policy = self.path / "latest.safetensors"
        self.curve = self.path / "learning-curve.png"
        self.tensorboard = self.path / "tensorboard"
        self._checkpoints = self.path / "checkpoints"

    @classmethod
    def next_free(cls, rules_name: str) -> "RunFolder":
        paths = (Path("runs", f"{rules_name}-{number}") for number in count(1))
        return cls(next(path for path in paths if not os.path.lexists(path)))

    @property
    def holds_a_run(self) -> bool:
        ours = (self.config, self.metrics, self.policy, self.latest_policy, self._checkpoints)
        return any(path.exists() for path in ours)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainers out. The system frees the lock however this process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise BadInput(f"Another process is training in {self.path}.") from None
        try:
            for folder in (self.path, self._checkpoints):
                for cut_short in folder.glob(".*.partial"):
                    cut_short.unlink()
            yield
        finally:
            lock.release()

    def write_recipe(self, recipe: Recipe) -> None:
        write_atomically(self.config, recipe.to_toml())

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        paths = self._checkpoints.glob("*")
        return sorted((p for p in paths if _CHECKPOINT_NAME.fullmatch(p.name)), reverse=True)

    def write_checkpoint(self, update: int, content: bytes) -> None:
        write_atomically(self._checkpoints / f"update-{update:09d}.safetensors", content)
        for old in self.checkpoints()[_CHECKPOINTS_KEPT:]:
            old.unlink()

    def set_aside(self, checkpoint: Path, fault: BadInput) -> None:
        """Rename a checkpoint that does not open, so that it is neither used nor lost."""
        logging.getLogger("kafa").warning(f"{fault} Falling back to the checkpoint before it.")
        checkpoint.replace(checkpoint.with_suffix(".damaged"))


def append_to(log: Path, content: bytes) -> None:
    """A failed write names the file, which the system's own error does not."""
    try:
        with log.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(log)) from None
