import pytest

from kafa.train.run import metrics


@pytest.fixture(autouse=True)
def blank_curves(monkeypatch):
    """Drawing them would take most of a tiny run's time."""
    monkeypatch.setattr(metrics, "draw_curve", lambda *_: b"")
