"""A trace is kept between exports, and only for as long as it is right."""

import shutil
import sys
from pathlib import Path

import pytest
import torch

import kafa
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.model import PolicyNet
from kafa.agents.onnx import INPUT_SHAPES
from kafa.export import traces


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """The traces made so far, with an empty cache in `tmp_path / "cache"`."""
    made = []

    def trace(*arguments):
        made.append(repr(arguments).encode())
        return made[-1]

    monkeypatch.setattr(traces, "_trace", trace)
    monkeypatch.setattr(traces, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    return made


def test_each_shape_is_traced_once(traced):
    configs = [None, NetworkConfig(), NetworkConfig(card_width=8)]
    assert [traces.template_of(config) for config in configs * 2] == traced * 2


def test_an_edit_to_any_file_that_a_trace_runs_is_traced_anew(tmp_path, monkeypatch):
    root, called = Path(kafa.__file__).parent, set()
    sys.setprofile(lambda frame, *_: called.add(Path(frame.f_code.co_filename)))
    try:
        inputs = [torch.zeros((2, *size), dtype=torch.int32) for size in INPUT_SHAPES.values()]
        network = PolicyNet(NetworkConfig(architecture="v2"))
        traces.PositionReader(network)(*inputs, torch.ones(2, 13))
    finally:
        sys.setprofile(None)
    callees = [path.relative_to(root) for path in called if path.is_relative_to(root)]
    assert len(callees) > 5

    shutil.copytree(
        root, tmp_path / "kafa", ignore=shutil.ignore_patterns("__pycache__", "weights")
    )
    monkeypatch.setattr(kafa, "__path__", [str(tmp_path / "kafa")])
    paths = {traces.cache_path(None)}
    for callee in callees:
        with (tmp_path / "kafa" / callee).open("a") as source:
            source.write("# An edit.\n")
        paths.add(traces.cache_path(None))
    monkeypatch.setattr(traces, "version", lambda _: "99")
    assert len({*paths, traces.cache_path(None)}) == len(callees) + 2


@pytest.mark.parametrize("kept", [0, 5, 15, -1])
def test_a_damaged_trace_is_made_again(traced, kept):
    wanted, path = traces.template_of(None), traces.cache_path(None)
    path.write_bytes(path.read_bytes()[:kept])
    assert [traces.template_of(None) for _ in range(2)] == traced == [wanted] * 2


def test_it_needs_no_place_to_keep_one(traced, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert [traces.template_of(None)] == traced
