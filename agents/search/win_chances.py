"""Each seat's chance of winning the match, from the totals between two hands.

A shipped policy plays a few thousand hands under the rules asked for. Strung together at random,
their scores make the futures along which a match is finished. All totals meet the same futures,
so the difference between two chances is much more exact than either.

Those hands are played for points. Players who play for the match aim at its leader and spare
whoever would end it, so a lead is worth less among them, and the shares are drawn together.
"""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.pretrained import quickest_path
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Stream, derive, pick, root_key
from kafa.envs.engine.scoring import MAX_HANDS_PER_MATCH, ends_match, win_share
from kafa.envs.engine.table import MOON_NONE, Indices, TableRules, Tables, new_tables
from kafa.envs.position import MAX_TOTAL
from kafa.envs.rollout import apply_cards, ask_agent, play_out
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

_HANDS = 2_048
_FUTURES = 8_192
_SINGLE_HANDS = 32
"""A future is looked at after each of so many hands, and then after ever longer stretches."""
_KEY = 0x57494E  # Under the training stream, so that no benchmark deal is among the hands.
_POWER_WITH_MOON, _POWER_WITHOUT_MOON = 0.77, 0.82
"""What each share is raised to, fitted to matches of `pretrained`. See tests/policy_study.py."""
_LATENESS = 0.6  # The lower, the later in its match a drawn hand lies.
_LEVEL_SHARE = 0.2  # Of drawn totals are all 0, which is how single hands are played.

Chances = NDArray[np.float64]


def win_chances(totals: Sequence[int], rules: RulesLike = DEFAULT_RULES) -> tuple[float, ...]:
    """Four shares of the win, which add up to 1, if four equals play on for the match.

    For totals that have ended the match, they are its result.
    """
    listed = (
        list(totals) if isinstance(totals, Sequence | np.ndarray) and np.iterable(totals) else []
    )
    if len(listed) != NUM_SEATS or not all(map(_is_total, listed)):
        raise BadInput(
            f"Totals are four whole numbers within ±{MAX_TOTAL:,}, by seat, not {quote(totals)}."
        )
    return tuple(chances_of(np.array([listed]), Rules.load(rules))[0].tolist())


def _is_total(total: Any) -> bool:
    is_float = isinstance(total, float | np.floating)
    is_whole = isinstance(total, Integral) or (is_float and total.is_integer())
    return is_whole and not isinstance(total, bool) and abs(total) <= MAX_TOTAL


def chances_of(totals: NDArray[Any], rules: Rules) -> Chances:
    """`win_chances` for (..., 4) totals."""
    flat = totals.reshape(-1, NUM_SEATS).astype(np.int32)
    # The seats are alike, so each set of totals is worked out once, in rising order.
    order = flat.argsort(axis=1)
    rising = np.take_along_axis(flat, order, 1)
    distinct, places = np.unique(
        rising.view(f"V{rising.itemsize * NUM_SEATS}"), return_inverse=True
    )
    table = np.array([_chances_at(each, rules) for each in distinct.tolist()]).reshape(
        -1, NUM_SEATS
    )
    chances = np.empty(flat.shape)
    np.put_along_axis(chances, order, table[places.ravel()], 1)
    return chances.reshape(totals.shape)


def draw_totals(size: int, rules: Rules, generator: np.random.Generator) -> NDArray[np.int32]:
    """(size, 4) totals between two hands of a match. Late ones, which matter most, are favoured."""
    added, futures = futures_of(rules)[1][:_SINGLE_HANDS], generator.integers(_FUTURES, size=size)
    stages = np.concatenate([np.zeros_like(added[:1]), added])
    hands = np.logical_and.accumulate(stages.max(1) < rules.match_points).sum(0)
    late = (hands[futures] * generator.random(size) ** _LATENESS).astype(np.int64)
    return np.asarray(stages[late * (generator.random(size) >= _LEVEL_SHARE), :, futures])


@lru_cache(maxsize=1 << 19)  # A long training run meets the same totals again and again.
def _chances_at(totals: bytes, rules: Rules) -> Chances:
    return _finish(*futures_of(rules), np.frombuffer(totals, np.int32))


