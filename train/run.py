"""The loop that every worker runs: update, evaluate, and let the leader save."""

import ctypes
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import TypeAlias

import torch

from kafa.agents.external.python_factory import users_code
from kafa.agents.nets.config import NetworkConfig
from kafa.configs.errors import BadInput, within_memory
from kafa.configs.signals import StopRequest, stop_requests
from kafa.envs.protocols import Agent
from kafa.train.distributed import ProcessGroup
from kafa.train.folder import Row, RunFolder
from kafa.train.learner import Learner
from kafa.train.logging import RunLog
from kafa.train.opponents import Sources
from kafa.train.ppo import Loss, ppo_update
from kafa.train.validation import Margins, evaluate_if_due, evaluate_quickly, evaluate_start

CHECKPOINT_EVERY_SECONDS = 30.0

SMALLER_RUN = "Lower `tables`, `minibatch` or --workers, or train a smaller network."

OnUpdate: TypeAlias = Callable[[Row], object]


def updates_of(
    learner: Learner,
    agents: Mapping[str, Agent],
    group: ProcessGroup,
    loss: Loss | None,
    stop: StopRequest,
) -> Iterator[tuple[dict[str, float], Margins]]:
    """Every worker's loop. It yields each update's metrics, and any margins, until the run ends.

    The run's clock counts updates alone, so evaluating, logging and saving cost no training.
    """
    counts, yardstick = learner.counts, agents[learner.recipe.yardstick_name]
    if learner.progress < 1:
        _compile_kernels(learner, agents, group)
    if learner.snapshots and learner.best is None:
        evaluate_start(learner, yardstick, group)
    must_stop = 0.0
    while learner.progress < 1 and not must_stop:
        seconds_before, started = counts.seconds, perf_counter()
        metrics = ppo_update(learner, agents, group, loss)
        # The leader's clock counts for all, so that every worker takes the same path.
        elapsed = perf_counter() - started if group.is_leader else 0
        elapsed, must_stop = group.sum_of(elapsed, stop.signal_number or 0)
        counts.seconds += elapsed
        yield metrics, evaluate_if_due(learner, yardstick, group, seconds_before)


def _compile_kernels(learner: Learner, agents: Mapping[str, Agent], group: ProcessGroup) -> None:
    """A tiny update of a throwaway learner, before the clock starts. No hook sees it."""
    recipe = learner.recipe.model_copy(update={"tables": 4, "validation_deals": 2})
    throwaway = Learner(recipe, learner.model.device)
    ppo_update(throwaway, agents, ProcessGroup())
    evaluate_quickly(throwaway, agents[recipe.yardstick_name], group)


def follow(
    group: ProcessGroup,
    device: torch.device,
    network: NetworkConfig,
    loss: Loss | None,
    *objects: tuple[str, Agent],
) -> None:
    """A follower's part: start from the leader's checkpoint, and train in step with it."""
    with within_memory(SMALLER_RUN), stop_requests() as stop, tuned_process():
        sources = Sources(dict(objects), json.loads(group.broadcast_bytes()))
        sources.import_network(network)
        checkpoint = group.broadcast_bytes()
        learner = Learner.from_checkpoint(checkpoint, Path("The leader's state"), device, network)
        with sources.agents(learner.recipe) as agents:
            for _ in updates_of(learner, agents, group, loss, stop):
                pass


def lead(
    folder: RunFolder,
    log: RunLog,
    learner: Learner,
    group: ProcessGroup,
    updates: Iterable[tuple[dict[str, float], Margins]],
    on_update: OnUpdate | None,
) -> None:
    """The leader's part: after each update it logs, saves if that is due, and calls the hook."""

    def save() -> bytes:
        # The checkpoint goes first: everything else can be made again from it.
        folder.write_checkpoint(learner.counts.updates, checkpoint := learner.to_checkpoint())
        learner.policy(best=True).save(folder.policy)
        learner.policy(best=False).save(folder.latest_policy)
        log.draw_curve()
        return checkpoint

    group.broadcast_bytes(save())
    saved_at, snapshots = perf_counter(), len(learner.snapshots)
    for metrics, margins in updates:
        folder.require_lease()
        row = log.add(metrics, margins)
        if len(learner.snapshots) > snapshots:
            learner.policy(best=False).save(folder.snapshot(learner.counts.updates))
            snapshots = len(learner.snapshots)
        if perf_counter() >= saved_at + CHECKPOINT_EVERY_SECONDS:
            save()
            saved_at = perf_counter()
        if on_update is not None:
            try:
                with users_code("on_update"):
                    on_update(row)
            except BadInput:
                save()  # The learner is sound, so nothing need be lost.
                raise
    save()


@contextmanager
def tuned_process() -> Iterator[None]:
    """One thread a process: for networks this small, processes scale and threads do not."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            # Keep freed memory: glibc would return it and fault it in again at every step.
            trim_threshold, mmap_threshold = -1, -3
            ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
            ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Probabilities near zero would take a slow path.
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
