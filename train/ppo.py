"""One PPO update (Schulman et al., 2017), from top to bottom.

1. Rollout: play one whole episode at each table, and keep the learner's decisions. A forced
   move is no decision.
2. Returns and advantages: GAE along each seat's own decisions.
3. Minibatches: sample about `focus` of the decisions, favouring large gradients, and reweight them.
4. Loss: the clipped surrogate, the value error and the entropy bonus.
5. Step: sum the gradients over the workers, clip their norm, and step (SOAP by default).

`ppo_update` is the whole of it, and the functions after it are its parts, in order. To change the
loss, edit `ppo_loss`, or give your own to `train(loss=...)`.

In shapes, T is an update's decisions and B a batch's. The network scores only the legal cards, of
which there are at most 13. A card's slot is its index among them, lowest id first.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from kafa.agents.external.python_factory import users_code
from kafa.agents.logits import MASKED_LOGIT, observations_of
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import derive
from kafa.envs.engine.table import PASSING, Indices, Tables, info_states_of
from kafa.envs.protocols import Agent
from kafa.train.belief_loss import belief_loss
from kafa.train.critic import PolicyValueFunction, seeded_torch
from kafa.train.distributed import ProcessGroup
from kafa.train.learner import Learner
from kafa.train.recipe import Recipe
from kafa.train.rewards import Floats, hand_rewards, sweep_rate
from kafa.train.rollout import Decisions, collect_rollout
from kafa.train.weights import LEAST_DECISIONS, parts_of, revive_dead_units, stored_buffers

MAX_GRADIENT_NORM = 1.0
WARM_UP_STEPS = 20  # The learning rate rises from zero over a run's first steps.
CPU_BATCH = 1_024  # Gradients are accumulated over batches that stay in the processor's cache.
BELIEF_WEIGHT = 0.1  # The belief network shares no weights, so this only keeps the norm small.
BELIEF_EVERY = 8  # It learns easily, so it gets one position for every so many of a minibatch.

_SHUFFLE_KEY, _TORCH_KEY = 3, 4  # Counters under an update's RNG key. rollout.py has 0 and 1.

Loss: TypeAlias = Callable[["Batch", Tensor, Tensor], Tensor]
"""From a batch, its logits (B, 52) and its values (B,) to the scalar to minimise."""


def ppo_update(
    learner: Learner, agents: Mapping[str, Agent], group: ProcessGroup, loss: Loss | None = None
) -> dict[str, float]:
    """Play this worker's share of the tables, and learn in step with the others. Gives metrics."""
    recipe, model, progress = learner.recipe, learner.model, learner.progress
    key = derive(derive(learner.key, learner.counts.updates), group.rank)
    rng = np.random.default_rng(derive(key, _SHUFFLE_KEY))
    final_learning_rate = min(recipe.learning_rate, recipe.final_learning_rate)
    learning_rate = _linear_schedule(recipe.learning_rate, final_learning_rate, progress)
    entropy_weight = _linear_schedule(recipe.entropy, recipe.final_entropy, progress)

    with seeded_torch(derive(key, _TORCH_KEY), model.device):
        # 1. Rollout. A hand pays each seat once, at its end.
        decisions, hands = collect_rollout(learner, agents, group.share_of(recipe.tables), key)
        rewards = hand_rewards(hands, recipe.reward, recipe.episode)

        # 2. Returns and advantages, (T,) each.
        returns = lambda_returns(decisions, rewards, recipe.gae_lambda)
        advantages = returns - decisions.values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # 3. Minibatches. Every worker must take the same number of steps.
        kept, weights = importance_sample(advantages, decisions.log_probs, recipe.focus, rng)
        num_hands, num_decisions, num_kept = group.sum_of(len(hands), len(returns), len(kept))
        num_minibatches = max(1, round(num_kept / recipe.minibatch))

        def batch_of(rows: Indices) -> Batch:
            def take(column: Floats | Indices) -> Tensor:
                return torch.from_numpy(column[rows]).to(model.device)

            return Batch(
                slot=take(decisions.slots),
                old_log_prob=take(decisions.log_probs),
                old_value=take(decisions.values),
                advantage=take(advantages),
                returns=take(returns),
                weight=take(weights),
                recipe=recipe,
                entropy_weight=entropy_weight,
                progress=progress,
                _tables_and_rows=(decisions.tables, rows),
                _average=learner.average,
            )

        metrics = _Means()
        gradient_sizes = torch.zeros_like(learner.gradient)
        orders = (rng.permutation(kept) for _ in range(recipe.epochs))
        with model.learning():
            for minibatch in chain.from_iterable(
                np.array_split(x, num_minibatches) for x in orders
            ):
                # 4. Loss, as a mean over the minibatch and the workers.
                learner.gradient.zero_()
                if (error := _belief_error(learner, decisions, len(minibatch), rng)) is not None:
                    (error * (BELIEF_WEIGHT / group.size)).backward()
                    metrics.add({"guess_error": error}, 1)
                for rows in _split(minibatch, model.device):
                    # The actor sees only its seat's view. The critic sees all four hands.
                    logits, values = model(decisions.tables, rows)
                    batch, share = batch_of(rows), len(rows) / len(minibatch) / group.size
                    if loss is None:
                        (ppo_loss(batch, logits, values) * share).backward()
                    else:
                        result = call_users_loss(loss, batch, logits, values)
                        with users_code("The backward pass of the loss"):
                            (result * share).backward()
                    metrics.add(batch.metrics, len(rows))

                # 5. Step.
                optimizer_step(learner, group, learning_rate)
                gradient_sizes += learner.gradient.abs()

    # After the steps: re-initialise dead ReLU units, and move the average that gets saved.
    _require_finite(gradient_sizes)
    is_reviving = progress < recipe.revive_for and num_kept >= LEAST_DECISIONS
    revived = revive_dead_units(model, gradient_sizes, rng) if is_reviving else 0
    _copy_leaders_weights(learner, group)
    learner.finish_update(int(num_hands), int(num_decisions))
    return {
        "guess_error": 0.0,
        **metrics.result(),
        "explained_variance": _explained_variance(decisions, rewards),
        "learning_rate": learning_rate,
        "revived_units": revived,
        "sweep_rate": sweep_rate(hands),
    }


