"""Duplicate play: the sides play the same deals in every seating, all tables at once.

Deal `i` depends on the seed and `i` alone, and so do the agents' RNG keys. A batch of deals
therefore gives the same counts wherever, and in whatever company, it is played.
"""

import hashlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import combinations, permutations, product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.configs.errors import choose
from kafa.envs.cards import NUM_SEATS, cards_in
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Keys, Stream, check_seed, derive, root_key
from kafa.envs.engine.table import (
    DIRECTION_NAMES,
    Cards,
    Indices,
    Tables,
    cycle_direction,
    new_tables,
)
from kafa.envs.protocols import Agent
from kafa.envs.rollout import ask_agent, close_hands, play_out, start_next_hands
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.eval.statistics import MAX_DEALS, Estimate, Moments
from kafa.eval.tally import (
    NUM_COLUMNS,
    SIDE_A,
    SIDE_B,
    WINS,
    WINS_PLAYED_FOR,
    Estimates,
    Sides,
    count_hands,
    count_matches,
    points_at_stake,
    ratio_of,
)

TABLES_PER_BATCH = 2_048
"""Enough to hide Python's overhead, and few enough to stay in the processor's cache."""

# Agents may derive keys of their own from a move's key, at the counters from 0 up.
_NEXT_MOVE_COUNTER = -2


def _seatings(*seats_for_a: int) -> Sides:
    return np.array(
        [
            [SIDE_A if seat in chosen else SIDE_B for seat in range(NUM_SEATS)]
            for number in seats_for_a
            for chosen in combinations(range(NUM_SEATS), number)
        ],
        np.int64,
    )


SEATINGS = {"1v3": _seatings(1), "2v2": _seatings(2), "all": _seatings(1, 2, 3)}
"""For each protocol, (tables, 4): the side that holds each seat."""

MIXED = "mixed"
MIXED_SEATINGS = {
    # A holds one seat, and B and C share the others in every way.
    3: np.array(
        [
            seats
            for seats in product(range(3), repeat=NUM_SEATS)
            if seats.count(SIDE_A) == 1 and len(set(seats)) == 3
        ],
        np.int64,
    ),
    # In the twelve even permutations, any two sides hold any two seats exactly once.
    4: np.array(
        [
            seats
            for seats in permutations(range(4))
            if sum(a > b for a, b in combinations(seats, 2)) % 2 == 0
        ],
        np.int64,
    ),
}
"""The same for a mixed table, by its number of sides."""
SIDE_NAMES = "ABCD"


@dataclass(frozen=True)
class Format:
    """All that decides what is dealt and who sits where."""

    rules: Rules
    seed: int
    seating: str = "1v3"
    is_match: bool = False
    stream: Stream = Stream.EVALUATION
    sides: int = 2

    @property
    def seatings(self) -> Sides:
        return MIXED_SEATINGS[self.sides] if self.seating == MIXED else SEATINGS[self.seating]

    @property
    def unit(self) -> str:
        return "matches" if self.is_match else "deals"

    def seating_name(self, row: int) -> str:
        """The side in each seat, as in `BABB`."""
        return "".join(SIDE_NAMES[side] for side in self.seatings[row])


def deal_tables(
    rules: Rules, seed: int, deals: range, stream: Stream, *, is_match: bool = False
) -> Tables:
    """One table for each of these deals, ready for its first move."""
    tables = new_tables(rules, len(deals), is_match=is_match)
    _deal_from(tables, root_key(seed, stream), deals.start)
    return tables


@kernel
def _deal_from(tables: Tables, key: Key, first: int) -> None:
    for row in range(len(tables)):
        table, number = tables[row], first + row
        start_episode(table, derive(key, number))
        if not table.is_match:
            start_hand(table, cycle_direction(table.rules, number))


def benchmark_deal(number: int, seed: int = 0, rules: RulesLike = DEFAULT_RULES) -> dict[str, Any]:
    """Deal `number` of `kafa eval --seed SEED`, as the `options` of `hearts_v0`'s `reset`."""
    number = check_count("A deal's number", number, MAX_DEALS, least=0)
    table = deal_tables(Rules.load(rules), seed, range(number, number + 1), Stream.EVALUATION)[0]
    return {
        "deal": [list(cards_in(hand)) for hand in table["hands"]],
        "pass_direction": DIRECTION_NAMES[table["direction"]],
    }


