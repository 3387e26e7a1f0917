"""Several workers, and the choice of their devices. No test here needs a GPU."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from helpers import IS_WINDOWS, open_ports
from kafa.configs.errors import BadInput
from kafa.train import distributed, ppo_loss, train
from kafa.train.distributed import choose_device
from kafa.train.folder import RunFolder, read_rows
from own_networks import Awkward, Small


@pytest.fixture
def two_cards(monkeypatch):
    """Torch claims two cards, which it cannot compute on. Gives those that were made current."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", (current := []).append)

    def no_kernels(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider...")

    monkeypatch.setattr(torch, "ones", no_kernels)
    return current


def test_auto_is_the_cpu_even_beside_a_card(two_cards):
    assert (choose_device("auto").type, two_cards) == ("cpu", [])


def test_a_card_that_cannot_compute_is_refused_before_anything_is_written(two_cards, train_tiny):
    status, _, error = train_tiny("--device", "cuda", "--out", "run")
    assert (status, Path("run").exists()) == (2, False)
    assert "cuda:0: CUDA error: no kernel image is available. Install" in error


def test_each_rank_makes_its_own_card_current(two_cards, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    monkeypatch.setenv("LOCAL_RANK", "1")
    chosen = [choose_device("cuda"), choose_device("cuda", 0), choose_device("cuda", 1)]
    assert chosen == two_cards == [torch.device("cuda", index) for index in (1, 0, 1)]


def test_without_gloo_the_default_is_one_worker_and_more_are_refused(
    tmp_path, tiny, monkeypatch, caplog
):
    monkeypatch.setattr(torch.distributed, "is_gloo_available", lambda: False)
    monkeypatch.setattr(distributed, "usable_cores", lambda: 2)
    with pytest.raises(BadInput, match=r"built without it.* --workers 1"):
        train(tiny, out=tmp_path / "run", workers=2)
    assert not (tmp_path / "run").exists()
    result = train(tiny, out=tmp_path / "run", updates=1)
    assert (result.is_finished, result.workers) == (True, 1)
    assert "gloo failed to start" in caplog.text


@pytest.mark.parametrize("name", ["network", "loss"])
def test_code_that_cannot_reach_workers_is_refused_first(tmp_path, tiny, name):
    unpicklable = (number for number in range(3))
    code = {name: lambda *_: unpicklable and Small()}
    with pytest.raises(BadInput, match=rf"The {name} cannot be copied .* --workers 1"):
        train(tiny, out=tmp_path / "run", workers=2, **code)
    assert not (tmp_path / "run").exists()


def test_workers_keep_to_loopback_get_a_notebooks_code_and_report_what_it_raises(tmp_path, tiny):
    class Local(Awkward):
        def forward(self, observation):
            is_self_play = not self.training and self.logits.weight.requires_grad
            if is_self_play and torch.distributed.is_initialized():
                note = tmp_path / f"rank-{torch.distributed.get_rank()}"
                note.write_text(str(self.norm.running_mean.tolist()))
            return super().forward(observation)

    leader = os.getpid()

    def loss(batch, logits, values):
        assert os.getpid() == leader or batch.progress < 0.3, "too far"
        return ppo_loss(batch, logits, values)

    class Lowest:
        def act(self, view):
            return min(view.legal)

    def note(row):
        rows.append(row)
        addresses.update(ip for ip, _ in open_ports() - ports_before)

    rows, addresses, ports_before, run = [], set(), open_ports(), tmp_path / "run"
    code = {"network": Local, "loss": loss, "yardstick": Lowest()}
    with pytest.raises(BadInput, match="In worker 1: The loss raised AssertionError: too far"):
        train(tiny, on_update=note, out=run, workers=2, **code)
    assert [row["update"] for row in rows] == [1, 2]
    assert addresses == {"127.0.0.1"} or (IS_WINDOWS and not addresses)  # Wine lists none.
    assert open_ports() <= ports_before
    assert (tmp_path / "rank-0").read_text() == (tmp_path / "rank-1").read_text() != str([0.0] * 8)
    with pytest.raises(BadInput, match="Give it again: network=Local"):
        train(out=run, resume=True, workers=1)


def test_a_collective_that_fails_leaves_no_port_open_while_its_error_is_kept(tmp_path):
    ports_before = open_ports()
    distributed._meet_locally(0, 1, tmp_path / "ranks")
    try:
        with pytest.raises(distributed.WorkerStopped) as kept:  # gloo cannot sum this type.
            distributed.ProcessGroup(size=2).all_reduce(torch.zeros(1, dtype=torch.uint16))
    finally:
        torch.distributed.destroy_process_group()
    assert isinstance(kept.value.__cause__, RuntimeError)
    assert open_ports() <= ports_before


def test_what_tracing_imports_keeps_no_port_open(tmp_path):
    """In a new process, since only the first import takes hold of the group."""
    script = (
        "import psutil, torch\n"
        "from kafa.train.distributed import _meet_locally\n"
        "_meet_locally(0, 1, 'ranks')\n"
        "import torch._dynamo\n"
        "torch.distributed.destroy_process_group()\n"
        "print(psutil.Process().net_connections('tcp'))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == "[]"


RANK_SCRIPT = """
import hashlib, json, os, signal
from kafa.train import logging as run_log, run as loop
from kafa.train import train

def update_and_report(learner, agents, group, loss=None, update=loop.ppo_update):
    metrics = update(learner, agents, group, loss)
    weights = hashlib.sha256(learner.weights.numpy().tobytes()).hexdigest()
    with open(f"rank-{os.environ['RANK']}.json", "w") as file:
        json.dump({"weights": weights, "entropy": metrics["entropy"], "size": group.size}, file)
    if learner.counts.updates == 12 and not group.is_leader:
        signal.raise_signal(signal.SIGTERM)
    return metrics

loop.ppo_update, run_log.draw_curves = update_and_report, lambda *_: b""
train(out="run", updates=24, tables=128, minibatch=512, focus=1, yardstick="random", snapshots=2)
"""


@pytest.mark.skipif(IS_WINDOWS, reason="torchrun is untried on Windows")
def test_torchrun_ranks_keep_the_same_weights_learn_and_stop_together(tmp_path):
    (tmp_path / "rank.py").write_text(RANK_SCRIPT)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run([*torchrun, *address, "rank.py"], cwd=tmp_path, check=True, timeout=300)
    first, second = (json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in (0, 1))
    assert first["size"] == 2
    assert first["weights"] == second["weights"]
    assert first["entropy"] != second["entropy"]
    assert RunFolder(tmp_path / "run").checkpoints()[0].stem == "update-000000012"
    assert read_rows(RunFolder(tmp_path / "run").metrics)[-1]["margin_over_yardstick"] > 4
