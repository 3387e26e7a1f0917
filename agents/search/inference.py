"""Policy inference: a deal is likelier if some known player would have played it as the rivals did.

The hidden-card model reads each rival's suits one by one, and is quick. Here each of its deals is
replayed, and each of a few policies is asked how likely the rivals' latest choices were. That sees
what only a whole hand shows, such as a safer lead that was not made.

The rivals may play like none of them. So a deal only ever gains weight, by explaining their
choices well. Where no deal does, the hidden-card model's distribution stands as it is.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.logits import Logits
from kafa.agents.policy import PolicyAgent
from kafa.agents.search.hidden_model import Beliefs
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import count, only
from kafa.envs.engine.hand import apply_card, has_real_choice, start_hand
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Keys, derive, uniform
from kafa.envs.engine.table import (
    HOLD,
    TABLE,
    Indices,
    InfoStates,
    Tables,
    hand_after_pass,
    to_info_state,
)

PROPOSALS = 4
"""The hidden-card model's deals for each one that resampling keeps."""
_LATEST_PLAYS = 20  # Earlier ones say little of the cards that are left.
_BATCH = 64  # Tables replayed at once. Their rivals' choices then stay in the processor's cache.
_RESAMPLING_COUNTER = -200  # Under a sampled table's key.

# The terms of `infer`. They were fitted to pick out the true deal at tables of `pretrained`,
# `pretrained-v1`, `heuristic`, `duck` and a briefly trained policy.
_LEAST_CHANCE, _USUAL_CHANCE = 0.01, 0.4
_POWER, _PRIOR_ODDS = 0.7, 10.0


class Inference(NamedTuple):
    """What the rivals' choices say of each of some tables."""

    weights: NDArray[np.float64]
    styles: Indices
    """The policy that explains them best, by its number. It is the first where none was made."""


def likely_deals(
    beliefs: Beliefs,
    policies: Sequence[PolicyAgent],
    keys: Keys,
    deals: int,
    first_deal: int = 0,
    proposals: int = PROPOSALS,
) -> tuple[Tables, Indices]:
    """As `beliefs.sample`, but each deal is one of `proposals`, picked in proportion to its weight.

    Gives the rivals' style in each too.
    """
    tables = beliefs.sample(keys, deals * proposals, first_deal * proposals)
    weights, styles = infer(policies, tables)
    kept = _resample(tables, weights, proposals)
    return tables.take(kept), styles[kept]


def infer(policies: Sequence[PolicyAgent], tables: Tables) -> Inference:
    """A weight is `1 + 10 × Σ Π (p / 0.4) ** 0.7`, over the policies and the rivals' choices.

    `p` is a choice's chance, at the policy's own temperature. The 1 stands for rivals of some
    other style. The seat to act is the one that looks on.
    """
    log_ratios = np.zeros((len(policies), len(tables)))
    seen = np.empty((_BATCH * _LATEST_PLAYS + 1) * TABLE.itemsize, np.uint8).view(TABLE)
    for start in range(0, len(tables), _BATCH):
        rows, slots = _replay(tables[start : start + _BATCH], seen)
        choices = InfoStates(seen[: len(rows)])
        for policy, sums in zip(policies, log_ratios, strict=True):
            logits = policy.logits(choices)
            _add_log_ratios(choices, logits, policy.temperature, slots, rows + start, sums)
    weights = 1 + _PRIOR_ODDS * np.exp(_POWER * log_ratios).sum(0)
    return Inference(weights, log_ratios.argmax(0))


@lean_kernel
def _add_log_ratios(
    choices: InfoStates,
    logits: Logits,
    temperature: float,
    slots: Indices,
    rows: Indices,
    sums: NDArray[np.float64],
) -> None:
    for place in range(len(choices)):
        chosen, total = logits[place, slots[place]], 0.0
        for slot in range(count(choices[place].legal)):
            total += math.exp((logits[place, slot] - chosen) / temperature)
        sums[rows[place]] += math.log((1 / total + _LEAST_CHANCE) / _USUAL_CHANCE)


@kernel
def _replay(tables: Tables, seen: Tables) -> tuple[Indices, Indices]:
    """Write what the rivals saw at their latest choices. Gives each one's table and card's slot.

    The last row of `seen` is scratch space.
    """
    rows, slots, found = np.empty(len(seen), np.int64), np.empty(len(seen), np.int64), 0
    for row in range(len(tables)):
        seen[-1] = table = tables[row]
        if not table.num_played:
            continue
        replay = seen[-1]
        for seat in range(NUM_SEATS):
            replay.hands[seat] = hand_after_pass(table, seat)
        start_hand(replay, HOLD)
        replay.direction = table.direction
        for seat in range(NUM_SEATS):
            replay.passed[seat] = table.passed[seat]
        for number in range(table.num_played):
            card, is_recent = table.plays[number], table.num_played - number <= _LATEST_PLAYS
            if is_recent and replay.turn != table.turn and has_real_choice(replay):
                seen[found] = replay
                to_info_state(seen[found], replay.turn)
                rows[found], slots[found] = row, count(replay.legal & only(card) - 1)
                found += 1
            apply_card(replay, card)
    return rows[:found], slots[:found]


@kernel
def _resample(proposals: Tables, weights: NDArray[np.float64], group: int) -> Indices:
    """One row from each `group` of them, by the Gumbel-max trick."""
    kept, earliest = np.zeros(len(proposals) // group, np.int64), 0.0
    for row in range(len(proposals)):
        wait = -math.log1p(-uniform(derive(proposals[row].key, _RESAMPLING_COUNTER)))
        if row % group == 0 or wait / weights[row] < earliest:
            kept[row // group], earliest = row, wait / weights[row]
    return kept
