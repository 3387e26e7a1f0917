"""Collects an update's rollout: deals the tables, seats the opponents, and plays the episodes.

Every table plays one whole episode, so no return is ever cut short. Only real choices are kept:
forced moves, and moves after the last point is taken, never reach the network.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from kafa.agents.logits import cards_at, choose_slots
from kafa.agents.nets.policy_file import Network, Policy
from kafa.agents.policy import PolicyAgent
from kafa.agents.search.win_chances import draw_totals
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Keys, derive, derive_range
from kafa.envs.engine.table import Indices, Tables, new_tables
from kafa.envs.protocols import Agent, AgentFailure
from kafa.envs.rollout import (
    Seating,
    apply_cards,
    ask_agent,
    close_hands,
    play_out,
    start_next_hands,
)
from kafa.envs.rules import Rules
from kafa.train.critic import ActorCritic, PolicyValueFunction
from kafa.train.learner import Learner
from kafa.train.recipe import PAST, Recipe
from kafa.train.rewards import Floats

LEARNER = 0
"""In a seating, the learner. Opponent number `k` is `k + 1`."""

_SEATING_KEY, _PLAY_KEY = 0, 1  # Counters under an update's RNG key.
_DEALS_KEY, _RULES_AND_TOTALS_KEY = 0, -1  # Under the play key, where hand `n` has `1 + n`.


class Decisions(NamedTuple):
    """T decisions of the learner, in the order in which they were made."""

    tables: Tables  # (T,) just before the move: a seventh of the size of its features
    hands: Indices  # (T,) which of the finished hands it belongs to
    slots: Indices  # (T,) the chosen card's index among the legal ones
    log_probs: Floats  # (T,) of the chosen card
    values: Floats  # (T,)


class Rollout(NamedTuple):
    decisions: Decisions
    finished_hands: Tables
    """Every hand as it ended, with the totals from before it."""


def collect_rollout(
    learner: Learner, agents: Mapping[str, Agent], num_tables: int, key: Key
) -> Rollout:
    """One episode at each table, with moves sampled from the learner's newest policy."""
    tables = new_episodes(learner.recipe, num_tables, derive(key, _PLAY_KEY))
    opponents, seating = draw_seating(learner, agents, num_tables, derive(key, _SEATING_KEY))
    return play_episodes(learner.model, opponents, seating, tables, derive(key, _PLAY_KEY))


# Dealing


def new_episodes(recipe: Recipe, size: int, key: Key) -> Tables:
    """Dealt tables, each with its rule set and its totals."""
    rng = np.random.default_rng(derive(key, _RULES_AND_TOTALS_KEY))
    rule_sets = [*map(Rules.load, recipe.other_rules), recipe.rules]
    bounds = np.cumsum(list(recipe.other_rules.values()))
    kinds = np.searchsorted(bounds, rng.random(size), side="right")
    tables = new_tables(recipe.rules, size, is_match=recipe.episode == "match")
    totals = tables["totals"].copy()
    for kind, rules in enumerate(rule_sets):
        rows = np.flatnonzero(kinds == kind)
        tables["rules"][rows] = new_tables(rules)["rules"]
        if recipe.episode == "match-hand":
            totals[rows] = draw_totals(len(rows), rules, rng)
    _deal(tables, derive(key, _DEALS_KEY))
    tables["totals"] = totals
    return tables


@kernel
def _deal(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        start_episode(tables[row], derive(key, row))


# The opponent pool


def agent_of(network: Network, recipe: Recipe, temperature: float = 0.0) -> PolicyAgent:
    return PolicyAgent(Policy(network, recipe.rules), temperature=temperature)


def draw_seating(
    learner: Learner, agents: Mapping[str, Agent], num_tables: int, key: Key
) -> tuple[dict[str, Agent], Indices]:
    """This update's opponents, and (N, 4) who sits where.

    A table holds the learner and copies of one opponent. One past snapshot serves the whole
    update, so that its moves form large batches too.
    """
    recipe, rng = learner.recipe, np.random.default_rng(key)
    snapshots = learner.snapshots or [learner.average.actor]
    past = snapshots[rng.integers(len(snapshots))]
    opponents = {
        name: agent_of(past, recipe, temperature=1.0) if name == PAST else agents[name]
        for name in recipe.opponents
    }

    shares = np.array([recipe.self_play_share, *recipe.opponents.values()])
    players = rng.choice(len(shares), num_tables, p=shares / shares.sum())
    seats_taken = rng.choice(recipe.opponent_seats, num_tables)
    seat_order = rng.permuted(np.tile(np.arange(NUM_SEATS), (num_tables, 1)), axis=1)
    seating = np.where(seat_order < seats_taken[:, None], players[:, None], LEARNER)
    return opponents, seating.astype(np.int64)


# Playing


def play_episodes(
    model: ActorCritic, opponents: Mapping[str, Agent], seating: Seating, tables: Tables, key: Key
) -> Rollout:
    """Play one whole episode at each of the newly dealt tables."""
    decisions: list[Decisions] = []
    finished: list[Tables] = []
    policy_value = model.for_play()
    while len(tables):
        first_hand, hand_key = sum(map(len, finished)), derive(key, 1 + len(finished))
        decisions += _play_hand(policy_value, opponents, seating, tables, hand_key, first_hand)
        finished.append(tables.copy())
        going_on = ~close_hands(tables)
        tables, seating = tables[going_on], seating[going_on]
        start_next_hands(tables)
    merged = Decisions(*map(_concatenate, zip(*decisions, strict=True)))
    return Rollout(merged, _concatenate(finished))


def _play_hand(
    policy_value: PolicyValueFunction,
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
        keys = derive_range(derive(key, round), 0, len(tables))[rows]
        if player == LEARNER:
            decisions.append(chosen := _sample(policy_value, tables, rows, keys, first_hand))
            apply_cards(tables, rows, cards_at(chosen.tables, chosen.slots))
            continue
        name = names[player - 1]
        try:
            apply_cards(tables, rows, ask_agent(opponents[name], tables, rows, keys))
        except AgentFailure as failure:
            raise AgentFailure(f"The opponent {name!r} failed. {failure}") from failure
    return decisions


@torch.inference_mode()
def _sample(
    policy_value: PolicyValueFunction, tables: Tables, rows: Indices, keys: Keys, first_hand: int
) -> Decisions:
    logits, values = policy_value(tables, rows)
    log_probs = logits.log_softmax(1).cpu().numpy()
    before = tables.take(rows)
    slots = choose_slots(before, log_probs, 1.0, keys)
    chosen = log_probs[np.arange(len(rows)), slots]
    return Decisions(before, rows + first_hand, slots, chosen, values.cpu().numpy())


def _concatenate(parts: Sequence[Tables]) -> Tables:
    # numpy copies records field by field, which is ten times slower than copying their bytes.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
