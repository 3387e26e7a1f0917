"""One PPO update: a few gradient steps on a batch of fresh decisions."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.envs.engine.rng import Key
from kafa.envs.engine.table import PASSING, Indices, Tables
from kafa.train.belief_loss import guess_error
from kafa.train.critic import ActorCritic
from kafa.train.distributed import ProcessGroup, TrainingStopped
from kafa.train.learner import Learner
from kafa.train.rewards import lambda_returns
from kafa.train.rollout import Decisions, Floats
from kafa.train.weights import LEAST_DECISIONS, revive_dead_units, stored_buffers

# Picks the decisions worth learning from, since learning costs three times what playing does.
#
# A decision's gradient is small when its advantage is, or when the policy was sure of its card.
# Those are mostly left out, and the few that stay count for the rest, so the mean is unbiased.

# Every decision keeps some chance: the critic and the entropy bonus learn from the dull ones too.
_LEAST_ADVANTAGE = 0.3
_LEAST_DOUBT = 0.25


class Focus(NamedTuple):
    rows: Indices
    """The decisions to learn from."""
    weights: Floats
    """By decision: a mean over `rows` with these weights estimates the mean over all."""


def draw_focus(
    advantages: Floats, log_probabilities: Floats, share: float, generator: np.random.Generator
) -> Focus:
    """At most about `share` of the decisions. `advantages` have a standard deviation of 1."""
    size = len(advantages)
    if share == 1:
        return Focus(np.arange(size), np.ones(size, np.float32))
    doubt = 1 - np.exp(log_probabilities)
    interest = (np.abs(advantages) + _LEAST_ADVANTAGE) * (doubt + _LEAST_DOUBT)
    chances = np.minimum(1, share * interest / interest.mean())
    # Negated so that a NaN is kept: it must reach the loss, and stop the run.
    rows = np.flatnonzero(~(generator.random(size) >= chances))
    return Focus(rows, (chances.mean() / chances).astype(np.float32))


# One PPO update: a few gradient steps on a batch of fresh decisions.

_WARM_UP_STEPS = 20
_MAX_GRADIENT_NORM = 1.0
_GUESS_WEIGHT = 0.1  # The reader has weights of its own, so this only keeps the norm small.
_GUESS_SHARE = 8  # One decision in so many of a minibatch teaches the reader, which learns easily.
# A minibatch goes through the network in pieces that stay in the processor's cache.
_CPU_PIECE = 1_024


class Diagnostics(NamedTuple):
    """Means over one rank's decisions."""

    policy_loss: float
    value_loss: float
    entropy: float
    approximate_kl: float
    clip_fraction: float


class _Lessons(NamedTuple):
    """What the loss needs of each decision, besides its table."""

    slots: Indices
    log_probabilities: Floats
    returns: Floats
    advantages: Floats
    weights: Floats


class Positions(Protocol):
    """The tables of an update's decisions, wherever they lie."""

    def judge(self, model: ActorCritic, rows: Indices) -> tuple[Tensor, Tensor]:
        """Logits (B, 13) and values (B,)."""

    def guess_error(self, reader: BeliefNetwork, rows: Indices) -> Tensor:
        """As in guessing.py."""


class _OnHost(NamedTuple):
    tables: Tables

    def judge(self, model: ActorCritic, rows: Indices) -> tuple[Tensor, Tensor]:
        logits, values = model(self.tables, rows)
        return logits, values

    def guess_error(self, reader: BeliefNetwork, rows: Indices) -> Tensor:
        return guess_error(reader, self.tables, rows)


