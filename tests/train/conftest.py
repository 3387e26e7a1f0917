import pytest

from kafa.train import Recipe
from kafa.train import logging as metrics


@pytest.fixture
def tiny():
    """A recipe that runs in a moment and still uses the focus, pool, ratings and average."""
    return Recipe.load(
        updates=6,
        tables=16,
        minibatch=64,
        focus=0.5,
        network={"suit_width": 8, "trunk_width": 8, "card_width": 8, "critic_width": 8},
        opponents={"past": 0.3, "shooter": 0.2},
        opponent_seats=[1, 2, 3],
        average_over=0.5,
        snapshots=3,
        validation_deals=4,
    )


@pytest.fixture(autouse=True)
def blank_curves(monkeypatch):
    """Drawing is slow, and one test of it is enough."""
    monkeypatch.setattr(metrics, "draw_curve", lambda *_: b"")
