"""`kafa export`: what it writes, what it measures, and when it writes nothing."""

import copy
import errno
import hashlib
import json
import os
import shutil
from contextlib import nullcontext

import numpy as np
import onnx
import pytest

from helpers import DATA
from kafa.agents import load_agent
from kafa.agents.logits import MASKED_LOGIT
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.eval.arena import measure_margin
from kafa.export import export_policy, graph, targets
from kafa.export.api import file_names, write_folder
from kafa.export.manifest import temperature_for

QUICK = ("--positions", 1_000, "--deals", 10)


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_run_folder_exports_under_its_own_rules(kafa, odd_policy, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "bot.mjs").write_text("old")
    status, _, errors = kafa("export", odd_policy, "--out", tmp_path, *QUICK)
    assert (status, (tmp_path / "bot.mjs").read_text()) == (2, "old")
    assert "--force" in errors

    status, out, _ = kafa("export", odd_policy, "--out", tmp_path, *QUICK, "--force", "--json", "-")
    manifest = json.loads(out)
    assert status == 0
    assert {path.name for path in tmp_path.iterdir()} == {*file_names("onnx"), "notes.txt"}
    assert manifest == json.loads((tmp_path / "manifest.json").read_text())
    assert Rules(**manifest["rules"]) == Rules.load("spot")
    assert manifest["onnx"]["sha256"] == sha256(tmp_path / "policy.onnx")
    assert manifest["files"] == {
        name: sha256(tmp_path / name) for name in file_names("onnx") if name != "manifest.json"
    }
    assert manifest["check"]["passing_positions"] > 0
    metadata = {
        entry.key: entry.value for entry in onnx.load(tmp_path / "policy.onnx").metadata_props
    }
    source = sha256(odd_policy / "policy.safetensors")
    assert metadata["source_sha256"] == manifest["source"]["sha256"] == source
    assert json.loads(metadata["rules"]) == manifest["rules"]


@pytest.mark.parametrize("doubt", [None, "edited", "no digests"])
def test_another_target_removes_only_what_the_last_export_wrote(
    export_of, tmp_path, monkeypatch, doubt
):
    shutil.copytree(export_of("onnx"), folder := tmp_path / "bot")
    (folder / "example.c").write_text("mine")
    if doubt == "edited":
        (folder / "policy.onnx").write_text("mine")
    elif doubt:
        (folder / "manifest.json").write_text('{"format": "kafa-onnx"}')
    before = set(os.listdir(folder))
    files = dict.fromkeys(file_names("wasm"), b"{}")
    monkeypatch.setattr(targets, "build_files", lambda *_, **__: files)
    with pytest.raises(BadInput, match=r"whose policy\.onnx") if doubt else nullcontext():
        export_policy("pretrained", folder, target="wasm", force=True)
    assert set(os.listdir(folder)) == (before if doubt else {*file_names("wasm"), "example.c"})


def test_the_levels_differ_and_eval_repeats_their_figures(export_of):
    exported = export_of("onnx")
    levels = json.loads((exported / "manifest.json").read_text())["levels"]
    assert levels["easy"]["margin"] < levels["medium"]["margin"] < levels["hard"]["margin"]
    medium = load_agent(f"{exported / 'policy.onnx'}@medium")
    margin = measure_margin(medium, load_agent("heuristic"), deals=100, seed=0)
    assert [margin.low, margin.high] == levels["medium"]["margin_ci95"]
    assert levels["easy"]["temperature"] > levels["medium"]["temperature"] > 0


def test_a_ports_temperature_follows_the_policys_confidence():
    logits = np.random.default_rng(0).normal(size=(200, 13)).astype(np.float32)
    is_masked = np.arange(13) > np.arange(200)[:, None] % 13
    timid, bold = (
        temperature_for(0.6, np.where(is_masked, MASKED_LOGIT, logits * scale)) for scale in (1, 5)
    )
    assert bold == pytest.approx(5 * timid, rel=0.01)


def test_a_graph_that_differs_leaves_nothing(kafa, odd_policy, tmp_path, monkeypatch):
    def build_another(policy, rules, build=graph.build_onnx):
        other = copy.deepcopy(policy)
        other.network.card_logit.weight.mul_(1.1)
        return build(other, rules)

    monkeypatch.setattr(graph, "build_onnx", build_another)
    status, _, errors = kafa("export", odd_policy, "--out", tmp_path / "a" / "b", *QUICK)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "differ from PyTorch's" in errors


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def fail_the_second(_, calls=[]):  # noqa: B006
        calls.append(None)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_the_second)
    with pytest.raises(OSError, match="No space") as full:
        write_folder(tmp_path / "a" / "b", dict.fromkeys("xyz", b"content"))
    assert full.value.filename == str(tmp_path / "a" / "b" / "y")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.safetensors"], "Cannot read the policy"),
        (["file"], "damaged"),
        (["heuristic"], "Only a trained policy"),
        (["expert@8"], "give --target wasm or --target c"),
        (["expert@0", "--target", "wasm"], "number of deals"),
        (["easy"], "export pretrained, not easy"),
        (["runs/mine@medium"], "export runs/mine, not"),
        (["absent.onnx"], "Cannot read the policy"),
        (["--out", "~nouser/bot"], "no such user"),
        (["--rules", "file", "--json", "file"], "another use"),
        (["--rules", "spto"], "'spot'"),
        (["--out", "file"], "not a writable folder"),
        (["--positions", "0"], "number of positions"),
        (["--target", "wsam"], "Did you mean 'wasm'"),
        (["--deals", "1"], "number of deals"),
        (["--seed", "-1"], "seed"),
        (["--json", "kafa-bot/policy.onnx"], "another use"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(kafa, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("not a policy")
    status, _, errors = kafa("export", *arguments)
    assert (status, os.listdir()) == (2, ["file"])
    assert cause in errors


@pytest.mark.parametrize(
    ("target", "extra"), [("onnx", "export"), ("wasm", "compile"), ("c", "compile")]
)
def test_a_missing_extra_is_named(kafa, tmp_path, monkeypatch, target, extra):
    """Only a user's own network needs one for `wasm` and `c`."""
    missing = {"export": "onnxscript", "compile": "ziglang"}[extra]
    monkeypatch.setattr("kafa.configs.errors.find_spec", lambda name: name != missing or None)
    policy = "pretrained" if target == "onnx" else DATA / "module-policy-v1.safetensors"
    status, _, errors = kafa("export", policy, "--target", target, "--out", tmp_path)
    assert status == 2
    assert f'".[{extra}]"' in errors


@pytest.mark.parametrize("out", ["spot", "pretrained"])
def test_the_folder_may_be_named_after_the_rules_or_the_policy(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    files = {"manifest.json": b"{}", "policy.onnx": b"graph"}
    monkeypatch.setattr("kafa.export.targets.build_files", lambda *_, **__: files)
    export_policy("pretrained", out, "spot")
    assert (tmp_path / out / "policy.onnx").read_bytes() == b"graph"
