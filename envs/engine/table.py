"""The table: one small NumPy record that holds a whole game, and what a seat may see of it.

Kernels read a record's fields as attributes (`table.turn`), and Python as items (`table["turn"]`).
`Table` names the fields for readers and the type checker, and `TABLE` lays them out in memory.
"""

from functools import lru_cache
from typing import Any, Literal, NewType, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Card, CardSet, Seat
from kafa.envs.engine.bitboards import ALL_CARDS
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Key
from kafa.envs.rules import DIRECTION_NAMES as DIRECTION_NAMES
from kafa.envs.rules import MAX_RESETS, Rules

PASSING, PLAYING, HAND_OVER = range(3)

# A direction is the number of seats to the left that the passed cards travel.
HOLD, LEFT, ACROSS, RIGHT = range(4)

MOON_ADD, MOON_SUBTRACT, MOON_NONE, MOON_CHOOSE = range(4)
MOON_NAMES = ("add", "subtract", "none", "choose")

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
    pass_cycle: int  # Two bits for each direction, the first lowest. Read it by `cycle_direction`.
    pass_cycle_length: int
    tie_break: bool
    num_resets: int
    reset_from: Any  # The first `num_resets` are the totals that reset...
    reset_to: Any  # ...and what each becomes.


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
    hand_number: int  # In its match, from 0.
    cycle_start: int  # The place in the pass cycle of hand 0, if the caller fixed a direction.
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
    """An information state: a table with all that one seat cannot see set to zero.

    Its `turn` is that seat.
    """

    is_info_state: Literal[True]  # Not stored: it makes the type checker refuse a `Table` here.


Tables: TypeAlias = NDArray[Any]
"""An array of `TABLE` records."""
InfoStates = NewType("InfoStates", NDArray[Any])
"""An array of `InfoState` records: all that agents and networks are given."""
Indices: TypeAlias = NDArray[np.int64]
Cards: TypeAlias = NDArray[np.int64]

# Leave no padding in these: NumPy does not copy it, so equal tables would differ as bytes.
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
        ("pass_cycle", np.uint32),
        ("pass_cycle_length", np.int8),
        ("tie_break", np.bool_),
        ("num_resets", np.int16),
        ("reset_from", np.int16, MAX_RESETS),
        ("reset_to", np.int16, MAX_RESETS),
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
        ("hand_number", np.int16),
        ("cycle_start", np.int16),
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


def new_tables(rules: Rules, size: int = 1, *, is_match: bool = False) -> Tables:
    """Tables with no cards dealt yet."""
    tables = np.frombuffer(bytearray(_empty_table(rules)) * size, TABLE)
    if is_match:
        tables["is_match"] = True
    return tables


@lru_cache(maxsize=64)
def _empty_table(rules: Rules) -> bytes:
    cycle = [DIRECTION_NAMES.index(name) for name in rules.pass_cycle]
    unused = [0] * (MAX_RESETS - len(rules.reset_totals))
    values = dict(rules) | {
        "hearts_cost_rank": rules.heart_points == "rank",
        "moon": MOON_NAMES.index(rules.moon),
        "pass_cycle": sum(direction << 2 * place for place, direction in enumerate(cycle)),
        "pass_cycle_length": len(cycle),
        "num_resets": len(rules.reset_totals),
        "reset_from": [*rules.reset_totals.keys(), *unused],
        "reset_to": [*rules.reset_totals.values(), *unused],
    }
    table = np.zeros(1, TABLE)
    table["rules"] = tuple(values[name] for name in TABLE_RULES.names or ())
    return table.tobytes()


def rules_of(table: Any) -> Rules:
    """The `Rules` that a table record carries."""
    return _unpack_rules(table["rules"].tobytes())


@lru_cache(maxsize=64)
def _unpack_rules(packed: bytes) -> Rules:
    record = np.frombuffer(packed, TABLE_RULES)[0]
    values = {name: record[name].tolist() for name in TABLE_RULES.names or ()}
    cycle, places = values["pass_cycle"], range(values.pop("pass_cycle_length"))
    resets = list(zip(values.pop("reset_from"), values.pop("reset_to"), strict=True))
    values["heart_points"] = "rank" if values.pop("hearts_cost_rank") else "flat"
    values["moon"] = MOON_NAMES[values["moon"]]
    values["pass_cycle"] = [DIRECTION_NAMES[cycle >> 2 * place & 3] for place in places]
    values["reset_totals"] = dict(resets[: values.pop("num_resets")])
    return Rules.load(Rules(), **values)


@kernel
def cycle_direction(rules: TableRules, place: int) -> int:
    """The direction at `place` in the pass cycle, which repeats."""
    return rules.pass_cycle >> 2 * (place % rules.pass_cycle_length) & 3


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
def hand_after_pass(table: Table, seat: Seat) -> CardSet:
    """The 13 cards that `seat` held at the first lead."""
    cards: CardSet = table.hands[seat] | table.played[seat]
    return cards


@kernel
def dealt_hand(table: Table, seat: Seat) -> CardSet:
    """The 13 cards that `seat` was dealt. An `InfoState` knows only its own seat's."""
    passed: CardSet = table.passed[seat]
    return hand_after_pass(table, seat) & ~received_cards(table, seat) | passed


@kernel
def unseen_cards(info: InfoState) -> CardSet:
    """The cards that are neither played nor in the seat's hand. Those that it passed count."""
    seen: CardSet = info.hands[info.turn]
    for seat in range(NUM_SEATS):
        seen |= info.played[seat]
    return ALL_CARDS & ~seen


@kernel
def may_hold(info: InfoState, rival: Seat) -> CardSet:
    """The unseen cards that the seat `rival` may hold, given its voids and where our pass went.

    `sampling.possible_cards` is slower, and also uses what a forced play gives away.
    """
    cards: CardSet = unseen_cards(info) & ~info.voids[rival]
    if rival != seat_after(info.turn, info.direction):
        cards &= ~info.passed[info.turn]
    return cards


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
