"""One PPO update: a few gradient steps on a batch of fresh decisions."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kafa.envs.randomness import Key
from kafa.envs.table import Indices
from kafa.train.learner import Learner
from kafa.train.model import ActorCritic
from kafa.train.rewards import lambda_returns
from kafa.train.rollout import Decisions, Floats
from kafa.train.team import Team, TrainingStopped

_WARM_UP_STEPS = 20
_MAX_GRADIENT_NORM = 1.0
# A minibatch goes through the network in pieces that stay in the processor's cache.
_CPU_PIECE = 1_024


class Diagnostics(NamedTuple):
    """Means over one rank's decisions."""

    policy_loss: float
    value_loss: float
    entropy: float
    approximate_kl: float
    clip_fraction: float


def improve(
    learner: Learner, decisions: Decisions, rewards: Floats, team: Team, key: Key
) -> dict[str, float]:
    """Train on this rank's decisions, in step with the other ranks. Gives the metrics."""
    recipe, model, progress = learner.recipe, learner.model, learner.progress
    returns = lambda_returns(decisions, rewards, recipe.gae_lambda)
    advantages = returns - decisions.values
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    (num_decisions,) = team.add_up_numbers(len(returns))
    num_minibatches = max(1, round(num_decisions / recipe.minibatch))

    final_learning_rate = min(recipe.learning_rate, recipe.final_learning_rate)
    learning_rate = _between(recipe.learning_rate, final_learning_rate, progress)
    entropy_weight = _between(recipe.entropy, recipe.final_entropy, progress)
    piece_size = _CPU_PIECE if model.device.type == "cpu" else recipe.minibatch
    shuffler = np.random.default_rng(key)
    sums = torch.zeros(len(Diagnostics._fields), device=model.device)

    for _ in range(recipe.epochs):
        for minibatch in np.array_split(shuffler.permutation(len(returns)), num_minibatches):
            learner.gradient.zero_()
            pieces = np.array_split(minibatch, max(1, round(len(minibatch) / piece_size)))
            for rows in filter(len, pieces):
                terms = _loss_terms(model, decisions, returns, advantages, rows, recipe.clip)
                policy_loss, value_loss, entropy, *_ = terms
                loss = policy_loss + recipe.value_weight * value_loss - entropy_weight * entropy
                (loss * (len(rows) / len(minibatch) / team.size)).backward()
                sums += torch.stack(terms).detach() * len(rows)
            _step(learner, team, learning_rate)

    # Ranks on unlike processors round differently; this keeps them from drifting apart.
    team.from_leader(learner.weights)
    learner.counts.decisions += int(num_decisions)
    outcomes = lambda_returns(decisions, rewards, 1.0)
    unexplained = np.var(outcomes - decisions.values) / (np.var(outcomes) + 1e-8)
    diagnostics = Diagnostics(*(sums / (len(returns) * recipe.epochs)).tolist())
    return diagnostics._asdict() | {
        "explained_variance": float(1 - unexplained),
        "learning_rate": learning_rate,
    }


def _between(first: float, last: float, progress: float) -> float:
    return first + (last - first) * progress


def _loss_terms(
    model: ActorCritic,
    decisions: Decisions,
    returns: Floats,
    advantages: Floats,
    rows: Indices,
    clip: float,
) -> list[Tensor]:
    """The fields of `Diagnostics` over `rows`, as tensors."""
    slots, old_log_probability, target, advantage = (
        torch.from_numpy(column[rows]).to(model.device)
        for column in (decisions.slots, decisions.log_probabilities, returns, advantages)
    )
    logits, values = model(decisions.tables, rows)
    log_probabilities = logits.log_softmax(1)
    log_ratio = log_probabilities.gather(1, slots[:, None]).squeeze(1) - old_log_probability
    ratio = log_ratio.exp()
    gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    entropy = -(logits.softmax(1) * log_probabilities).sum(1)
    return [
        -gain.mean(),
        (values - target).square().mean(),
        entropy.mean(),
        (ratio - 1 - log_ratio).mean().detach(),
        ((ratio - 1).abs() > clip).float().mean(),
    ]


def _step(learner: Learner, team: Team, learning_rate: float) -> None:
    norm = team.add_up(learner.gradient).norm()
    if not norm.isfinite():
        raise TrainingStopped("The loss is no longer finite; a lower learning_rate may cure it.")
    learner.gradient.mul_((_MAX_GRADIENT_NORM / norm).clamp(max=1))
    learner.counts.steps += 1
    for group in learner.optimizer.param_groups:
        group["lr"] = learning_rate * min(1, learner.counts.steps / _WARM_UP_STEPS)
    learner.optimizer.step()
