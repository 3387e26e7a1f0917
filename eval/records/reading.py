"""Reads one hand: a record's fields, or one of OpenSpiel's action lines.

Reading settles only what a line says. Whether its moves are legal is for `replay` to find.
"""

import json
import re
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.settings import lower_keys, validate
from kafa.envs.cards import (
    CARD_NAMES,
    HAND_SIZE,
    NO_CARD,
    NUM_CARDS,
    NUM_SEATS,
    PASS_SIZE,
    card_name,
    card_names,
    parse_card,
)
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import DIRECTION_NAMES, HOLD
from kafa.envs.position import read_inline_rules
from kafa.envs.position_check import MAX_TOTAL
from kafa.envs.rules import DEFAULT_RULES, Rules
from kafa.eval.records.writing import RECORD_VERSION

OPENSPIEL_RULES = "classic"
"""Action lines name no rules; this is the game that OpenSpiel plays by default."""

_PUNCTUATION = str.maketrans(dict.fromkeys(",;\"'[]()", " "))
_DIRECTIONS = {name: direction for direction, name in enumerate(DIRECTION_NAMES)}

_COMMON_SPELLINGS = {
    spelling: card
    for card, name in enumerate(CARD_NAMES)
    for spelling in (name, name.lower(), str(card))
}
_COMPASS = ("north", "east", "south", "west")
_SEAT_BY_NAME = {
    spelling: seat for seat, name in enumerate(_COMPASS) for spelling in (str(seat), name, name[0])
}

_RANK, _SUIT = "(?:10|[2-9TJQKA])", "[CDHS♣♦♥♠♧♢♡♤][\ufe0e\ufe0f]?"
_CARD = re.compile(_RANK + _SUIT, re.IGNORECASE)
_RUN_OF_CARDS = re.compile(f"(?:{_RANK}{_SUIT}){{2,}}", re.IGNORECASE)
_SEATED_PLAY = re.compile(
    rf"({'|'.join(_COMPASS)}|[0-3NESW])(?::(\S+)|[ =-]?({_RANK}{_SUIT})) ?", re.IGNORECASE
)
_SEPARATORS = str.maketrans(dict.fromkeys(",;/|()[]", " "))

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


class BadHand(BadInput):
    """Why a line is no legal hand, and at which move, counting from 1, if one is to blame."""

    def __init__(self, reason: str, move: int | None = None) -> None:
        super().__init__(reason)
        self.move = move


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
    unread: tuple[str, ...] = ()
    """Keys that are not the record's."""


def parse_line(text: str) -> RecordedHand:
    """The hand on a JSON line or an action line. Raises `BadInput` if it cannot be read."""
    if not text.startswith("{"):
        return _parse_action_line(text)
    try:
        fields = RecordLine.model_validate_json(text)
    except ValidationError:  # Keys in another letter case, extra keys, or a bad line.
        return parse_fields(_parse_json(text))
    return _read_record(fields)


def parse_fields(values: dict[str, Any]) -> RecordedHand:
    """The hand in a JSON object or a CSV row."""
    values = lower_keys(values, "Bad record")
    version = values.get("format_version", RECORD_VERSION)
    if str(version).strip() not in (f"{RECORD_VERSION}", f"{RECORD_VERSION}.0"):
        raise BadHand(f"The format version is {quote(version)}; this kafa reads {RECORD_VERSION}.")
    unread = tuple(key for key in values if key not in RecordLine.model_fields)
    known = {key: value for key, value in values.items() if key not in unread}
    return _read_record(validate(RecordLine, known, "Bad record"))._replace(unread=unread)


def _parse_json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if str(error).startswith("EOF"):
            raise BadHand("The line is cut off: a whole hand must stand on one line.") from None
        raise BadHand(f"Not valid JSON: {str(error).replace('line 1 ', '')}.") from None


def _parse_action_line(text: str) -> RecordedHand:
    direction, *words = text.translate(_PUNCTUATION).split() or [text]
    if direction not in ("0", "1", "2", "3"):
        raise BadHand(
            "A line is a JSON object, or OpenSpiel's actions, which start with the pass "
            f"direction (0 to 3). This one starts with {quote(direction)}."
        )
    if len(words) < NUM_CARDS:
        raise BadHand(f"The line is cut off in the deal, after {len(words)} of 52 cards.")
    in_turn, moves = _read_cards(words[:NUM_CARDS]), _read_cards(words[NUM_CARDS:], first_move=1)
    deal = b"".join([in_turn[seat::NUM_SEATS] for seat in range(NUM_SEATS)])
    return RecordedHand(read_rules(OPENSPIEL_RULES), int(direction), deal, moves, None)


def _read_record(fields: RecordLine) -> RecordedHand:
    direction = _DIRECTIONS.get(fields.pass_direction)
    if direction is None:
        direction = _DIRECTIONS[choose("pass direction", fields.pass_direction, DIRECTION_NAMES)]
    rules = read_rules(fields.rules)

    if cards := _read_cards_as_written(fields, direction):
        return RecordedHand(rules, direction, cards[:NUM_CARDS], cards[NUM_CARDS:], fields)
    deal = _read_deal(fields.deal) if fields.deal else None
    passes = _read_passes(fields.passes or [], direction)
    plays, seats = _read_plays(fields.plays, first_move=len(passes) + 1)
    deal = deal or _deal_from_plays(plays, seats, passes, direction)
    return RecordedHand(rules, direction, deal, passes + plays, fields, seats)


def read_rules(rules: Any) -> Rules:
    """The same `Rules` object for the same text, since batches are told apart by identity."""
    if not isinstance(rules, str | dict):
        raise BadHand(f"The rules are a preset's name or an object of fields, not {quote(rules)}.")
    return _preset(rules) if isinstance(rules, str) else _custom_rules(json.dumps(rules))


