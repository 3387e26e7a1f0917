"""The training loop that every rank runs: play, improve, and now and then rate and save."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import TypeAlias

import torch

from kafa.agents.architectures.shape import Shape
from kafa.configs.signals import StopRequest, stop_requests
from kafa.envs.engine.randomness import derive
from kafa.envs.protocols import Agent
from kafa.eval.statistics import Estimate
from kafa.train.distributed import Team
from kafa.train.on_device.rollout import play_hands
from kafa.train.ppo.actor_critic import seeded_torch
from kafa.train.ppo.learner import Learner
from kafa.train.ppo.new_episodes import new_episodes
from kafa.train.ppo.opponent_pool import draw_seating, named_agents
from kafa.train.ppo.rewards import hand_rewards, sweep_rate
from kafa.train.ppo.rollout import play_episodes
from kafa.train.ppo.update import improve
from kafa.train.run.validation import gauge, rate

GAUGE_EVERY_SECONDS = 15.0

_SEATING, _PLAY, _SHUFFLE, _TORCH = 0, 1, 3, 4  # Addresses under a rank's key for an update.


AfterUpdate: TypeAlias = Callable[[dict[str, float], dict[str, Estimate]], None]
"""What the leader does with an update's metrics and any ratings."""


def follow(team: Team, device: torch.device, network: Shape | None) -> None:
    """Train in step with the leader. `network` is the user's, if this process was given one."""
    with stop_requests() as stop:
        checkpoint = team.bytes_from_leader(b"")
        learner = Learner.from_checkpoint(checkpoint, Path("The leader's state"), device, network)
        with named_agents(learner.recipe) as agents:
            run_updates(learner, agents, team, stop, lambda _metrics, _ratings: None)


def run_updates(
    learner: Learner,
    agents: dict[str, Agent],
    team: Team,
    stop: StopRequest,
    after_update: AfterUpdate,
) -> None:
    """Train until the run ends or is stopped."""
    counts, recipe = learner.counts, learner.recipe
    yardstick = agents[recipe.yardstick_name]
    with tuned_process():
        _warm_up(learner, agents, team)
        started, gauged_at, must_stop = monotonic() - counts.seconds, -GAUGE_EVERY_SECONDS, 0.0
        while learner.progress < 1 and not must_stop:
            metrics = update(learner, agents, team)
            # The leader's clock counts for all, so that every rank takes the same path.
            elapsed = monotonic() - started if team.is_leader else 0
            counts.seconds, must_stop = team.add_up_numbers(elapsed, stop.signal_number or 0)

            ratings = {}
            milestones = int(learner.progress * recipe.snapshots)
            if milestones > counts.milestones or learner.progress == 1:
                ratings = rate(learner, yardstick, team)
            elif counts.seconds >= gauged_at + GAUGE_EVERY_SECONDS:
                ratings = {"yardstick": gauge(learner, yardstick, team)}
            counts.milestones = milestones
            gauged_at = counts.seconds if ratings else gauged_at
            after_update(metrics, ratings)


def update(learner: Learner, agents: dict[str, Agent], team: Team) -> dict[str, float]:
    """Play this rank's share of the tables, and learn from them together with the others."""
    recipe = learner.recipe
    key = derive(derive(learner.key, learner.counts.updates), team.rank)
    tables = new_episodes(recipe, team.share_of(recipe.tables), derive(key, _PLAY))
    opponents, seating = draw_seating(learner, agents, len(tables), derive(key, _SEATING))
    model, play_key = learner.model, derive(key, _PLAY)
    with seeded_torch(derive(key, _TORCH), model.device):
        if recipe.tables_on_device:
            (decisions, hands), positions = play_hands(model, opponents, seating, tables, play_key)
            rewards = hand_rewards(hands, recipe.reward, recipe.episode, model.device)
        else:
            decisions, hands = play_episodes(model, opponents, seating, tables, play_key)
            rewards, positions = hand_rewards(hands, recipe.reward, recipe.episode), None
        metrics = improve(learner, decisions, rewards, team, derive(key, _SHUFFLE), positions)
    learner.counts.hands += int(team.add_up_numbers(len(hands))[0])
    learner.finish_update()
    return metrics | {"sweep_rate": sweep_rate(hands)}


def _warm_up(learner: Learner, agents: dict[str, Agent], team: Team) -> None:
    """Compile the kernels on a throwaway learner, so that it costs no training time."""
    recipe = learner.recipe.model_copy(update={"tables": 4, "validation_deals": 2})
    throwaway = Learner(recipe, learner.model.device)
    update(throwaway, agents, Team())
    gauge(throwaway, agents[recipe.yardstick_name], team)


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
