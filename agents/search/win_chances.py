"""Each seat's chance of winning the match, from the totals between two hands.

It is a bootstrap. `pretrained-v1` plays a few thousand hands of the game's preset, so that one
sample serves any house rules, in an export too. Their scores under the rules asked for are
resampled into paths along which the match is finished. All totals meet the same paths (common
random numbers), so the difference between two chances is more exact than either.

Those hands are played for points. Players who play for the match aim at its leader and spare
whoever would end it, so a lead is worth less among them. A power below 1 corrects for that.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from numbers import Integral
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import pretrained_path
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Key, Stream, derive, pick, root_key
from kafa.envs.engine.scoring import (
    MAX_HANDS_PER_MATCH,
    Totals,
    add_lone_hand,
    ends_match,
    points_in,
    settle_scores,
    sweeper,
    totals_after,
    win_share,
)
from kafa.envs.engine.table import (
    MOON_CHOOSE,
    MOON_NONE,
    NO_SEAT,
    Indices,
    TableRules,
    Tables,
    new_tables,
)
from kafa.envs.position_check import MAX_TOTAL
from kafa.envs.rollout import finish_hands
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

HANDS = 2_048
PATHS = 8_192
_SINGLE_HANDS = 32
"""A path's sums are kept after each of so many hands, and then after ever longer stretches."""
_SEED = 0x57494E  # Under the training stream, so that no benchmark deal is among the hands.
_STREAM = int(Stream.TRAINING)
_POWER_WITH_MOON, _POWER_OTHERWISE = 0.77, 0.82
"""What each share is raised to, fitted to matches of `pretrained` with scripts/policy_study.py."""
_CACHE_SIZE = 1 << 19  # A long training run meets the same totals again and again.
_LATENESS = 0.6  # The lower, the later in its match a drawn hand lies.
_ZERO_SHARE = 0.2  # Of drawn totals are all 0, which is how single hands are played.

Chances = NDArray[np.float64]


