"""Plays a batch of episodes and keeps the learner's decisions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.policy.card_choice import cards_at, choose_slots
from kafa.envs.engine.randomness import Key, Keys, derive, derive_range
from kafa.envs.engine.table import Indices, Tables
from kafa.envs.protocols import Agent
from kafa.envs.running.agent_moves import AgentFailure, ask_agent
from kafa.envs.running.play_out import Seating, apply_cards, close_hands, play_out, start_next_hands
from kafa.train.ppo.actor_critic import ActorCritic, Judge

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
    seating: Seating,
    tables: Tables,
    key: Key,
) -> Rollout:
    """Play one whole episode at each of the newly dealt tables."""
    decisions: list[Decisions] = []
    finished: list[Tables] = []
    judge = model.for_play()
    while len(tables):
        first_hand = sum(map(len, finished))
        hand_key = derive(key, 1 + len(finished))
        decisions += _play_hand(judge, opponents, seating, tables, hand_key, first_hand)
        finished.append(tables.copy())
        going_on = ~close_hands(tables)
        tables, seating = tables[going_on], seating[going_on]
        start_next_hands(tables)
    merged = Decisions(*map(_concatenate, zip(*decisions, strict=True)))
    return Rollout(merged, _concatenate(finished))


def _concatenate(parts: Sequence[Tables]) -> Tables:
    # numpy copies records field by field, which is ten times slower than copying their bytes.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _play_hand(
    judge: Judge,
    opponents: Mapping[str, Agent],
    seating: Seating,
    tables: Tables,
    key: Key,
    first_hand: int,
) -> list[Decisions]:
    decisions: list[Decisions] = []
    names = list(opponents)
    # Opponents catch up first, so that the network gets few, large batches.
    players = [*range(1, len(names) + 1), LEARNER]
    for player, rows, round in play_out(tables, seating, players, only_choices=True):
        draws = derive_range(derive(key, round), 0, len(tables))[rows]
        if player == LEARNER:
            decisions.append(chosen := _decide(judge, tables, rows, draws, first_hand))
            apply_cards(tables, rows, cards_at(chosen.tables, chosen.slots))
            continue
        name = names[player - 1]
        try:
            apply_cards(tables, rows, ask_agent(opponents[name], tables, rows, draws))
        except AgentFailure as failure:
            raise AgentFailure(f"The opponent {name!r} failed. {failure}") from failure
    return decisions


@torch.inference_mode()
def _decide(judge: Judge, tables: Tables, rows: Indices, draws: Keys, first_hand: int) -> Decisions:
    logits, values = judge(tables, rows)
    log_probabilities = logits.log_softmax(1).cpu().numpy()
    before = tables.take(rows)
    slots = choose_slots(before, log_probabilities, 1.0, draws)
    chosen = log_probabilities[np.arange(len(rows)), slots]
    return Decisions(before, rows + first_hand, slots, chosen, values.cpu().numpy())
