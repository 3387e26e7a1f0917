"""The duplicate arena: two sides play the same deals in every seating, all tables at once."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.configs.errors import choose
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Keys, Stream, derive
from kafa.envs.engine.table import Cards, Indices, Tables
from kafa.envs.protocols import Agent
from kafa.envs.rollout import ask_agent, close_hands, play_out, start_next_hands
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.eval.duplicate_deals import MAX_DEALS, SEATINGS, SIDE_A, SIDE_B, agents_key, deal_tables
from kafa.eval.side_estimates import Estimates
from kafa.eval.statistics import Estimate, Moments
from kafa.eval.tally import NUM_COLUMNS, Sides, Tally, count_hands, count_matches

TABLES_PER_BATCH = 2_048
"""Enough to hide Python's overhead, and few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Format:
    """All that decides what is dealt and who sits where."""

    rules: Rules
    seed: int
    seating: str = "1v3"
    is_match: bool = False
    stream: Stream = Stream.EVALUATION


@dataclass
class Room:
    """Tables in play. Every array has one row a table."""

    tables: Tables
    deals: Indices
    seatings: Indices
    sides: Sides
    keys: Keys
    """What the table's next move may draw on. It is derived afresh after each move."""

    def select(self, rows: Indices | NDArray[np.bool_]) -> "Room":
        """A copy of some of the tables."""
        return Room(*(column[rows] for column in vars(self).values()))


Player = Callable[[Room, Indices], Cards]
"""Gives a legal card for the seat to act at each of these rows."""


def player_of(agent: Agent) -> Player:
    return lambda room, rows: ask_agent(agent, room.tables, rows, room.keys[rows])


@dataclass
class Duel:
    """One batch of deals between two players."""

    format: Format
    deals: range
    players: Sequence[Player]
    decisions: list[int] = field(default_factory=lambda: [0, 0])
    seconds: list[float] = field(default_factory=lambda: [0.0, 0.0])
    scores: list[Counter[int]] = field(default_factory=lambda: [Counter(), Counter()])

    def __post_init__(self) -> None:
        self.counts = np.zeros((len(self.deals), len(self.players), NUM_COLUMNS), np.int64)

    def play(self, on_hands: Callable[[Room], object] | None = None) -> Self:
        """Play every deal out. `on_hands` sees the tables each time that their hands end."""
        room = self._deal()
        while len(room.tables):
            self._play_hands(room)
            self._count_hands(room)
            is_over = close_hands(room.tables)
            if on_hands:
                on_hands(room)
            if not self.format.is_match:
                break
            over, room = room.select(is_over), room.select(~is_over)
            start_next_hands(room.tables)
            count_matches(self.counts, over.tables, over.deals - self.deals.start, over.sides)
        return self

    def tally(self) -> Tally:
        return Tally(Moments(self.counts), self.scores, self.decisions, self.seconds)

    def _deal(self) -> Room:
        format, sides = self.format, SEATINGS[self.format.seating]
        tables = deal_tables(
            format.rules, format.seed, self.deals, format.stream, is_match=format.is_match
        )
        places, seatings = np.divmod(np.arange(len(tables) * len(sides)), len(sides))
        deals = places + self.deals.start
        keys = _first_draws(agents_key(format.seed, format.stream), deals, seatings)
        return Room(tables.take(places), deals, seatings, sides[seatings], keys)

    def _play_hands(self, room: Room) -> None:
        for side, rows, _ in play_out(room.tables, room.sides, (SIDE_A, SIDE_B)):
            started = perf_counter()
            cards = self.players[side](room, rows)
            self.seconds[side] += perf_counter() - started
            self.decisions[side] += len(rows)
            _move(room.tables, room.keys, rows, cards)

    def _count_hands(self, room: Room) -> None:
        count_hands(self.counts, room.tables, room.deals - self.deals.start, room.sides)
        for side, seen in enumerate(self.scores):
            scores, times = np.unique(room.tables["points"][room.sides == side], return_counts=True)
            seen.update(dict(zip(scores.tolist(), times.tolist(), strict=True)))


@kernel
def _first_draws(key: Key, deals: Indices, seatings: Indices) -> Keys:
    keys = np.empty(len(deals), np.int64)
    for row in range(len(deals)):
        keys[row] = derive(derive(key, deals[row]), seatings[row])
    return keys


# Agents may derive keys of their own from a draw, at the addresses from 0 up.
_NEXT_DRAW_ADDRESS = -2


@kernel
def _move(tables: Tables, keys: Keys, rows: Indices, cards: Cards) -> None:
    for place, row in enumerate(rows):
        apply_card(tables[row], cards[place])
        keys[row] = derive(keys[row], _NEXT_DRAW_ADDRESS)


def split_deals(deals: int, opening: int, usual: int, most: int) -> Iterator[range]:
    """The deals in batches that double from `opening` to `usual`, then grow on to `most`.

    That growth keeps to an eighth of all before, so a run that is stopped loses little.
    """
    first = 0
    while first < deals:
        stop = min(first + min(max(first, opening), max(first // 8, usual), most), deals)
        yield range(first, stop)
        first = stop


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
    """A's margin over B in points a hand, measured in this process and with nothing else."""
    format = Format(Rules.load(rules), seed, choose("seating", seating, SEATINGS), stream=stream)
    size = TABLES_PER_BATCH // len(SEATINGS[format.seating])
    tallies = (
        Duel(format, batch, [player_of(a), player_of(b)]).play().tally()
        for batch in split_deals(
            check_count("The number of deals", deals, MAX_DEALS), size, size, size
        )
    )
    total = next(tallies)
    for tally in tallies:
        total.add(tally)
    return Estimates(total.moments, format.rules).margin()
