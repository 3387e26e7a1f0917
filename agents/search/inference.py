"""Policy inference: a deal is likelier if some known player would have played it as the rivals did.

The hidden-card model reads each rival's suits one by one, and is quick. Here each of its deals is
replayed, and each of a few policies is asked how likely the rivals' latest choices were. That sees
what only a whole hand shows, such as a safer lead that was not made.

The rivals may play like none of them. So a deal only ever gains weight, by explaining their
choices well. Where no deal does, the hidden-card model's distribution stands as it is.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.logits import Network, logits_of
from kafa.agents.search.hidden_model import Beliefs, sample_tables
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import count, only
from kafa.envs.engine.hand import apply_card, has_real_choice, start_hand
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Key, derive, uniform
from kafa.envs.engine.table import HOLD, Indices, Tables, hand_after_pass, to_info_state

PROPOSALS = 4
"""The hidden-card model's deals for each one that resampling keeps."""
TEMPERATURES = 0.6, 1.0
"""The judges'. A policy plays its best card more often than its probabilities say."""
_LATEST_PLAYS = 20  # Earlier ones say little of the cards that are left.
_BATCH = 256  # Tables replayed at once.
_CHOICES_AT_ONCE = 2  # Of each proposal that might yet be kept.
_RESAMPLING_COUNTER = -200  # Under a sampled table's key.

# The terms of `infer`. They were fitted to pick out the true deal at tables of `pretrained`,
# `pretrained-v1`, `heuristic`, `duck` and a briefly trained policy.
_LEAST_CHANCE, _USUAL_CHANCE = 0.01, 0.4
_POWER, _PRIOR_ODDS = 0.7, 10.0
_MOST_LOG_RATIO = math.log((1 + _LEAST_CHANCE) / _USUAL_CHANCE)

Floats: TypeAlias = NDArray[np.float64]


class Judges(NamedTuple):
    """The policies that judge the rivals' choices. A deal's style is the one that fits it best."""

    networks: tuple[Network, Network]
    temperatures: tuple[float, float]
    proposals: int


class _Choices(NamedTuple):
    """The rivals' latest choices at N tables, and what has been made of them so far."""

    seen: Tables  # The information state of each choice, table after table.
    slots: Indices  # The card that was chosen.
    judged: Indices  # (N,): where a table's choices that are still to be judged start...
    ends: Indices  # ...and end.
    log_ratios: Floats  # (N, 2), by judge.


@large_kernel
def infer(judges: Judges, tables: Tables) -> tuple[Floats, Indices]:
    """Each table's weight and style. The seat to act is the one that looks on.

    A weight is `1 + 10 × Σ Π (p / 0.4) ** 0.7`, over the judges and the rivals' choices, where
    `p` is a choice's chance. The 1 stands for rivals of some other style.
    """
    weights, styles = np.empty(len(tables)), np.empty(len(tables), np.int64)
    for start in range(0, len(tables), _BATCH):
        choices = _replay(tables[start : start + _BATCH])
        _judge(judges, choices, choices.ends)
        for row, log_ratios in enumerate(choices.log_ratios):
            weights[start + row], styles[start + row] = _weight(log_ratios, 0), log_ratios.argmax()
    return weights, styles


