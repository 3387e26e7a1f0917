import pytest

from kafa.train.run import metrics


@pytest.fixture(autouse=True)
def blank_curves(monkeypatch):
    """Drawing is slow, and one test of it is enough."""
    monkeypatch.setattr(metrics, "draw_curve", lambda *_: b"")
