"""The engine ships built, so it must follow from the kernels as they are."""

import json

import pytest

from kafa.agents import levels
from kafa.configs.errors import BadInput
from kafa.envs import position_check
from kafa.envs.engine import hand
from kafa.export import export_policy
from kafa.export.engine.parts import DIGESTS, PARTS, digest_of


@pytest.fixture
def edit(monkeypatch):
    digest_of.cache_clear()
    yield monkeypatch.setattr
    digest_of.cache_clear()


def test_the_built_engine_is_not_stale():
    built = json.loads(DIGESTS.read_bytes())
    assert built == {name: digest_of(name) for name in PARTS}, "Run `make engine`."


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [(position_check, "MAX_TOTAL", 5), (hand, "legal_cards", levels.fault_share)],
    ids=["constant", "kernel"],
)
@pytest.mark.parametrize("target", ["wasm", "c", "onnx"])
def test_an_edited_kernel_never_gets_the_old_engine(edit, tmp_path, target, module, name, value):
    edit(module, name, value)
    with pytest.raises(BadInput, match="Run `make engine`"):
        export_policy("pretrained", tmp_path / "bot", target=target)
    assert not (tmp_path / "bot").exists()
