import pytest

from kafa.eval import evaluate


@pytest.fixture(scope="package")
def record(tmp_path_factory):
    """Eight hands: two deals, with `random` in each seat against three `pretrained`."""
    path = tmp_path_factory.mktemp("review") / "hands.jsonl"
    evaluate("random", "pretrained", deals=2, seed=1, record=path)
    return path
