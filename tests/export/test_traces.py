"""A trace is kept between exports, and only for as long as it is right."""

import pytest

from kafa.agents.nets.shape import NetworkShape
from kafa.envs import Rules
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


def test_each_shape_and_rule_set_is_traced_once(traced):
    shapes = (None, NetworkShape(), NetworkShape(card_width=8))
    cases = [(shape, rules) for shape in shapes for rules in (Rules(), Rules(match_points=50))]
    assert [traces.template_of(*case) for case in cases * 2] == traced * 2


def test_other_sources_or_libraries_are_traced_anew(traced, tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_SOURCES", (*traces._SOURCES, tmp_path))
    for source in ("", "changed"):
        (tmp_path / "layers.py").write_text(source)
        traces.template_of(None, Rules())
    monkeypatch.setattr(traces, "version", lambda _: "99")
    traces.template_of(None, Rules())
    assert len(traced) == 3


@pytest.mark.parametrize("kept", [0, 5, 30, -1])
def test_a_damaged_trace_is_made_again(traced, kept):
    wanted, path = traces.template_of(None, Rules()), traces.cache_path(None, Rules())
    path.write_bytes(path.read_bytes()[:kept])
    assert [traces.template_of(None, Rules()) for _ in range(2)] == traced == [wanted] * 2


def test_it_needs_no_place_to_keep_one(traced, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert [traces.template_of(None, Rules())] == traced