def _linear_schedule(first: float, last: float, progress: float) -> float:
    return first + (last - first) * progress


# 2. Returns


@kernel
def lambda_returns(decisions: Decisions, rewards: Floats, gae_lambda: float) -> Floats:
    """(T,) TD(λ) returns with no discount, from (hands, 4) rewards. Less the values, they are GAE.

    A seat's last decision in a hand returns the hand's reward. An earlier one returns
    `λ × next return + (1 − λ) × next value`, where "next" is the same seat's next decision.
    """
    ahead = rewards.copy()
    returns = np.empty(len(decisions.values), np.float32)
    for t in range(len(returns) - 1, -1, -1):
        hand, seat = decisions.hands[t], decisions.tables[t].turn
        returns[t] = ahead[hand, seat]
        ahead[hand, seat] = gae_lambda * returns[t] + (1 - gae_lambda) * decisions.values[t]
    return returns


# 3. Minibatches


def importance_sample(
    advantages: Floats, log_probs: Floats, share: float, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """At most about `share` of the decisions, and (T,) weights that keep their mean unbiased.

    Learning from a decision costs three times what playing it does, and its policy gradient is
    about `|advantage| × (1 − p)`, where `p` is its card's probability. So it is kept with a chance
    in proportion to that, and weighted by the inverse. Both factors have a floor, since the critic
    and the entropy bonus learn from the other decisions too.
    """
    size = len(advantages)
    if share == 1:
        return np.arange(size), np.ones(size, np.float32)
    priorities = (np.abs(advantages) + 0.3) * (1 - np.exp(log_probs) + 0.25)
    chances = np.minimum(1, share * priorities / priorities.mean())
    # Negated so that a NaN is kept: it must reach the loss, and stop the run.
    kept = np.flatnonzero(~(rng.random(size) >= chances))
    return kept, (chances.mean() / chances).astype(np.float32)


def _split(minibatch: Indices, device: torch.device) -> list[Indices]:
    count = max(1, round(len(minibatch) / CPU_BATCH)) if device.type == "cpu" else 1
    return [rows for rows in np.array_split(minibatch, count) if len(rows)]


@dataclass
class Batch:
    """B decisions, as a loss sees them. A property is worked out only if the loss reads it."""

    slot: Tensor  # (B,) of the chosen card
    old_log_prob: Tensor  # (B,) of the chosen card, when it was played
    old_value: Tensor  # (B,) the critic's value then
    advantage: Tensor  # (B,) normalised over the update
    returns: Tensor  # (B,) the critic's target
    weight: Tensor  # (B,) from `importance_sample`; `mean` applies it
    recipe: Recipe
    entropy_weight: float  # The recipe's, at this point of its schedule.
    progress: float  # From 0 to 1 over the run, for schedules.
    _tables_and_rows: tuple[Tables, Indices]
    _average: PolicyValueFunction
    metrics: dict[str, Tensor | float] = field(default_factory=dict)

    def mean(self, terms: Tensor) -> Tensor:
        """The importance-weighted mean of (B,) terms."""
        return (terms * self.weight).mean()

    def log(self, **metrics: Tensor | float) -> None:
        """Each scalar's mean over the update becomes a field of metrics.jsonl."""
        self.metrics.update(metrics)

    @cached_property
    def observation(self) -> Tensor:
        """(B, 532) float32: what the seat saw."""
        observations = observations_of(info_states_of(*self._tables_and_rows))
        return torch.from_numpy(observations).to(self.slot.device)

    @cached_property
    def action_mask(self) -> Tensor:
        """(B, 52) bool: the legal cards."""
        tables, rows = self._tables_and_rows
        bits = tables["legal"][rows, None] >> np.arange(NUM_CARDS)
        return torch.from_numpy(bits & 1 == 1).to(self.slot.device)

    @cached_property
    def action(self) -> Tensor:
        """(B,) int64: the chosen card's id."""
        return self._cards.gather(1, self.slot[:, None]).squeeze(1)

    @cached_property
    def holders(self) -> Tensor:
        """(B, 52) int64: the place that holds each card, leftwards from the mover; -1 if played."""
        tables = self._tables_and_rows[0].take(self._tables_and_rows[1])
        # A card that is set aside is its giver's until all have passed.
        hands = tables["hands"] | tables["passed"] * (tables["phase"] == PASSING)[:, None]
        places = (np.arange(NUM_SEATS) - tables["turn"][:, None]) % NUM_SEATS
        is_held = hands[:, :, None] >> np.arange(NUM_CARDS) & 1
        holders = (is_held * (places[:, :, None] + 1)).sum(1) - 1
        return torch.from_numpy(holders).to(self.slot.device)

    @cached_property
    def average_logits(self) -> Tensor:
        """(B, 52), with no gradient: those of the weights' moving average, a reference policy."""
        with torch.no_grad():
            return self.by_card(self._average(*self._tables_and_rows)[0])

    def by_card(self, logits: Tensor) -> Tensor:
        """(B, 13) logits as (B, 52). An illegal card gets -1e9, so its probability is zero."""
        masked = logits.new_full((len(logits), NUM_CARDS), MASKED_LOGIT)
        return masked.scatter(1, self._cards, logits)

    def by_slot(self, logits: Tensor) -> Tensor:
        """(B, 52) logits as (B, 13). Those that are (B, 13) already stay as they are."""
        return logits if logits.shape[1] == HAND_SIZE else logits.gather(1, self._cards)

    @cached_property
    def _cards(self) -> Tensor:
        """(B, 13): the card in each slot. The spare slots, which are masked, get illegal ones."""
        return (~self.action_mask).byte().argsort(dim=1, stable=True)[:, :HAND_SIZE]


# 4. Loss


def ppo_loss(batch: Batch, logits: Tensor, values: Tensor) -> Tensor:
    """The default loss. `logits` are masked, and are (B, 52) or (B, 13); `values` are (B,).

    To add a term, pass its (B,) values through `batch.mean`, and give its weight a field in
    `Recipe`. For a KL penalty, `approximate_kl` is the divergence from the rollout's policy, so it
    is 0 at an update's first step. `batch.by_slot(batch.average_logits)` is the policy of the
    weights' moving average, which trails by `average_over` of the updates so far. At the default
    of 0.02 that is the rollout's policy too for the first 50 updates, so raise it.
    """
    recipe, logits = batch.recipe, batch.by_slot(logits)
    log_probs, probs = logits.log_softmax(1), logits.softmax(1)
    log_ratio = log_probs.gather(1, batch.slot[:, None]).squeeze(1) - batch.old_log_prob
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - recipe.clip, 1 + recipe.clip)

    policy_loss = batch.mean(-torch.minimum(ratio * batch.advantage, clipped * batch.advantage))
    value_loss = batch.mean((values - batch.returns).square())
    entropy = batch.mean(-(probs * log_probs).sum(1))
    approximate_kl = batch.mean(ratio - 1 - log_ratio)

    batch.log(
        policy_loss=policy_loss,
        value_loss=value_loss,
        entropy=entropy,
        approximate_kl=approximate_kl,
        clip_fraction=batch.mean((ratio - 1).abs() > recipe.clip),
    )
    return policy_loss + recipe.value_weight * value_loss - batch.entropy_weight * entropy