@large_kernel
def likely_deals(
    judges: Judges, beliefs: Beliefs, key: Key, first_deal: int, deals: int
) -> tuple[Tables, Indices]:
    """Tables and their styles. Each is one of some proposals, picked by its weight in `infer`."""
    tables, styles = np.empty(deals, beliefs.root.dtype), np.empty(deals, np.int64)
    group, step = judges.proposals, max(_BATCH // judges.proposals, 1)
    for start in range(0, deals, step):
        size = min(step, deals - start)
        proposals = sample_tables(beliefs, key, (first_deal + start) * group, size * group)
        choices = _replay(proposals)
        for deal, row in enumerate(_resample(judges, proposals, choices)):
            tables[start + deal] = proposals[row]
            styles[start + deal] = choices.log_ratios[row].argmax()
    return tables, styles


@large_kernel
def _resample(judges: Judges, proposals: Tables, choices: _Choices) -> Indices:
    """The row in each group with the least `wait / weight`, which is the Gumbel-max trick.

    The one with the shortest wait is judged first. Another is judged only for as long as it could
    still win, which spares most of the networks' work and changes no result.
    """
    group = judges.proposals
    waits, kept = np.empty(len(proposals)), np.empty(len(proposals) // group, np.int64)
    for row in range(len(proposals)):
        waits[row] = -math.log1p(-uniform(derive(proposals[row].key, _RESAMPLING_COUNTER)))
        if row % group == 0 or waits[row] < waits[kept[row // group]]:
            kept[row // group] = row
    until, is_open = choices.judged.copy(), True
    for first in kept:
        until[first] = choices.ends[first]
    while is_open:
        _judge(judges, choices, until)
        is_open = False
        for row in range(len(proposals)):
            best, left = kept[row // group], choices.ends[row] - choices.judged[row]
            soonest = waits[row] / _weight(choices.log_ratios[row], left)
            if soonest >= waits[best] / _weight(choices.log_ratios[best], 0):
                continue
            if left:
                until[row], is_open = until[row] + min(left, _CHOICES_AT_ONCE), True
            else:
                kept[row // group] = row
    return kept


@kernel
def _weight(log_ratios: Floats, left: int) -> float:
    """With choices `left` to judge, the most that it can become."""
    first, second = log_ratios[0] + left * _MOST_LOG_RATIO, log_ratios[1] + left * _MOST_LOG_RATIO
    return 1 + _PRIOR_ODDS * (math.exp(_POWER * first) + math.exp(_POWER * second))


@large_kernel
def _judge(judges: Judges, choices: _Choices, until: Indices) -> None:
    """Each table's choices up to there."""
    size = 0
    for row in range(len(until)):
        size += until[row] - choices.judged[row]
    seen: Any = np.empty(size, choices.seen.dtype)
    rows, slots, found = np.empty(size, np.int64), np.empty(size, np.int64), 0
    for row in range(len(until)):
        for choice in range(choices.judged[row], until[row]):
            seen[found], slots[found], rows[found] = (
                choices.seen[choice],
                choices.slots[choice],
                row,
            )
            found += 1
        choices.judged[row] = until[row]
    for judge, temperature in enumerate(judges.temperatures):
        logits = logits_of(judges.networks[judge], seen)
        for place in range(size):
            chosen, total = logits[place, slots[place]], 0.0
            for slot in range(count(seen[place].legal)):
                total += math.exp((logits[place, slot] - chosen) / temperature)
            ratio = (1 / total + _LEAST_CHANCE) / _USUAL_CHANCE
            choices.log_ratios[rows[place], judge] += math.log(ratio)


@large_kernel
def _replay(tables: Tables) -> _Choices:
    seen = np.empty(len(tables) * _LATEST_PLAYS + 1, tables.dtype)  # The last is scratch space.
    slots, found = np.empty(len(seen), np.int64), 0
    starts, ends = np.empty(len(tables), np.int64), np.empty(len(tables), np.int64)
    for row in range(len(tables)):
        seen[-1] = table = tables[row]
        replay, starts[row] = seen[-1], found
        for seat in range(NUM_SEATS):
            replay.hands[seat] = hand_after_pass(table, seat)
        start_hand(replay, HOLD)
        replay.direction = table.direction
        for seat in range(NUM_SEATS):
            replay.passed[seat] = table.passed[seat]
        for number in range(table.num_played):
            card, is_recent = table.plays[number], table.num_played - number <= _LATEST_PLAYS
            if is_recent and replay.turn != table.turn and has_real_choice(replay):
                seen[found], slots[found] = replay, count(replay.legal & only(card) - 1)
                to_info_state(seen[found], replay.turn)
                found += 1
            apply_card(replay, card)
        ends[row] = found
    return _Choices(seen, slots, starts, ends, np.zeros((len(tables), 2)))
