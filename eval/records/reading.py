"""Reads one hand: a record's line or row, or one of OpenSpiel's action lines.

Reading settles only what a line says. Whether its moves are legal is for `replay` to find.
"""

from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.settings import RULE_PRESETS, lower_keys, preset_names, validate
from kafa.envs.cards import (
    CARD_NAMES,
    HAND_SIZE,
    NO_CARD,
    NUM_CARDS,
    NUM_SEATS,
    PASS_SIZE,
    card_names,
)
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import DIRECTION_NAMES
from kafa.envs.position import MAX_TOTAL
from kafa.envs.rules import DEFAULT_RULES, Rules
from kafa.eval.records.layouts import Entry
from kafa.eval.records.recorded_cards import (
    BadHand,
    deal_from_plays,
    read_cards,
    read_deal,
    read_passes,
    read_plays,
    words_of,
)
from kafa.eval.records.writing import RECORD_VERSION

OPENSPIEL_RULES = "classic"
"""Action lines name no rules; this is the game that OpenSpiel plays by default."""

_IDS = [str(card) for card in range(NUM_CARDS)]
_PUNCTUATION = str.maketrans(dict.fromkeys(",;\"'[]()", " "))
_DIRECTIONS = {name: direction for direction, name in enumerate(DIRECTION_NAMES)}

_NAME_WIDTH, _SPACE = len("QS "), ord(" ")
_CARD_BY_LETTERS = np.full((256, 256), NO_CARD, np.int8)
for _card, _name in enumerate(CARD_NAMES):
    _CARD_BY_LETTERS[tuple(_name.encode())] = _card
# By direction, the lengths of the texts for the deal, the passes and the plays.
_WRITTEN_LENGTHS = [
    [
        len(card_names(range(size)))
        for size in [HAND_SIZE] * NUM_SEATS + [passed] * NUM_SEATS + [NUM_CARDS]
    ]
    for passed in (0, PASS_SIZE, PASS_SIZE, PASS_SIZE)
]

_Count: TypeAlias = Annotated[int, Field(ge=0)]
_Total: TypeAlias = Annotated[int, Field(ge=-MAX_TOTAL, le=MAX_TOTAL)]
_BY_SEAT = Field(min_length=NUM_SEATS, max_length=NUM_SEATS)


class RecordLine(BaseModel):
    """One line of a record. Each group of cards is one text or a list; a number may be text."""

    model_config = ConfigDict(extra="forbid")

    format_version: Annotated[int, Field(ge=1, le=RECORD_VERSION)] = RECORD_VERSION
    rules: Any = DEFAULT_RULES
    agents: Annotated[tuple[str, ...], _BY_SEAT] | None = None
    deal_index: _Count | None = None
    match: _Count | None = None
    hand: _Count | None = None
    totals: Annotated[list[_Total], _BY_SEAT] | None = None
    dealer: Annotated[_Count, Field(lt=NUM_SEATS)] | None = None
    pass_direction: str
    deal: Annotated[list[Any], _BY_SEAT] | None = None
    passes: Annotated[list[Any], Field(max_length=NUM_SEATS)] | None = None
    plays: Any
    scores: Annotated[list[int], _BY_SEAT] | None = None


class RecordedHand(NamedTuple):
    """What one line says. Every card in it is a valid id."""

    rules: Rules
    direction: int
    deal: bytes
    """52 cards: the 13 of seat 0, then those of seat 1, and so on."""
    moves: bytes
    """The passed cards, seat by seat, and then the plays."""
    fields: RecordLine | None
    """None for an action line, which says nothing more."""
    seats: bytes | None = None
    """Who made each play, if the plays say."""


def parse_hand(entry: Entry) -> RecordedHand:
    """The hand on one line, in any format. Raises `BadInput` if it cannot be read."""
    if not isinstance(entry, str):
        return _read_record(_checked_fields(entry.values()))
    if not entry.startswith("{"):
        return _parse_action_line(entry)
    try:
        fields = RecordLine.model_validate_json(entry)
    except ValidationError:
        fields = _read_fields_leniently(entry)
    return _read_record(fields)


def format_action_line(hand: RecordedHand) -> str:
    in_turn = b"".join([hand.deal[place::HAND_SIZE] for place in range(HAND_SIZE)])
    return f"{hand.direction} {' '.join([_IDS[card] for card in in_turn + hand.moves])}\n"