_preset = lru_cache(maxsize=64)(read_inline_rules)


@lru_cache(maxsize=64)
def _custom_rules(text: str) -> Rules:
    return read_inline_rules(json.loads(text))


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


# Cards, in all the ways that logs spell them.


def words_of(cards: Any) -> list[Any]:
    """One word a card, from a list or from text such as `2C 3C`, `2C,3C` or `2C3C`."""
    if isinstance(cards, list):
        return cards
    if not isinstance(cards, str):
        raise BadHand(f"Cards are one text or a list, not {quote(cards)}.")
    words = cards.translate(_SEPARATORS).split()
    if max(map(len, words), default=0) <= len("10H"):
        return words
    runs = (_CARD.findall(word) if _RUN_OF_CARDS.fullmatch(word) else [word] for word in words)
    return [word for run in runs for word in run]


def _read_cards(cards: Any, first_move: int | None = None) -> bytes:
    """Card ids. Without `first_move`, they belong to the deal."""
    words = words_of(cards)
    try:
        return bytes(map(_COMMON_SPELLINGS.__getitem__, words))
    except (KeyError, TypeError):
        pass
    ids = bytearray()
    for place, word in enumerate(words):
        try:
            ids.append(parse_card(word))
        except BadInput as error:
            if first_move is None:
                raise BadHand(f"In the deal, {error}") from None
            raise BadHand(str(error), first_move + place) from None
    return bytes(ids)


def _read_deal(deal: list[Any]) -> bytes:
    hands = [_read_cards(listed) for listed in deal]
    for seat, cards in enumerate(hands):
        if len(cards) != HAND_SIZE:
            raise BadHand(f"The deal gives seat {seat} {len(cards)} cards, not {HAND_SIZE}.")
    return b"".join(hands)


def _read_passes(passes: list[Any], direction: int) -> bytes:
    if direction == HOLD:
        if any(passes):
            raise BadHand("No cards are passed when the direction is hold.", move=1)
        return b""
    moves = b""
    for seat in range(NUM_SEATS):
        move = len(moves) + 1
        cards = _read_cards(passes[seat], move) if seat < len(passes) else b""
        if len(cards) != PASS_SIZE:
            raise BadHand(f"Seat {seat} passes {len(cards)} cards, not {PASS_SIZE}.", move)
        moves += cards
    return moves


def _read_plays(plays: Any, first_move: int) -> tuple[bytes, bytes | None]:
    """The cards, and their seats if the plays name them: `0:2C`, `N2C` or `[0, "2C"]`."""
    words = words_of(plays)
    if words and isinstance(words[0], list | dict):
        pairs = [_pair(play, first_move + place) for place, play in enumerate(words)]
    elif _SEATED_PLAY.match(text := " ".join(map(str, words)).replace(": ", ":")):
        pairs = _pairs_in(text, first_move)
    else:
        return _read_cards(words, first_move), None
    seats = bytearray()
    for place, (name, _) in enumerate(pairs):
        if (seat := _SEAT_BY_NAME.get(str(name).strip().lower())) is None:
            reason = f"A seat is 0 to 3, or N, E, S or W, not {quote(name)}."
            raise BadHand(reason, first_move + place)
        seats.append(seat)
    return _read_cards([card for _, card in pairs], first_move), bytes(seats)


def _pair(play: Any, move: int) -> tuple[Any, Any]:
    if isinstance(play, dict) and play.keys() >= {"seat", "card"}:
        return play["seat"], play["card"]
    if isinstance(play, list) and len(play) == 2:
        return play[0], play[1]
    raise BadHand(f'A play with its seat is a pair such as [0, "2C"], not {quote(play)}.', move)


def _pairs_in(text: str, first_move: int) -> list[tuple[Any, Any]]:
    pairs: list[tuple[Any, Any]] = []
    start = 0
    while start < len(text):
        if not (play := _SEATED_PLAY.match(text, start)):
            word = quote(text[start:].partition(" ")[0])
            reason = f"{word} is not a seat (0 to 3, or N, E, S or W) and a card, as 0:2C is."
            raise BadHand(reason, first_move + len(pairs))
        pairs.append((play[1], play[2] or play[3]))
        start = play.end()
    return pairs


def _deal_from_plays(plays: bytes, seats: bytes | None, passes: bytes, direction: int) -> bytes:
    """A seat was dealt what it played or passed, less what it received."""
    if seats is None:
        raise BadHand("The deal is missing. Give it, or name each play's seat, as in 0:2C 1:JC.")
    hands: list[list[int]] = [[] for _ in range(NUM_SEATS)]
    for move, (seat, card) in enumerate(zip(seats, plays, strict=True), 1):
        if card in plays[: move - 1]:
            raise BadHand(f"{card_name(card)} is played twice.", len(passes) + move)
        hands[seat].append(card)
    for seat, hand in enumerate(hands):
        if len(hand) != HAND_SIZE:
            raise BadHand(f"Seat {seat} plays {len(hand)} cards, not {HAND_SIZE}.")
    for place, card in enumerate(passes):
        giver = place // PASS_SIZE
        receiver = (giver + direction) % NUM_SEATS
        if card in passes[:place]:
            raise BadHand(f"{card_name(card)} is passed twice.", place + 1)
        if card not in hands[receiver]:
            raise BadHand(
                f"Seat {giver} passes {card_name(card)} to seat {receiver}, "
                f"but seat {seats[plays.index(card)]} plays it.",
                place + 1,
            )
        hands[receiver].remove(card)
        hands[giver].append(card)
    return b"".join(bytes(sorted(hand)) for hand in hands)
