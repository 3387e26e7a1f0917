"""Knowing a network, a loss or an agent by what it does on fixed trial positions.

Its name and its text have no say. So an edit to a helper module or to a closure's variable counts,
and a comment, a rerun notebook cell or a move to another file does not. Runs store these effects,
so the trials must never change.
"""

import hashlib
import pickle
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.random import RandomState  # Unlike numpy's newer generators, it never changes.
from numpy.typing import NDArray
from torch import Tensor

from kafa.agents.logits import MASKED_LOGIT, legal_by_slot, rows_with_a_choice, trial_tables
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import pickle_for_workers
from kafa.agents.policy import PolicyAgent
from kafa.configs.errors import BadInput
from kafa.envs.cards import HAND_SIZE, NO_CARD
from kafa.envs.engine.rng import derive_range
from kafa.envs.engine.table import Tables, info_states_of
from kafa.envs.protocols import Agent
from kafa.envs.rollout import ask_agent
from kafa.envs.rules import Rules
from kafa.train.critic import ActorCritic, seeded_torch
from kafa.train.ppo import Batch, Loss, call_users_loss
from kafa.train.recipe import Recipe
from kafa.train.weights import stored_buffers

Effect: TypeAlias = list[list[float]]
"""A number for each position, from each of two tries, since code may draw random numbers.
Equal tries are kept once. There are none if the code failed."""

_POSITIONS = 512
_POSITIONS_FOR_A_SEARCH = 24
_STANDARD_ERRORS = 4.5
_SLOT_WEIGHTS = np.cos(np.arange(HAND_SIZE))  # They make one number of a position's 13.


def effects_differ(ours: Effect, theirs: Effect, tolerance: float) -> bool:
    """Whether they differ by more than rounding, a share `tolerance`, and chance explain."""
    a, b = np.array(ours), np.array(theirs)
    if a.shape[1] != b.shape[1]:
        return True
    rounding = tolerance * (np.abs(a[0]) + np.sqrt(np.mean(a**2)))
    between = (np.abs(a[0] - b[-1]) + np.abs(a[-1] - b[0])) / 2
    within = (np.abs(a[0] - a[-1]) + np.abs(b[0] - b[-1])) / 2
    if (within <= rounding).all():
        return bool((between > 2 * rounding).any())
    # The energy distance, whose mean is zero only between equal distributions.
    excess = between - within - rounding
    return bool(excess.mean() > _STANDARD_ERRORS * excess.std() / np.sqrt(len(excess)))