@lru_cache(maxsize=8)
def futures_of(rules: Rules) -> tuple[TableRules, NDArray[np.int32]]:
    """The rules, and the points that each seat has added: by stage, seat and future."""
    from kafa.agents.policy import PolicyAgent

    policy = PolicyAgent.load(quickest_path(rules))
    tables, key = new_tables(rules, _HANDS), root_key(_KEY, Stream.TRAINING)
    _deal(tables, derive(key, 0))
    seating = np.zeros((_HANDS, NUM_SEATS), np.int64)
    for _, rows, _ in play_out(tables, seating, [0], only_choices=True):
        apply_cards(tables, rows, ask_agent(policy, tables, rows, np.zeros_like(rows)))
    stages = [0]
    while stages[-1] < MAX_HANDS_PER_MATCH:
        stages.append(min(stages[-1] + 1 + stages[-1] // _SINGLE_HANDS * 2, MAX_HANDS_PER_MATCH))
    scores = tables["points"].copy()
    return tables[0]["rules"], _string(scores, np.diff(stages), rules.match_points, derive(key, 1))


@kernel
def _deal(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        start_episode(tables[row], derive(key, row))


@kernel
def _string(scores: Any, stretches: Indices, limit: int, key: Key) -> NDArray[np.int32]:
    """Futures long enough to end a match from well below zero, or as long as a match can be."""
    added = np.zeros((len(stretches) + 1, NUM_SEATS, _FUTURES), np.int32)
    for stage in range(1, len(added)):
        is_enough = True
        for future in range(_FUTURES):
            # Each future is also met turned round the table, so that no seat is luckier.
            drawn, turn = divmod(future, NUM_SEATS)
            worst = 0
            for seat in range(NUM_SEATS):
                total = added[stage - 1, seat, future]
                for hand in range(stretches[stage - 1]):
                    draw = derive(derive(derive(key, drawn), stage), hand)
                    total += scores[pick(draw, len(scores)), (seat + turn + draw) % NUM_SEATS]
                added[stage, seat, future], worst = total, max(worst, total)
            is_enough &= worst >= 3 * limit
        if is_enough:
            return added[1 : stage + 1].copy()
    return added[1:]


@kernel
def _finish(rules: TableRules, added: NDArray[np.int32], totals: NDArray[np.int32]) -> Chances:
    chances = np.zeros(NUM_SEATS)
    if ends_match(rules, totals, 0):
        for seat in range(NUM_SEATS):
            chances[seat] = win_share(totals, seat)
        return chances
    final = np.empty((NUM_SEATS, _FUTURES), np.int32)
    is_open = np.ones(_FUTURES, np.bool_)
    for stage in range(len(added)):
        for seat in range(NUM_SEATS):
            ours, more, total = final[seat], added[stage, seat], totals[seat]
            for future in range(_FUTURES):
                ours[future] = total + more[future] if is_open[future] else ours[future]
        still_open = 0
        for future in range(_FUTURES):
            is_open[future] = not ends_match(rules, _at(final, future), 0)
            still_open += is_open[future]
        if not still_open:
            break
    for future in range(_FUTURES):
        for seat in range(NUM_SEATS):
            chances[seat] += win_share(_at(final, future), seat)
    drawn_together = np.empty(NUM_SEATS)
    draw_together(rules, totals, chances, drawn_together)
    return drawn_together


@kernel
def draw_together(rules: TableRules, totals: Any, wins: Chances, chances: Chances) -> None:
    """Write the `chances` of a match that goes on, from each seat's `wins` over the futures."""
    power, whole = _POWER_WITHOUT_MOON if rules.moon == MOON_NONE else _POWER_WITH_MOON, 0.0
    for seat in range(NUM_SEATS):
        theirs, equals = 0.0, 0  # Equal totals have equal chances.
        for other in range(NUM_SEATS):
            if totals[other] == totals[seat]:
                theirs, equals = theirs + wins[other], equals + 1
        chances[seat] = (theirs / equals) ** power
        whole += chances[seat]
    for seat in range(NUM_SEATS):
        chances[seat] /= whole


@kernel
def _at(final: NDArray[np.int32], future: int) -> tuple[int, int, int, int]:
    return final[0, future], final[1, future], final[2, future], final[3, future]