def call_users_loss(loss: Loss, batch: Batch, logits: Tensor, values: Tensor) -> Tensor:
    with users_code("The loss"):
        result = loss(batch, batch.by_card(logits), values)
    if not isinstance(result, Tensor):
        raise BadInput(f"The loss must be a scalar tensor, not {quote(result)}.")
    if result.ndim:
        raise BadInput(f"The loss must be a scalar, not of shape {tuple(result.shape)}.")
    if not result.isfinite():
        raise BadInput(f"The loss is {result.item()}, which is not finite.")
    if not result.requires_grad:
        raise BadInput("The loss depends on neither the logits nor the values.")
    with users_code("Logging what the loss gave to batch.log"):
        batch.log(**{name: torch.as_tensor(x).item() for name, x in batch.metrics.items()})
    return result


def _belief_error(
    learner: Learner, decisions: Decisions, minibatch_size: int, rng: np.random.Generator
) -> Tensor | None:
    """The supervised loss of a `v2` network's belief network, which predicts the hidden hands."""
    if (belief_net := learner.model.belief_net) is None:
        return None
    if not len(in_play := np.flatnonzero(decisions.tables["phase"] != PASSING)):
        return None
    every = 1 if learner.counts.updates < learner.recipe.critic_head_start else BELIEF_EVERY
    rows = rng.choice(in_play, minibatch_size // every + 1)
    return belief_loss(belief_net, decisions.tables, rows)


# 5. Step


def optimizer_step(learner: Learner, group: ProcessGroup, learning_rate: float) -> None:
    """`learner.gradient` is one flat tensor, of which every weight's `grad` is a view."""
    norm = group.all_reduce(learner.gradient).norm()
    if not norm.is_cuda:  # Reading a GPU's number waits for it, so there it is once an update.
        _require_finite(norm)
    learner.gradient.mul_((MAX_GRADIENT_NORM / norm).clamp(max=1))

    learner.counts.steps += 1
    learning_rate *= min(1, learner.counts.steps / WARM_UP_STEPS)
    # Critic warm-up: hold the actor's learning rate at 0, then ramp it up over as many updates, so
    # that a fresh critic cannot wreck a trained policy.
    recipe, head_start = learner.recipe, learner.recipe.critic_head_start
    ramp = min(max(learner.counts.updates / head_start - 1, 0), 1) if head_start else 1
    critics_rate = recipe.critic_learning_rate or recipe.learning_rate
    factors = {"actor": ramp, "beliefs": 1, "critic": critics_rate / recipe.learning_rate}
    for parameters in learner.optimizer.param_groups:
        parameters["lr"] = learning_rate * factors[parameters["part"]]
    learner.optimizer.step()


def _require_finite(gradient: Tensor) -> None:
    if not gradient.isfinite().all():
        raise BadInput(
            "The loss or its gradient is no longer finite; a lower learning_rate may cure it."
        )


def _copy_leaders_weights(learner: Learner, group: ProcessGroup) -> None:
    """Workers drift apart: processors round differently, and each has its own batch statistics."""
    if group.size == 1:
        return
    for weight, part in parts_of(learner.model, group.broadcast(learner.weights)):
        weight.detach().copy_(part)
    for buffer in stored_buffers(learner.model):
        buffer.copy_(group.broadcast(buffer.contiguous()))


# Metrics, which cover this worker's decisions


class _Means:
    """Weighted means by name. They stay tensors until the end, so that no GPU is waited for."""

    def __init__(self) -> None:
        self._sums: dict[str, Tensor | float] = {}
        self._counts: Counter[str] = Counter()

    @torch.no_grad()
    def add(self, metrics: Mapping[str, Tensor | float], count: int) -> None:
        for name, value in metrics.items():
            self._sums[name] = self._sums.get(name, 0.0) + value * count
            self._counts[name] += count

    def result(self) -> dict[str, float]:
        return {name: float(total) / self._counts[name] for name, total in self._sums.items()}


def _explained_variance(decisions: Decisions, rewards: Floats) -> float:
    """The share of the variance in the hands' rewards that the critic's values predicted."""
    outcomes = lambda_returns(decisions, rewards, 1.0)
    return float(1 - np.var(outcomes - decisions.values) / (np.var(outcomes) + 1e-8))