def ppo_update(
    learner: Learner,
    decisions: Decisions,
    rewards: Floats,
    team: ProcessGroup,
    key: Key,
    positions: Positions | None = None,
) -> dict[str, float]:
    """Train on this rank's decisions, in step with the other ranks. Gives the metrics.

    With `positions`, it reads only `turn` and `phase` in the decisions' own tables.
    """
    recipe, model, progress = learner.recipe, learner.model, learner.progress
    positions = positions or _OnHost(decisions.tables)
    returns = lambda_returns(decisions, rewards, recipe.gae_lambda)
    advantages = returns - decisions.values
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    shuffler = np.random.default_rng(key)
    focus = draw_focus(advantages, decisions.log_probabilities, recipe.focus, shuffler)
    num_decisions, num_kept = team.all_reduce_numbers(len(returns), len(focus.rows))
    num_minibatches = max(1, round(num_kept / recipe.minibatch))
    lessons = _Lessons(
        decisions.slots, decisions.log_probabilities, returns, advantages, focus.weights
    )

    final_learning_rate = min(recipe.learning_rate, recipe.final_learning_rate)
    learning_rate = _between(recipe.learning_rate, final_learning_rate, progress)
    entropy_weight = _between(recipe.entropy, recipe.final_entropy, progress)
    piece_size = _CPU_PIECE if model.device.type == "cpu" else recipe.minibatch
    sums = torch.zeros(len(Diagnostics._fields), device=model.device)
    activity = torch.zeros_like(learner.gradient)
    in_play, guess_errors = np.flatnonzero(decisions.tables["phase"] != PASSING), []
    guess_share = 1 if learner.counts.updates < recipe.critic_head_start else _GUESS_SHARE

    for _ in range(recipe.epochs):
        for minibatch in np.array_split(shuffler.permutation(focus.rows), num_minibatches):
            learner.gradient.zero_()
            if model.reader is not None and len(in_play):
                rows = shuffler.choice(in_play, len(minibatch) // guess_share + 1)
                error = positions.guess_error(model.reader, rows)
                (error * (_GUESS_WEIGHT / team.size)).backward()
                guess_errors.append(error.detach())
            pieces = np.array_split(minibatch, max(1, round(len(minibatch) / piece_size)))
            for rows in filter(len, pieces):
                with model.learning():
                    terms = _loss_terms(model, positions, lessons, rows, recipe.clip)
                policy_loss, value_loss, entropy, *_ = terms
                loss = policy_loss + recipe.value_weight * value_loss - entropy_weight * entropy
                (loss * (len(rows) / len(minibatch) / team.size)).backward()
                sums += torch.stack(terms).detach() * len(rows)
            _step(learner, team, learning_rate)
            activity += learner.gradient.abs()

    _require_finite(activity)
    is_reviving = progress < recipe.revive_for and num_kept >= LEAST_DECISIONS
    revived = revive_dead_units(learner.model, activity, shuffler) if is_reviving else 0
    # Ranks on unlike processors round differently; this keeps them from drifting apart.
    team.broadcast(learner.weights)
    # Running statistics come from the leader's share of the tables, which is like any other.
    for buffer in stored_buffers(model):
        buffer.copy_(team.broadcast(buffer.contiguous()))
    learner.counts.decisions += int(num_decisions)
    outcomes = lambda_returns(decisions, rewards, 1.0)
    unexplained = np.var(outcomes - decisions.values) / (np.var(outcomes) + 1e-8)
    diagnostics = Diagnostics(*(sums / max(1, len(focus.rows) * recipe.epochs)).tolist())
    return diagnostics._asdict() | {
        "guess_error": sum(map(float, guess_errors)) / max(1, len(guess_errors)),
        "explained_variance": float(1 - unexplained),
        "learning_rate": learning_rate,
        "revived_units": revived,
    }


def _between(first: float, last: float, progress: float) -> float:
    return first + (last - first) * progress


def _loss_terms(
    model: ActorCritic, positions: Positions, lessons: _Lessons, rows: Indices, clip: float
) -> list[Tensor]:
    """The fields of `Diagnostics` over `rows`, as tensors."""
    slots, old_log_probability, target, advantage, weight = (
        torch.from_numpy(column[rows]).to(model.device) for column in lessons
    )
    logits, values = positions.judge(model, rows)
    log_probabilities, probabilities = logits.log_softmax(1), logits.softmax(1)
    log_ratio = log_probabilities.gather(1, slots[:, None]).squeeze(1) - old_log_probability
    ratio = log_ratio.exp()
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    entropy = -(probabilities * log_probabilities).sum(1)
    terms = [
        -gain,
        (values - target).square(),
        entropy,
        (ratio - 1 - log_ratio).detach(),
        (ratio - 1).abs() > clip,
    ]
    return [(term * weight).mean() for term in terms]


def _require_finite(gradient: Tensor) -> None:
    if not gradient.isfinite().all():
        raise TrainingStopped("The loss is no longer finite; a lower learning_rate may cure it.")


def _step(learner: Learner, team: ProcessGroup, learning_rate: float) -> None:
    norm = team.all_reduce(learner.gradient).norm()
    # To look at a GPU's number is to wait for it, so there the check comes once an update.
    if not norm.is_cuda:
        _require_finite(norm)
    learner.gradient.mul_((_MAX_GRADIENT_NORM / norm).clamp(max=1))
    learner.counts.steps += 1
    actor, critic = learner.optimizer.param_groups
    actor["lr"] = critic["lr"] = learning_rate * min(1, learner.counts.steps / _WARM_UP_STEPS)
    # A new critic's advice would undo a trained policy. So that waits, and then starts gently.
    if head_start := learner.recipe.critic_head_start:
        actor["lr"] *= min(max(learner.counts.updates / head_start - 1, 0), 1)
    learner.optimizer.step()
