import sys
from pathlib import Path

import pytest

from kafa.agents import load_agent, registry
from kafa.agents.registry import Request
from kafa.configs.errors import BadInput
from kafa.envs import Rules


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, with imports put back afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.mark.parametrize("name", ["heuristic", "Heuristic", " HEURISTIC "])
def test_names_are_read_in_any_letter_case(name):
    assert type(load_agent(name)).__name__ == "HeuristicAgent"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("heuristc", "Did you mean 'heuristic'"),
        ("pretraned@0.5", "Did you mean 'pretrained'"),
        ("openspiel:mcts", "Did you mean 'openspiel:ismcts'"),
        ("", "Unknown agent"),
        pytest.param("x" * 5000, "Unknown agent", id="long"),
        ("a\0b", "Unknown agent"),
        (None, "named by text or a path"),
        ("duck@0.5", "takes no setting"),
        ("pretrained@hot", "A temperature is a number"),
        ("pretrained@-1", "A temperature is a number"),
        ("pretrained@nan", "A temperature is a number"),
        ("missing.safetensors", "no policy file at missing.safetensors"),
        ("missing.ONNX@1", "no policy file at missing.ONNX"),
        ("runs/missing", "no policy file or run folder at runs/missing"),
        (Path("duck"), "no policy file or run folder at duck"),
        ("bot.py", "no Python file at bot.py"),
        ("missing.py:make", "no Python file at missing.py"),
        ("no_such_module:make", "No module named 'no_such_module'"),
        ("json:", "package.module:factory"),
        ("some/folder:make", "neither a module's name nor a .py file"),
    ],
)
def test_a_bad_name_says_why(folder, name, message):
    with pytest.raises(BadInput, match=message):
        load_agent(name)


@pytest.mark.parametrize(
    ("name", "keyword", "expected"),
    [
        ("PreTrained", 0.0, (None, 0.0)),
        ("pretrained", 2, (None, 2.0)),
        ("pretrained@0.5", 2, (None, 0.5)),
        ("Policy.safetensors@1e-1", 0.0, ("Policy.safetensors", 0.1)),
        ("me@2/policy.onnx", 0.0, ("me@2/policy.onnx", 0.0)),
        ("run@1", 0.0, ("run@1", 0.0)),
        ("run@1@3", 0.0, ("run@1", 3.0)),
    ],
)
def test_temperatures_and_paths_are_told_apart(folder, monkeypatch, name, keyword, expected):
    (folder / "run@1").mkdir()
    _, source, setting = registry.parse_agent(name)
    request = Request(source, setting, Rules(), 0, keyword)
    assert (None if source == "pretrained" else source, request.temperature) == expected


def test_a_folder_does_not_hide_a_built_in_name(folder):
    (folder / "duck").mkdir()
    assert type(load_agent("duck")).__name__ == "DuckAgent"


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("mine=bots/a.py", "mine"),
        ("theirs=exec:node b.js --depth=3", "theirs"),
        ("soft=pretrained@level=0.7", "soft"),
        ("pretrained@level=0.7", None),
        ("exec:env DEPTH=3 ./bot", None),
        ("lr=0.1", None),
        ("lr=0.1@easy", None),
    ],
)
def test_a_label_is_told_from_an_equals_sign_in_a_name(folder, text, label):
    (folder / "lr=0.1").mkdir()
    assert registry.split_label(text) == (label, text.removeprefix(f"{label}="))


def test_a_run_that_a_built_in_name_hides_is_pointed_out(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "duck").mkdir()
    (tmp_path / "duck" / "policy.safetensors").touch()
    load_agent("duck")
    assert "write ./duck" in caplog.text