def trial_positions(rule_sets: Iterable[Rules]) -> Tables:
    """Whole tables with a choice to make: under each rule set, in lone hands and in matches."""
    parts = [trial_tables(_POSITIONS, rules) for rules in rule_sets]
    for tables in parts:
        tables["totals"][: _POSITIONS // 2] = 0
    tables = np.concatenate(parts, dtype=parts[0].dtype)
    return tables.take(rows_with_a_choice(tables))


def agent_effects(agent: Agent, tables: Tables) -> list[Effect]:
    """Its cards. A policy also shows its probabilities, in which the least change is seen."""
    step = len(tables) // _POSITIONS_FOR_A_SEARCH if getattr(agent, "is_slow", False) else 1
    rows = np.arange(0, len(tables), step)
    keys = derive_range(0, 0, len(rows))
    tries = [ask_agent(agent, tables, rows, keys) for _ in range(2)]
    if not isinstance(agent, PolicyAgent):
        return [_effect(tries)]
    chances = agent.card_probabilities(info_states_of(tables, rows))
    # Rounding may break a tie either way, which leaves the chosen card's probability as it is.
    chosen = [chances[rows, cards] for cards in tries]
    return [_effect(chosen), _effect([chances @ np.cos(np.arange(chances.shape[1]))])]


@torch.no_grad()
def network_effects(config: NetworkConfig, tables: Tables) -> tuple[list[Effect], str]:
    """Its logits and values in play and in learning, with weights that no seed has a say in.

    Also gives a checksum of what a checkpoint would replace: its buffers and its weights' shapes.
    """
    model, checksum = ActorCritic(config), hashlib.sha256()
    for name, weight in sorted(model.named_parameters()):
        checksum.update(f"{name}{tuple(weight.shape)}".encode())
        if weight.is_floating_point():
            noise = RandomState(zlib.crc32(name.encode())).standard_normal(weight.shape)
            # A vector may be a gain or a variance, so it is positive.
            drawn = noise / weight[0].numel() ** 0.5 if weight.ndim > 1 else 0.1 + abs(noise) / 4
            weight.copy_(torch.as_tensor(drawn))
    for buffer in stored_buffers(model):
        checksum.update(buffer.flatten().view(torch.uint8).numpy().tobytes())
    is_legal = _is_legal(tables)

    def outputs() -> list[NDArray[Any]]:
        logits, values = (part.numpy() for part in model(tables, np.arange(len(tables))))
        centred = logits - logits.mean(1, where=is_legal, keepdims=True)
        return [np.where(is_legal, centred, 0) @ _SLOT_WEIGHTS, values]

    in_play = _twice(outputs, model.device)
    with model.learning():
        return in_play + _twice(outputs, model.device), checksum.hexdigest()


def loss_effects(loss: Loss, recipe: Recipe, tables: Tables, device: torch.device) -> list[Effect]:
    """Its gradients for the logits and the values of a made-up batch, at three points of a run."""
    with suppress(Exception):  # Where it can be copied, any state that it keeps is left alone.
        loss = pickle.loads(pickle_for_workers(loss, loss))
    is_legal, size, rng = _is_legal(tables), len(tables), RandomState(0)

    def tensor(array: NDArray[Any]) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    logits, average_logits = tensor(np.where(is_legal, rng.randn(2, size, HAND_SIZE), MASKED_LOGIT))
    slot = torch.tensor(rng.rand(size) * is_legal.sum(1), device=device).long()
    # Long tails, so that whatever the loss clips is clipped somewhere.
    values, old_value, advantage, returns, log_ratio = tensor(rng.standard_t(3, (5, size)))
    old_log_prob = logits.log_softmax(1).gather(1, slot[:, None])[:, 0] - log_ratio.clamp(-6, 6) / 2
    weight = tensor(0.5 + rng.rand(size))

    @torch.enable_grad()
    def gradients(progress: float) -> list[NDArray[Any]]:
        batch = Batch(
            slot=slot,
            old_log_prob=old_log_prob,
            old_value=old_value,
            advantage=advantage.clone(),  # A loss may well normalise it in place.
            returns=returns.clone(),
            weight=weight,
            recipe=recipe,
            entropy_weight=0.1,
            progress=progress,
            _tables_and_rows=(tables, np.arange(size)),
            _average=lambda *_: (average_logits, old_value),
        )
        inputs = logits.clone().requires_grad_(), values.clone().requires_grad_()
        result = call_users_loss(loss, batch, inputs[0], inputs[1].clone())
        of_logits, of_values = torch.autograd.grad(result, inputs, materialize_grads=True)
        return [(of_logits.cpu().numpy() * is_legal) @ _SLOT_WEIGHTS, of_values.cpu().numpy()]

    return [x for at in (0.0, 0.5, 0.99) for x in _twice(partial(gradients, at), device)]


def _is_legal(tables: Tables) -> NDArray[np.bool_]:
    """(B, 13): the slots that hold a card."""
    return np.asarray(legal_by_slot(info_states_of(tables, np.arange(len(tables)))) != NO_CARD)


def _twice(compute: Callable[[], list[NDArray[Any]]], device: torch.device) -> list[Effect]:
    """The effects on two outputs. Code that fails here may yet train, or be mended and resume."""
    tries = []
    for seed in range(2):
        try:
            with seeded_torch(seed, device), np.errstate(all="ignore"):
                tries.append(compute())
        except (BadInput, RuntimeError):
            return [[], []]
    return [_effect(output) for output in zip(*tries, strict=True)]


def _effect(tries: Sequence[NDArray[Any]]) -> Effect:
    if not np.isfinite(tries).all():
        return []
    rounded = (tuple(float(f"{number:.7g}") for number in each) for each in tries)
    return list(map(list, dict.fromkeys(rounded)))