def _parse_action_line(text: str) -> RecordedHand:
    direction, *words = text.translate(_PUNCTUATION).split() or [text]
    if direction not in ("0", "1", "2", "3"):
        raise BadHand(
            "A line is a JSON object, or OpenSpiel's actions, which start with the pass "
            f"direction (0 to 3). This one starts with {quote(direction)}."
        )
    if len(words) < NUM_CARDS:
        raise BadHand(f"The line is cut off in the deal, after {len(words)} of 52 cards.")
    in_turn, moves = read_cards(words[:NUM_CARDS]), read_cards(words[NUM_CARDS:], first_move=1)
    deal = b"".join([in_turn[seat::NUM_SEATS] for seat in range(NUM_SEATS)])
    return RecordedHand(_preset(OPENSPIEL_RULES), int(direction), deal, moves, None)


def _read_record(fields: RecordLine) -> RecordedHand:
    direction = _DIRECTIONS.get(fields.pass_direction)
    if direction is None:
        direction = _DIRECTIONS[choose("pass direction", fields.pass_direction, DIRECTION_NAMES)]
    rules = _read_rules(fields.rules)

    if cards := _read_cards_as_written(fields, direction):
        return RecordedHand(rules, direction, cards[:NUM_CARDS], cards[NUM_CARDS:], fields)
    deal = read_deal(fields.deal) if fields.deal else None
    passes = read_passes(fields.passes or [], direction)
    plays, seats = read_plays(fields.plays, first_move=len(passes) + 1)
    deal = deal or deal_from_plays(plays, seats, passes, direction)
    return RecordedHand(rules, direction, deal, passes + plays, fields, seats)


def _read_cards_as_written(fields: RecordLine, direction: int) -> bytes | None:
    """The fast path: the deal and the moves, if they are spelt just as kafa writes them."""
    try:
        groups = (
            [*fields.deal, *fields.passes, fields.plays] if fields.deal and fields.passes else []
        )
        if list(map(len, groups)) != _WRITTEN_LENGTHS[direction]:
            return None
        text = " ".join(filter(None, groups)).encode()
    except TypeError:
        return None
    cards = bytearray((len(text) + 1) // _NAME_WIDTH)
    return bytes(cards) if _scan_names(text, cards) else None


@kernel
def _scan_names(text: bytes, cards: bytearray) -> bool:
    for place in range(len(cards)):
        start = place * _NAME_WIDTH
        card = _CARD_BY_LETTERS[text[start], text[start + 1]]
        if card == NO_CARD or (place > 0 and text[start - 1] != _SPACE):
            return False
        cards[place] = card
    return len(text) == len(cards) * _NAME_WIDTH - 1


def _read_fields_leniently(text: str) -> RecordLine:
    """The slow path: keys in any letter case, or else the reason that the line is bad."""
    try:
        values = lower_keys(from_json(text), "Bad record")
    except BadInput:
        raise
    except ValueError as error:
        if str(error).startswith("EOF"):
            raise _cut_off(text) from None
        raise BadHand(f"Not valid JSON: {str(error).replace('line 1 ', '')}.") from None
    return _checked_fields(values)


def _checked_fields(values: dict[str, Any]) -> RecordLine:
    version = values.get("format_version", RECORD_VERSION)
    if str(version).strip() not in (f"{RECORD_VERSION}", f"{RECORD_VERSION}.0"):
        raise BadHand(f"The format version is {quote(version)}; this kafa reads {RECORD_VERSION}.")
    return validate(RecordLine, values, "Bad record")


def _cut_off(text: str) -> BadHand:
    """Blames the first move that the surviving part of a line lacks."""
    reason = "The line is cut off: a whole hand must stand on one line."
    try:
        values = from_json(text, allow_partial="trailing-strings")
        groups = [*values.get("passes", []), values.get("plays", [])]
        words = [word for group in groups for word in words_of(group)]
    except (ValueError, TypeError):
        return BadHand(reason)
    # Half of "2C" is no move, though it would pass for the id 2.
    moves = sum(isinstance(word, int) or len(str(word)) > 1 for word in words)
    has_all_plays = len(words_of(groups[-1])) >= NUM_CARDS and moves == len(words)
    return BadHand(reason, moves + 1 if words and not has_all_plays else None)


def _read_rules(rules: Any) -> Rules:
    """A preset's name or the fields themselves; never a path, as records come from strangers."""
    if isinstance(rules, str):
        return _preset(rules)
    if isinstance(rules, dict) and not any(isinstance(v, list | dict) for v in rules.values()):
        return _custom_rules(tuple(rules.items()))
    raise BadHand(f"The rules are a preset's name or an object of fields, not {quote(rules)}.")


@lru_cache(maxsize=64)
def _preset(name: str) -> Rules:
    return Rules.load(choose("rules preset", name, preset_names(RULE_PRESETS)))


@lru_cache(maxsize=64)
def _custom_rules(fields: tuple[tuple[str, Any], ...]) -> Rules:
    return validate(Rules, lower_keys(dict(fields), "Bad rules"), "Bad rules")