def split_deals(deals: int, least: int, most: int) -> Iterator[range]:
    """The deals in batches that grow from `least` to `most`.

    A batch keeps to an eighth of all before it, so a run that is stopped loses little.
    """
    first = 0
    while first < deals:
        stop = min(first + min(max(first // 8, least), most), deals)
        yield range(first, stop)
        first = stop


@dataclass
class TableBatch:
    """Tables in play. Every array has one row a table."""

    tables: Tables
    deals: Indices
    seatings: Indices
    sides: Sides
    keys: Keys
    """The RNG key of the table's next move."""
    failed_in_hand: NDArray[np.bool_]
    """(N, 4): the seats for which the referee has had to play a card."""
    failed_in_match: NDArray[np.bool_]

    @classmethod
    def deal(cls, format: Format, deals: range) -> "TableBatch":
        """Each of `deals` in every seating."""
        sides = format.seatings
        tables = deal_tables(
            format.rules, format.seed, deals, format.stream, is_match=format.is_match
        )
        places, seatings = np.divmod(np.arange(len(tables) * len(sides)), len(sides))
        numbers = places + deals.start
        # A hash, since `derive` can be run backwards from an agent's key to the cards.
        text = f"kafa draws {check_seed(format.seed)} {int(format.stream)}"
        root = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1
        keys = _first_keys(root, numbers, seatings)
        failed = np.zeros((2, len(places), NUM_SEATS), np.bool_)
        return cls(tables.take(places), numbers, seatings, sides[seatings], keys, *failed)

    def select(self, rows: Indices | NDArray[np.bool_]) -> "TableBatch":
        """A copy of some of the tables."""
        return TableBatch(*(column[rows] for column in vars(self).values()))


@kernel
def _first_keys(root: Key, deals: Indices, seatings: Indices) -> Keys:
    keys = np.empty(len(deals), np.int64)
    for row in range(len(deals)):
        keys[row] = derive(derive(root, deals[row]), seatings[row])
    return keys


Player = Callable[[TableBatch, Indices], Cards]
"""Gives a legal card for the seat to act at each of these rows."""


def player_of(agent: Agent) -> Player:
    return lambda batch, rows: ask_agent(agent, batch.tables, rows, batch.keys[rows])


class Duel:
    """One batch of deals between players, who are sides A, B and so on."""

    def __init__(
        self,
        format: Format,
        deals: range,
        players: Sequence[Player],
        before_scoring: Callable[[TableBatch], None] = lambda batch: None,
    ) -> None:
        self.format, self.deals, self.players = format, deals, players
        self._before_scoring = before_scoring
        self.counts = np.zeros((len(deals), len(players), NUM_COLUMNS), np.int64)
        self.scores: list[Counter[int]] = [Counter() for _ in players]
        """By side: how often a seat ended a hand with each score."""

    def play(self, on_hands: Callable[[TableBatch], object] | None = None) -> Self:
        """Play every deal out. `on_hands` sees the tables each time that their hands end."""
        batch = TableBatch.deal(self.format, self.deals)
        while len(batch.tables):
            for side, rows, _ in play_out(batch.tables, batch.sides, range(len(self.players))):
                _move(batch.tables, batch.keys, rows, self.players[side](batch, rows))
            self._before_scoring(batch)
            self._count_hands(batch)
            is_over = close_hands(batch.tables)
            if on_hands:
                on_hands(batch)
            if not self.format.is_match:
                break
            batch.failed_in_match |= batch.failed_in_hand
            batch.failed_in_hand[:] = False
            over, batch = batch.select(is_over), batch.select(~is_over)
            start_next_hands(batch.tables)
            places = over.deals - self.deals.start
            count_matches(self.counts, over.tables, places, over.sides, over.failed_in_match)
        return self

    def _count_hands(self, batch: TableBatch) -> None:
        # A seat that failed is charged the worst score, so that failing never pays.
        points = batch.tables["points"].astype(np.int64)
        points[batch.failed_in_hand] = points_at_stake(self.format.rules)
        count_hands(self.counts, batch.tables, batch.deals - self.deals.start, batch.sides, points)
        for side, seen in enumerate(self.scores):
            scores, times = np.unique(points[batch.sides == side], return_counts=True)
            seen.update(dict(zip(scores.tolist(), times.tolist(), strict=True)))


@kernel
def _move(tables: Tables, keys: Keys, rows: Indices, cards: Cards) -> None:
    for place, row in enumerate(rows):
        apply_card(tables[row], cards[place])
        keys[row] = derive(keys[row], _NEXT_MOVE_COUNTER)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Threads change the order of a network's sums, and so now and then its choice."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def measure_margin(
    a: Agent,
    b: Agent,
    rules: RulesLike = DEFAULT_RULES,
    *,
    deals: int,
    seed: int,
    seating: str = "1v3",
    stream: Stream = Stream.EVALUATION,
) -> Estimate:
    """A's margin over B in points a hand, quickly, for agents that decide from the view alone.

    These very objects play all of their seats. `evaluate` is for an agent with a memory.
    """
    format = Format(Rules.load(rules), seed, choose("seating", seating, SEATINGS), stream=stream)
    return Estimates(_moments(format, a, b, deals), format.rules).margin()


def measure_win_margin(
    a: Agent,
    b: Agent,
    rules: RulesLike = DEFAULT_RULES,
    *,
    matches: int,
    seed: int,
    seating: str = "2v2",
    stream: Stream = Stream.EVALUATION,
) -> Estimate:
    """As `measure_margin`, for A's win rate minus B's, with Student's interval."""
    format = Format(Rules.load(rules), seed, choose("seating", seating, SEATINGS), True, stream)
    wins_of_a, wins_of_b = (ratio_of(side, WINS, WINS_PLAYED_FOR) for side in (SIDE_A, SIDE_B))
    return _moments(format, a, b, matches).difference(wins_of_a, wins_of_b)


def _moments(format: Format, a: Agent, b: Agent, deals: int) -> Moments:
    deals = check_count(f"The number of {format.unit}", deals, MAX_DEALS)
    size, players = TABLES_PER_BATCH // len(format.seatings), [player_of(a), player_of(b)]
    batches = split_deals(deals, size, size)
    parts = (Moments(Duel(format, batch, players).play().counts) for batch in batches)
    total = next(parts)
    for part in parts:
        total.add(part)
    return total
