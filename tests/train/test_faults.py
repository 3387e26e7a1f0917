"""What the system can do to a run: fill its disk, hang up, refuse memory or sockets."""

import errno
import io
import os
import signal
import sys
import threading
from pathlib import Path

import pytest
import torch

from kafa.configs.errors import BadInput
from kafa.train import follower, ppo, train
from kafa.train import run as supervisor
from kafa.train.critic import has_fast_bfloat16
from kafa.train.folder import RunFolder


@pytest.fixture
def train_tiny(kafa, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny.toml").write_text(tiny.to_toml())
    return lambda *flags: kafa("train", "tiny.toml", "--workers", 1, *flags)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("log", ["metrics.jsonl", "tensorboard/events"])
def test_a_log_on_a_full_disk_is_named_and_needs_no_thread(train_tiny, monkeypatch, log):
    threads, open_path = set(threading.enumerate()), Path.open

    def open_full(path, mode="r", *rest, **options):
        is_full = log in path.as_posix() and "a" in mode and RunFolder("run").checkpoints()
        assert not is_full or set(threading.enumerate()) <= threads
        return open_path(Path("/dev/full") if is_full else path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", open_full)
    status, _, error = train_tiny("--out", "run")
    assert status == 2
    assert f"Cannot write run/{log}" in error
    assert "The disk is full. The last good checkpoint" in error


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs SIGHUP")
@pytest.mark.parametrize("number", [errno.EIO, errno.EPIPE], ids=["terminal", "pipe"])
def test_a_hang_up_saves_a_checkpoint_though_nothing_can_be_shown(train_tiny, monkeypatch, number):
    class Gone(io.StringIO):
        def write(self, _text):
            raise OSError(number, os.strerror(number))

    after_update = supervisor.Supervisor.after_update

    def hang_up(self, *arguments):
        if self._learner.counts.updates == 2:
            signal.raise_signal(signal.SIGHUP)
            monkeypatch.setattr(sys, "stderr", Gone())
        after_update(self, *arguments)

    monkeypatch.setattr(supervisor.Supervisor, "after_update", hang_up)
    # Under nohup the tests inherit an ignored SIGHUP, which training leaves ignored.
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        assert train_tiny("--out", "run")[0] == 128 + signal.SIGHUP
    finally:
        signal.signal(signal.SIGHUP, inherited)
    assert RunFolder("run").checkpoints()[0].stem == "update-000000003"


def test_gloos_failure_points_to_one_worker_and_writes_nothing(train_tiny, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "nosuch")
    status, _, error = train_tiny("--out", "run", "--workers", 2)
    assert (status, Path("run").exists()) == (2, False)
    assert "nosuch" in error
    assert "--workers 1" in error


def test_torchs_lack_of_memory_is_named(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(ppo, "lambda_returns", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(BadInput, match=r"not enough memory\. Lower `tables`"):
        train(tiny, out=tmp_path, workers=1)


def test_a_follower_waits_on_its_own_copy_of_standard_input(monkeypatch):
    calls = {}
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(os, "dup2", lambda source, target: calls.update({target: os.fstat(source)}))

    def stop_at_the_thread(args=(0,), **_):
        raise SystemExit(args[0])

    monkeypatch.setattr(threading, "Thread", stop_at_the_thread)
    with pytest.raises(SystemExit) as lifeline:
        follower.main("1", "2", "unused", "cpu")
    assert lifeline.value.code != 0
    assert os.path.samestat(calls[0], os.stat(os.devnull))


@pytest.mark.parametrize("has_it", [True, False])
def test_bfloat16_follows_what_torch_says_of_the_processor(monkeypatch, has_it):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_it})
    assert has_fast_bfloat16.__wrapped__(torch.device("cpu")) == has_it


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out", "~nouser/run"], "no such user"),
        (["--out", "loop/run"], "Cannot use 'loop/run'"),
        (["--init", "~nouser/run"], "no such user"),
        (["--out", "run", "--json", "run/policy.safetensors"], "another use"),
        (["--json", "runs/maca-kizi-1/config.toml"], "another use"),
        (["--json", "tiny.toml"], "another use"),
        (["--init", "mine.safetensors", "--json", "mine.safetensors"], "another use"),
        (["--vs", "mine.safetensors@0.5", "--json", "mine.safetensors"], "another use"),
        (["--network", "mine.py:Net", "--json", "mine.py"], "another use"),
        (["--set", "rules=mine.toml", "--json", "mine.toml"], "another use"),
    ],
)
def test_a_bad_path_is_refused_and_changes_nothing(train_tiny, flags, cause):
    Path("loop").symlink_to("loop")
    for name in ("mine.safetensors", "mine.py", "mine.toml"):
        Path(name).write_text("queen_points = 20")
    before = sorted(os.listdir())
    status, _, error = train_tiny(*flags)
    assert (status, sorted(os.listdir())) == (2, before)
    assert cause in error
