"""Plays a batch of episodes and keeps the learner's decisions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.policy.card_choice import cards_at, choose_slots
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.cardsets import JACK, PENALTY_CARDS, count, lowest
from kafa.envs.engine.episodes import close_hand, start_episode, start_next_hand
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Key, Keys, derive, derive_range
from kafa.envs.engine.table import HAND_OVER, Cards, Indices, Table, Tables
from kafa.envs.protocols import Agent
from kafa.envs.running.agent_moves import AgentFailure, ask_agent
from kafa.train.ppo.actor_critic import ActorCritic

LEARNER = 0
"""In a seating, the learner. Opponent number `k` is `k + 1`."""

Floats = NDArray[np.float32]


class Decisions(NamedTuple):
    """T decisions of the learner, in the order in which they were made."""

    tables: Tables  # (T,) just before the move: 352 bytes, where its facts would take 3,000
    hands: Indices  # (T,) which of the finished hands it belongs to
    slots: Indices  # (T,) the chosen card's place among the legal ones
    log_probabilities: Floats  # (T,)
    values: Floats  # (T,)


class Rollout(NamedTuple):
    decisions: Decisions
    finished_hands: Tables
    """Every hand as it ended, with the totals from before it."""


def play_episodes(
    model: ActorCritic,
    opponents: Mapping[str, Agent],
    seating: Indices,
    tables: Tables,
    key: Key,
) -> Rollout:
    """Play one whole episode at each table. `seating` (N, 4) says who sits where."""
    _start_episodes(tables, derive(key, 0))
    decisions: list[Decisions] = []
    finished: list[Tables] = []
    while len(tables):
        first_hand = sum(map(len, finished))
        hand_key = derive(key, 1 + len(finished))
        decisions += _play_hand(model, opponents, seating, tables, hand_key, first_hand)
        finished.append(tables.copy())
        going_on = _start_next_hands(tables)
        tables, seating = tables[going_on], seating[going_on]
    merged = Decisions(*map(_concatenate, zip(*decisions, strict=True)))
    return Rollout(merged, _concatenate(finished))


def _concatenate(parts: Sequence[Tables]) -> Tables:
    # numpy copies records field by field, which is ten times slower than copying their bytes.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _play_hand(
    model: ActorCritic,
    opponents: Mapping[str, Agent],
    seating: Indices,
    tables: Tables,
    key: Key,
    first_hand: int,
) -> list[Decisions]:
    decisions: list[Decisions] = []
    step = 0
    while True:
        waiting_for = _skip_to_choices(tables, seating)
        if (waiting_for < 0).all():
            return decisions
        draws = derive_range(derive(key, step), 0, len(tables))
        step += 1
        # Opponents catch up first, so that the network gets few, large batches.
        behind = waiting_for > LEARNER
        if behind.any():
            for player in np.unique(waiting_for[behind]):
                rows = np.flatnonzero(waiting_for == player)
                _apply(tables, rows, _ask(opponents, player, tables, rows, draws[rows]))
            waiting_for = _skip_to_choices(tables, seating)
        rows = np.flatnonzero(waiting_for == LEARNER)
        if len(rows):
            chosen = _decide(model, tables, rows, draws[rows], first_hand)
            _apply(tables, rows, cards_at(chosen.tables, chosen.slots))
            decisions.append(chosen)


def _ask(
    opponents: Mapping[str, Agent], player: int, tables: Tables, rows: Indices, draws: Keys
) -> Cards:
    name = list(opponents)[player - 1]
    try:
        return ask_agent(opponents[name], tables, rows, draws)
    except AgentFailure as failure:
        raise AgentFailure(f"The opponent {name!r} failed. {failure}") from failure


@torch.inference_mode()
def _decide(
    model: ActorCritic, tables: Tables, rows: Indices, draws: Keys, first_hand: int
) -> Decisions:
    logits, values = model(tables, rows)
    log_probabilities = logits.log_softmax(1).cpu().numpy()
    before = tables.take(rows)
    slots = choose_slots(before, log_probabilities, 1.0, draws)
    chosen = log_probabilities[np.arange(len(rows)), slots]
    return Decisions(before, rows + first_hand, slots, chosen, values.cpu().numpy())


@kernel
def _start_episodes(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        start_episode(tables[row], derive(key, row))


@kernel
def _start_next_hands(tables: Tables) -> NDArray[np.bool_]:
    going_on = np.zeros(len(tables), np.bool_)
    for row in range(len(tables)):
        if not close_hand(tables[row]):
            start_next_hand(tables[row])
            going_on[row] = True
    return going_on


@kernel
def _apply(tables: Tables, rows: Indices, cards: Cards) -> None:
    for place, row in enumerate(rows):
        apply_card(tables[row], cards[place])


@kernel
def _skip_to_choices(tables: Tables, seating: Indices) -> Indices:
    """Play the moves that cannot matter. Gives who must choose at each table, or -1."""
    waiting_for = np.full(len(tables), -1)
    for row in range(len(tables)):
        table = tables[row]
        while table.phase != HAND_OVER and (count(table.legal) == 1 or _is_decided(table)):
            apply_card(table, lowest(table.legal))
        if table.phase != HAND_OVER:
            waiting_for[row] = seating[row, table.turn]
    return waiting_for


@kernel
def _is_decided(table: Table) -> bool:
    """Whether no later move can change the hand's scores."""
    at_stake = PENALTY_CARDS | (JACK if table.rules.jack_points else 0)
    for seat in range(NUM_SEATS):
        at_stake &= ~table.taken[seat]
        if table.rules.no_tricks_points and not table.taken[seat]:
            return False
    return not at_stake
