"""What a host and the engine share: one `CALL` record, and the words for a refusal.

A host writes some fields, calls an entry of kernels.py, and reads others. The engine keeps
nothing of a game or a position between calls. All is little-endian.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
from pydantic import TypeAdapter

from kafa.agents.clauses import CLAUSE, MAX_CLAUSES
from kafa.agents.onnx import INPUT_SHAPES
from kafa.agents.search.options import MAX_OPTIONS, OPTION
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, PASS_SIZE
from kafa.envs.engine.table import TABLE, TABLE_RULES
from kafa.envs.observation import LAYOUT
from kafa.envs.position_check import POSITION
from kafa.envs.position_check import REFUSALS as POSITION_REFUSALS
from kafa.envs.refusals import Refusals
from kafa.envs.rules import DIRECTION_NAMES, MAX_MATCH_POINTS, MAX_PASS_CYCLE, MAX_RESETS, Rules

GAME_VERSION = 1
MAX_MOVES = NUM_SEATS * PASS_SIZE + NUM_CARDS


class Option(NamedTuple):
    """A rule that is one number. They follow from `Rules`, so a new one needs no line here."""

    name: str
    words: tuple[str, ...]
    """What the numbers from 0 stand for, unless it is a flag or an amount."""
    limits: tuple[int, int] | None
    """None for a flag."""

    @property
    def stored(self) -> tuple[Any, ...]:
        """Its dtype and offset in `TABLE_RULES`."""
        name = "hearts_cost_rank" if self.name == "heart_points" else self.name
        assert TABLE_RULES.fields
        return TABLE_RULES.fields[name]


def _options() -> Iterator[Option]:
    for name, field in Rules.model_fields.items():
        if field.annotation is bool:
            yield Option(name, (), None)
        elif field.annotation is int:
            schema = TypeAdapter(Annotated[int, field]).json_schema()
            yield Option(name, (), (schema["minimum"], schema["maximum"]))
        elif get_origin(field.annotation) is Literal:
            words = get_args(field.annotation)
            yield Option(name, words, (0, len(words) - 1))


OPTIONS = tuple(_options())

RULES = np.dtype(
    [
        ("options", "<i4", len(OPTIONS)),
        ("pass_cycle_length", "<i4"),
        ("pass_cycle", "<i4", MAX_PASS_CYCLE),
        ("num_resets", "<i4"),
        ("resets", "<i4", (MAX_RESETS, 2)),  # A total, and what it becomes.
    ]
)
SAVED_GAME = np.dtype(
    [
        ("format_version", "<i4"),
        ("rules", RULES),
        ("seed", "<u4", 2),
        ("hand_number", "<i4"),
        ("totals", "<i4", NUM_SEATS),  # Before this hand.
        ("num_moves", "<i4"),
        ("moves", "<i4", MAX_MOVES),  # Those of this hand, whose deal follows from the seed.
    ]
)
GAME = np.dtype(
    [
        ("saved", SAVED_GAME),
        # The rest follows from that.
        ("turn", "<i4"),
        ("pass_direction", "<i4"),
        ("is_passing", "<i4"),
        ("is_hand_over", "<i4"),
        ("is_over", "<i4"),
        ("dealer", "<i4"),
        ("sweeper", "<i4"),
        ("points", "<i4", NUM_SEATS),
        ("totals", "<i4", NUM_SEATS),
        ("is_winner", "<i4", NUM_SEATS),
        ("hands", "<i4", (NUM_SEATS, 1 + HAND_SIZE)),
    ]
)
GRAPH_INPUTS = np.dtype(
    [
        *((name, "<i4", shape or 1) for name, shape in INPUT_SHAPES.items()),
        ("rules", "<f4", LAYOUT["rules"].stop - LAYOUT["rules"].start),
    ]
)

ADVICE = np.dtype(
    [
        ("purpose", CLAUSE, MAX_CLAUSES),
        ("options", OPTION, MAX_OPTIONS),  # A policy's have only their cards.
        ("deals", "<i4"),
        ("is_exact", "<i4"),
        ("is_by_chance", "<i4"),
    ],
    align=True,
)
ADVICE_RECORDS = {"clause": CLAUSE, "option": OPTION, "reason": OPTION["reason"]}

ARRAYS = ("policy", "rollout_policy", "opponent_model", "hidden_model", "pass_odds", "takers")
"""The arrays of floats that a host gives. A policy needs only the first."""

CALL = np.dtype(
    [
        ("info", TABLE),  # The position, once it has been checked.
        ("seen", TABLE),  # What the network is shown of it.
        ("refusal", "<i8", 4),  # The numbers for its words.
        ("easy", "<f8", 4),  # The manifest's `easy_faults`.
        ("level", "<f8"),
        ("random", "<f8"),
        ("argument", "<i4"),  # A phase, a card, a seat or a number of deals.
        ("seed", "<u4", 2),
        ("rules", RULES),
        ("position", POSITION),
        ("game", GAME),
        ("inputs", GRAPH_INPUTS),
        ("probabilities", "<f4", NUM_CARDS),
        ("cards", "<i4", 1 + HAND_SIZE),  # The legal ones: a count, and then the cards.
        ("is_passing", "<i4"),
        ("card", "<i4"),
        ("choices_left", "<i4"),  # The legal cards for the next card of a pass.
        ("advice", ADVICE),  # It is large, so a host clears and reads it only when it asks for it.
        # The rest belongs to one running engine, and stays from call to call.
        ("is_v2", "<i4"),
        ("arrays", "<i4", (len(ARRAYS), 2)),  # An address, and a number of floats.
        ("search_memory", "<i8"),
    ],
    align=True,
)

REFUSALS = Refusals(POSITION_REFUSALS)
BAD_OPTION = REFUSALS.add("bad_rules", *(f"{o.name} is from %d to %d, not %d." for o in OPTIONS))
OTHER_GAME = REFUSALS.add(
    "bad_rules", "heart_points cannot be changed at load: it needs an export of its own."
)
BAD_CYCLE = REFUSALS.add(
    "bad_rules",
    f"pass_cycle has from 1 to {MAX_PASS_CYCLE} directions, not %d.",
    "A direction of pass_cycle is from 0 to 3, not %d.",
)
BAD_RESETS = REFUSALS.add(
    "bad_rules",
    f"reset_totals has at most {MAX_RESETS} totals, not %d.",
    f"reset_totals holds numbers within {MAX_MATCH_POINTS:,} of zero, not %d.",
    "reset_totals gives the total %d twice.",
)
BAD_SAVE = REFUSALS.add(
    "bad_saved_game",
    f"The saved game has format version %d, and this bot reads {GAME_VERSION}.",
    "A game's seed is from 0 to 2**63 - 1.",
    "The saved game cannot be at hand %d with those totals.",
    f"The saved game has %d moves, and a hand has at most {MAX_MOVES}.",
    "The saved game's move %d is not legal.",
)
OTHER_RULES = REFUSALS.add("other_rules", "The game's rules are not this bot's.")
ILLEGAL_MOVE = REFUSALS.add_for_each_rule("Seat %d cannot choose %c: {}. Legal cards: %S.")
HAND_OVER = REFUSALS.add("hand_over", "%c cannot be played: the hand is over.")
HAND_NOT_OVER = REFUSALS.add("hand_not_over", "The hand is not over.")
MATCH_OVER = REFUSALS.add("match_over", "The match is over.")


def rules_numbers(rules: Rules) -> list[int]:
    """A `RULES` record as its numbers."""
    record = np.zeros(1, RULES)[0]
    values = (getattr(rules, option.name) for option in OPTIONS)
    record["options"] = [
        option.words.index(value) if option.words else value
        for option, value in zip(OPTIONS, values, strict=True)
    ]
    record["pass_cycle_length"], record["num_resets"] = (
        len(rules.pass_cycle),
        len(rules.reset_totals),
    )
    for place, word in enumerate(rules.pass_cycle):
        record["pass_cycle"][place] = DIRECTION_NAMES.index(word)
    for place, pair in enumerate(rules.reset_totals.items()):
        record["resets"][place] = pair
    return list(np.frombuffer(record.tobytes(), "<i4").tolist())


def offsets_of(record: Any, *path: str) -> dict[str, int]:
    """Where each field of a record begins, in bytes; or each of a record inside it."""
    start = 0
    for name in path:
        record, start = record[name], start + record.fields[name][1]
    return {name: start + field[1] for name, field in record.fields.items()}
