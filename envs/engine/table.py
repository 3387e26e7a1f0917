"""The table: one small record that holds a whole game, and what each seat may see of it."""

from functools import lru_cache
from typing import Any, Literal, NewType, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Card, CardSet, Seat
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Key
from kafa.envs.rules import Rules

PASSING, PLAYING, HAND_OVER = range(3)

# A direction is the number of seats to the left that the passed cards travel.
HOLD, LEFT, ACROSS, RIGHT = range(4)
DIRECTION_NAMES = ("hold", "left", "across", "right")
DIRECTION_CYCLE = (LEFT, RIGHT, ACROSS, HOLD)

MOON_ADD, MOON_SUBTRACT, MOON_NONE = range(3)
MOON_NAMES = ("add", "subtract", "none")

NO_SEAT = -1


class TableRules(Protocol):
    """`Rules` as kernels read them."""

    passing: bool
    clean_first_trick: bool
    lead_any_club: bool
    must_break_hearts: bool
    queen_breaks_hearts: bool
    lead_hearts_instead_of_queen: bool
    hearts_cost_rank: bool
    moon: int
    jack_points: int
    no_tricks_points: int
    queen_points: int
    match_points: int


class Table(Protocol):
    """The fields of a `TABLE` record. Arrays run by seat, except the last three."""

    # Hidden from other seats:
    key: Key  # The episode's deals derive from it.
    hands: Any
    passed: Any
    legal: CardSet  # What `turn` may choose now.
    # Public:
    played: Any  # The cards that each seat has played, this trick included.
    taken: Any  # The cards in each seat's tricks.
    voids: Any  # Every card of the suits that a seat has failed to follow.
    trick: CardSet  # The cards of the unfinished trick.
    totals: Any  # Match totals before this hand.
    points: Any  # The cost of `taken`; once the hand is over, its final scores.
    rules: TableRules
    hand_number: int
    is_match: bool
    phase: int
    direction: int
    turn: Seat
    hearts_broken: bool
    winning_card: Card  # Of the unfinished trick; between tricks, of the last one.
    winning_seat: Seat
    num_played: int
    plays: Any  # The first `num_played` are the cards in order of play...
    players: Any  # ...and the seats that played them.
    play_numbers: Any  # By card: n for the nth card played, or 0.


class InfoState(Table, Protocol):
    """A table with all that one seat cannot see wiped out. Its `turn` is that seat."""

    is_concealed: Literal[True]  # No field: it makes the type checker refuse a `Table` here.


Tables: TypeAlias = NDArray[Any]
"""An array of `TABLE` records."""
InfoStates = NewType("InfoStates", NDArray[Any])
"""An array of `InfoState` records: all that agents and networks are given."""
Indices: TypeAlias = NDArray[np.int64]
Cards: TypeAlias = NDArray[np.int64]

TABLE_RULES = np.dtype(
    [
        ("passing", np.bool_),
        ("clean_first_trick", np.bool_),
        ("lead_any_club", np.bool_),
        ("must_break_hearts", np.bool_),
        ("queen_breaks_hearts", np.bool_),
        ("lead_hearts_instead_of_queen", np.bool_),
        ("hearts_cost_rank", np.bool_),
        ("moon", np.int8),
        ("jack_points", np.int16),
        ("no_tricks_points", np.int16),
        ("queen_points", np.int16),
        ("match_points", np.int16),
    ],
    align=True,
)

TABLE = np.dtype(
    [
        ("key", np.int64),
        ("hands", np.int64, NUM_SEATS),
        ("passed", np.int64, NUM_SEATS),
        ("legal", np.int64),
        ("played", np.int64, NUM_SEATS),
        ("taken", np.int64, NUM_SEATS),
        ("voids", np.int64, NUM_SEATS),
        ("trick", np.int64),
        ("totals", np.int32, NUM_SEATS),
        ("points", np.int32, NUM_SEATS),
        ("rules", TABLE_RULES),
        ("hand_number", np.int32),
        ("is_match", np.bool_),
        ("phase", np.int8),
        ("direction", np.int8),
        ("turn", np.int8),
        ("hearts_broken", np.bool_),
        ("winning_card", np.int8),
        ("winning_seat", np.int8),
        ("num_played", np.int8),
        ("plays", np.int8, NUM_CARDS),
        ("players", np.int8, NUM_CARDS),
        ("play_numbers", np.int8, NUM_CARDS),
    ],
    align=True,
)


@lru_cache(maxsize=64)
def _empty_table(rules: Rules) -> bytes:
    values = rules.model_dump() | {
        "hearts_cost_rank": rules.heart_points == "rank",
        "moon": MOON_NAMES.index(rules.moon),
    }
    table = np.zeros(1, TABLE)
    table["rules"] = tuple(values[name] for name in TABLE_RULES.names or ())
    return table.tobytes()


def new_tables(rules: Rules, size: int = 1, *, is_match: bool = False) -> Tables:
    """Tables with no cards dealt yet."""
    tables = np.frombuffer(bytearray(_empty_table(rules)) * size, TABLE)
    if is_match:
        tables["is_match"] = True
    return tables


def rules_of(table: Any) -> Rules:
    """The `Rules` that a table record carries."""
    return _unpack_rules(table["rules"].item())


@lru_cache(maxsize=64)
def _unpack_rules(fields: tuple[Any, ...]) -> Rules:
    values = dict(zip(TABLE_RULES.names or (), fields, strict=True))
    values["heart_points"] = "rank" if values.pop("hearts_cost_rank") else "flat"
    values["moon"] = MOON_NAMES[values["moon"]]
    return Rules.load(Rules(), **values)


@kernel
def seat_after(seat: Seat, steps: int) -> Seat:
    """The seat `steps` to the left; negative steps go right."""
    return (seat + steps) & 3


@kernel
def cards_in_trick(table: Table) -> int:
    return table.num_played & 3


@kernel
def received_cards(table: Table, seat: Seat) -> CardSet:
    """The cards passed to `seat`: none until all four seats have chosen."""
    if table.phase == PASSING:
        return 0
    received: CardSet = table.passed[seat_after(seat, -table.direction)]
    return received


@kernel
def to_info_state(table: Table, seat: Seat) -> None:
    """Turn a copy of a table into the `InfoState` of `seat`."""
    hand, passed, received = table.hands[seat], table.passed[seat], received_cards(table, seat)
    for other in range(NUM_SEATS):
        table.hands[other] = table.passed[other] = 0
    table.hands[seat] = hand
    table.passed[seat_after(seat, -table.direction)] = received
    table.passed[seat] = passed
    if table.turn != seat:
        table.legal = 0
    table.turn = seat
    table.key = 0


def info_states_of(tables: Tables, rows: Indices) -> InfoStates:
    """What the seat to act sees, at each of `tables[rows]`."""
    # A kernel would return a copy of the dtype, which each later kernel compares field by field.
    info_states = np.frombuffer(np.empty(len(rows) * TABLE.itemsize, np.uint8), TABLE)
    _write_info_states(tables, rows, info_states)
    return InfoStates(info_states)


@lean_kernel
def _write_info_states(tables: Tables, rows: Indices, info_states: Tables) -> None:
    for place, row in enumerate(rows):
        info_states[place] = tables[row]
        to_info_state(info_states[place], tables[row].turn)
