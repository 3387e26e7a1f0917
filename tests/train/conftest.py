import shutil
from pathlib import Path

import pytest

from helpers import DATA
from kafa.train import Recipe
from kafa.train import logging as run_log


@pytest.fixture
def tiny():
    """A recipe that runs in a moment and still uses the focus, pool, snapshots and average."""
    return Recipe.load(
        updates=6,
        tables=16,
        minibatch=64,
        network={"suit_width": 8, "trunk_width": 8, "card_width": 8, "critic_width": 8},
        opponents={"past": 0.3, "shooter": 0.2},
        opponent_seats=[1, 2, 3],
        average_over=0.5,
        snapshots=3,
        validation_deals=4,
    )


@pytest.fixture
def train_tiny(kafa, tiny, tmp_path, monkeypatch):
    """`kafa train tiny.toml` with one worker, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    Path("tiny.toml").write_text(tiny.to_toml())
    return lambda *flags: kafa("train", "tiny.toml", "--workers", 1, *flags)


@pytest.fixture
def stored(tmp_path):
    """A copy of a finished run of two updates, from before `focus`."""
    return shutil.copytree(DATA / "run-v1", tmp_path / "run")


@pytest.fixture
def files_in():
    """The bytes of a folder's files that match a pattern."""
    return lambda folder, pattern="**/[!.]*.*": {
        path.relative_to(folder): path.read_bytes() for path in Path(folder).glob(pattern)
    }


@pytest.fixture(autouse=True)
def blank_curves(monkeypatch):
    """Drawing is slow, and one test of it is enough."""
    monkeypatch.setattr(run_log, "draw_curves", lambda *_: b"")