def _stretches() -> Iterator[int]:
    hands = 0
    while hands < MAX_HANDS_PER_MATCH:
        yield (more := min(1 + hands // _SINGLE_HANDS * 2, MAX_HANDS_PER_MATCH - hands))
        hands += more


_STRETCHES = np.array([*_stretches()])
MOST_STAGES = len(_STRETCHES)


class ScorePaths(NamedTuple):
    """All that `chances_at` needs to know of a rule set, and its cache."""

    scores: NDArray[np.int32]
    """(hands, 4): the sample of lone hands that the paths are drawn from."""
    shooters: Indices
    """(hands,)."""
    sums: NDArray[np.int32]
    """(stages, 4, paths): the points that each seat has added so far."""
    cache: Chances
    """(entries, 2, 4): rising totals, and their chances. No two threads may share one."""


NO_PATHS = ScorePaths(
    np.empty((0, NUM_SEATS), np.int32),
    np.empty(0, np.int64),
    np.empty((0, NUM_SEATS, PATHS), np.int32),
    np.empty((0, 2, NUM_SEATS)),
)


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
    flat = np.ascontiguousarray(totals, np.int64).reshape(-1, NUM_SEATS)
    return _chances_of(score_paths(rules), _table_rules(rules), flat).reshape(totals.shape)


@large_kernel
def _chances_of(paths: ScorePaths, rules: TableRules, totals: Indices) -> Chances:
    chances = np.empty(totals.shape)
    for row, (first, second, third, fourth) in enumerate(totals):
        for seat, chance in enumerate(chances_at(paths, rules, (first, second, third, fourth))):
            chances[row, seat] = chance
    return chances


@large_kernel
def chances_at(paths: ScorePaths, rules: TableRules, totals: Totals) -> Chances:
    """By seat. The seats are alike, so each set of totals is worked out once, in rising order."""
    ranks, rising, key = np.zeros(NUM_SEATS, np.int64), np.empty(NUM_SEATS, np.int32), 0
    for seat in range(NUM_SEATS):
        for other in range(NUM_SEATS):
            ranks[seat] += (totals[other], other) < (totals[seat], seat)
        rising[ranks[seat]], key = totals[seat], key + derive(0, totals[seat]) // NUM_SEATS
    known, chances = paths.cache[key % len(paths.cache)]
    is_known = chances[0] > 0  # The leader always has a chance, so an empty entry is told apart.
    for rank in range(NUM_SEATS):
        is_known &= known[rank] == rising[rank]
    if not is_known:
        for rank, chance in enumerate(_play_on(paths, rules, rising)):
            known[rank], chances[rank] = rising[rank], chance
    return chances[ranks]  # type: ignore[no-any-return]


@large_kernel
def _play_on(paths: ScorePaths, rules: TableRules, totals: NDArray[np.int32]) -> Chances:
    if ends_match(rules, totals, 0):
        shares = np.empty(NUM_SEATS)
        for seat in range(NUM_SEATS):
            shares[seat] = win_share(totals, seat)
        return shares
    if rules.num_resets or rules.moon == MOON_CHOOSE:
        final = _finish_hand_by_hand(rules, paths.scores, paths.shooters, totals)
    else:
        final = _finish_by_sums(rules, paths.sums, totals)
    return _chances_from(rules, totals, final)


def draw_totals(size: int, rules: Rules, generator: np.random.Generator) -> NDArray[np.int32]:
    """(size, 4) totals between two hands of a match. Late ones, which matter most, are favoured."""
    (stages, hands), paths = _matches_from_zero(rules), generator.integers(PATHS, size=size)
    late = (hands[paths] * generator.random(size) ** _LATENESS).astype(np.int64)
    return np.asarray(stages[late * (generator.random(size) >= _ZERO_SHARE), :, paths])


@lru_cache(maxsize=8)
def _matches_from_zero(rules: Rules) -> tuple[NDArray[np.int32], Indices]:
    paths = _shared_paths(rules)
    return _play_from_zero(_table_rules(rules), paths.scores, paths.shooters)


def _table_rules(rules: Rules) -> Any:
    return new_tables(rules)[0]["rules"]


def score_paths(rules: Rules) -> ScorePaths:
    return _paths_of_thread(rules, get_ident())


@lru_cache(maxsize=32)
def _paths_of_thread(rules: Rules, _thread: int) -> ScorePaths:
    return _shared_paths(rules)._replace(cache=np.zeros((_CACHE_SIZE, 2, NUM_SEATS)))


@lru_cache(maxsize=8)
def _shared_paths(rules: Rules) -> ScorePaths:
    paths = NO_PATHS._replace(
        scores=np.empty((HANDS, NUM_SEATS), np.int32),
        shooters=np.empty(HANDS, np.int64),
        sums=np.empty((MOST_STAGES, NUM_SEATS, PATHS), np.int32),
    )
    stages = fill_paths(paths, new_tables(rules), sample_takers(rules.heart_points))
    return paths._replace(sums=paths.sums[:stages].copy())


@lru_cache
def sample_takers(heart_points: str) -> NDArray[np.float32]:
    """(hands, 52): the seat that took each card. They are floats, as all of an export's data is."""
    rules = Rules.load("spot" if heart_points == "rank" else DEFAULT_RULES)
    policy = PolicyAgent.load(pretrained_path(rules, "pretrained-v1"))
    tables = new_tables(rules, HANDS)
    _deal(tables, derive(root_key(_SEED, Stream.TRAINING), 0))
    finish_hands(tables, [policy] * NUM_SEATS, np.zeros(HANDS, np.int64))
    has_taken = tables["taken"][..., None] >> np.arange(NUM_CARDS) & 1
    return np.asarray(has_taken.argmax(1), np.float32)


@large_kernel
def fill_paths(paths: ScorePaths, empty: Tables, takers: NDArray[np.float32]) -> int:
    """Under the rules of one empty table. Gives how many stages of the sums it has filled."""
    tables = empty.copy()
    table = tables[0]
    for hand in range(HANDS):
        table.taken[:] = 0
        for card in range(NUM_CARDS):
            table.taken[int(takers[hand, card])] |= 1 << card
        for seat in range(NUM_SEATS):
            table.points[seat] = points_in(table.rules, table.taken[seat])
        settle_scores(table)
        paths.shooters[hand] = sweeper(table)
        for seat in range(NUM_SEATS):
            paths.scores[hand, seat] = table.points[seat]
    return _add_up(paths.scores, tables[0].rules.match_points, paths.sums)


@kernel
def _deal(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        start_episode(tables[row], derive(key, row))


@kernel
def _draw_hand(path: int, stage: int, hand: int) -> tuple[int, int]:
    """One of the sample's hands, and how many seats it is turned by.

    Four paths in a row are the same hands turned round the table, so that no seat is luckier.
    """
    key = derive(derive(_SEED, _STREAM), 1)
    drawn = derive(derive(derive(key, path // NUM_SEATS), stage), hand)
    return pick(drawn, HANDS), (path + drawn) % NUM_SEATS


@kernel
def _add_up(scores: Any, limit: int, sums: NDArray[np.int32]) -> int:
    """Paths long enough to end a match from well below zero, or as long as a match can be."""
    for stage in range(MOST_STAGES):
        is_enough = True
        for path in range(PATHS):
            worst = 0
            for seat in range(NUM_SEATS):
                total = sums[stage - 1, seat, path] if stage else 0
                for hand in range(_STRETCHES[stage]):
                    row, turn = _draw_hand(path, stage + 1, hand)
                    total += scores[row, (seat + turn) % NUM_SEATS]
                sums[stage, seat, path], worst = total, max(worst, total)
            is_enough &= worst >= 3 * limit
        if is_enough:
            return stage + 1
    return MOST_STAGES


@large_kernel
def _finish_by_sums(rules: TableRules, sums: Any, totals: Any) -> NDArray[np.int32]:
    """(4, paths) final totals, where scores simply add up. The loops over paths vectorise."""
    final = np.empty((NUM_SEATS, PATHS), np.int32)
    is_open = np.ones(PATHS, np.bool_)
    for stage in range(len(sums)):
        for seat in range(NUM_SEATS):
            ours, more, total = final[seat], sums[stage, seat], totals[seat]
            for path in range(PATHS):
                ours[path] = total + more[path] if is_open[path] else ours[path]
        still_open = 0
        for path in range(PATHS):
            is_open[path] = not ends_match(rules, _totals_of(final, path), 0)
            still_open += is_open[path]
        if not still_open:
            break
    return final


@kernel
def _path_hand(scores: Any, shooters: Indices, path: int, number: int) -> tuple[Any, int]:
    """The scores and the shooter of a path's hand. Hands are numbered from 1."""
    row, turn = _draw_hand(path, number, 0)
    turned = (
        scores[row, turn],
        scores[row, (turn + 1) % NUM_SEATS],
        scores[row, (turn + 2) % NUM_SEATS],
        scores[row, (turn + 3) % NUM_SEATS],
    )
    return turned, NO_SEAT if shooters[row] == NO_SEAT else (shooters[row] - turn) % NUM_SEATS


@kernel
def _play_from_zero(
    rules: TableRules, scores: Any, shooters: Indices
) -> tuple[NDArray[np.int32], Indices]:
    """(hands, 4, paths) totals before each of a match's first hands, and how many each path has."""
    before = np.zeros((_SINGLE_HANDS + 1, NUM_SEATS, PATHS), np.int32)
    lengths = np.zeros(PATHS, np.int64)
    for path in range(PATHS):
        now: Totals = (0, 0, 0, 0)
        hands, is_over = 0, False
        while not is_over and hands < len(before):
            for seat in range(NUM_SEATS):
                before[hands, seat, path] = now[seat]
            hands += 1
            turned, shooter = _path_hand(scores, shooters, path, hands)
            now, is_over = add_lone_hand(rules, now, turned, shooter, hands)
        lengths[path] = hands
    return before, lengths


@large_kernel
def _finish_hand_by_hand(
    rules: TableRules, scores: Any, shooters: Indices, totals: Any
) -> NDArray[np.int32]:
    """The same, and slower, for rules under which a hand's effect depends on the totals."""
    final = np.empty((NUM_SEATS, PATHS), np.int32)
    for path in range(PATHS):
        now: Totals = totals_after(rules, totals, (0, 0, 0, 0))  # As a tuple of int64.
        hands, is_over = 0, False
        while not is_over:
            hands += 1
            turned, shooter = _path_hand(scores, shooters, path, hands)
            now, is_over = add_lone_hand(rules, now, turned, shooter, hands)
        for seat in range(NUM_SEATS):
            final[seat, path] = now[seat]
    return final


@large_kernel
def _chances_from(rules: TableRules, totals: Any, final: NDArray[np.int32]) -> Chances:
    wins, chances = np.zeros(NUM_SEATS), np.empty(NUM_SEATS)
    for path in range(PATHS):
        for seat in range(NUM_SEATS):
            wins[seat] += win_share(_totals_of(final, path), seat)
    is_fixed_moon = rules.moon != MOON_NONE and rules.moon != MOON_CHOOSE
    power, whole = _POWER_WITH_MOON if is_fixed_moon else _POWER_OTHERWISE, 0.0
    for seat in range(NUM_SEATS):
        theirs, equals = 0.0, 0  # Equal totals have equal chances.
        for other in range(NUM_SEATS):
            if totals[other] == totals[seat]:
                theirs, equals = theirs + wins[other], equals + 1
        chances[seat] = (theirs / equals) ** power
        whole += chances[seat]
    for seat in range(NUM_SEATS):
        chances[seat] /= whole
    return chances


@kernel
def _totals_of(final: NDArray[np.int32], path: int) -> tuple[int, int, int, int]:
    return final[0, path], final[1, path], final[2, path], final[3, path]
