"""A position is a `View` as JSON: what `kafa advise` reads and `exec:` programs are sent."""

import io
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

import json5
import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.files import as_typed, read_text
from kafa.configs.settings import RULE_PRESETS, lower_keys, preset_names, validate
from kafa.envs.cards import (
    HAND_SIZE,
    NUM_CARDS,
    NUM_SEATS,
    PASS_SIZE,
    TWO_OF_CLUBS,
    Card,
    Seat,
    card_name,
    card_names,
    cards_in,
    parse_card,
    to_card_set,
)
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.scoring import ends_match
from kafa.envs.engine.table import DIRECTION_NAMES, HOLD, new_tables, seat_after
from kafa.envs.hidden import HiddenCards
from kafa.envs.legality import broken_rule, parse_direction
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View

FORMAT_VERSION = 1
MAX_POSITION_CHARACTERS = 1 << 16
MAX_JSON5_CHARACTERS = 1 << 12
"""Without comments and spaces. That is twice the longest position, and json5 is slow."""
MAX_TOTAL = 10**7

_STRING_OR_FILLER = re.compile(
    r"""("(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?)|(?:\s|//[^\r\n]*|/\*.*?(?:\*/|\Z))++""", re.DOTALL
)
_SEPARATORS = re.compile(r"[\s,;]+")


def position_of(view: View) -> dict[str, Any]:
    """The view as JSON values, with cards as text. `parse_position` gives the view back.

    `phase`, `legal` and `trick` follow from the rest. They are there so that a program can
    play without knowing the rules.
    """
    return {
        "format_version": FORMAT_VERSION,
        "seat": view.seat,
        "phase": "pass" if view.is_passing else "play",
        "legal": _card_texts(view.legal),
        "hand": _card_texts(view.hand),
        "trick": _play_texts(view.trick),
        "plays": _play_texts(view.plays),
        "pass_direction": view.pass_direction,
        "passed": _card_texts(view.passed),
        "received": _card_texts(view.received),
        "totals": list(view.totals),
        "rules": view.rules.model_dump(),
    }


def read_position(path: str | Path, rules: RulesLike | None = None) -> View:
    """The view in a JSON file, or on standard input if `path` is `"-"`. See `parse_position`."""
    typed = None
    if path == "-":
        # Enough to pass the limit in any encoding, and no more: the stream may be endless.
        most = 4 * (MAX_POSITION_CHARACTERS + 2)
        typed = io.BytesIO(sys.stdin.buffer.read(most) if sys.stdin else b"")
        path = "Standard input"
    return parse_position(read_text(path, MAX_POSITION_CHARACTERS, typed), rules, where=str(path))


def parse_position(
    position: str | Mapping[str, Any],
    rules: RulesLike | None = None,
    *,
    where: str = "The position",
) -> View:
    """The view of the seat to act, from JSON text or values. An impossible one says why.

    Without `rules`, the position's own apply, or else Maça Kızı's. If both are given they
    must agree.
    """
    values = _parse_json(position, where) if isinstance(position, str) else position
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise BadInput(f"{where}: a position is a JSON object, not {quote(values)}.")
    given = {key: value for key, value in lower_keys(values, where).items() if value is not None}
    version = given.get("format_version", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise BadInput(
            f"{where} has format version {quote(version)}; this kafa reads {FORMAT_VERSION}."
        )
    fields = validate(_Fields, given, where)
    stated = View(
        seat=fields.seat,
        hand=tuple(sorted(fields.hand)),
        legal=(),
        passed=tuple(sorted(fields.passed)),
        received=tuple(sorted(fields.received)),
        plays=fields.plays,
        pass_direction=fields.pass_direction,
        totals=fields.totals,
        rules=_agreed_rules(fields.rules, rules, where),
    )
    try:
        view = _with_legal_cards(stated)
        _check_derived_fields(fields, view)
    except BadInput as error:
        raise BadInput(f"{where} is impossible. {error}") from None
    return view


def _card_texts(cards: Iterable[Card]) -> list[str]:
    return [card_name(card) for card in cards]


def _play_texts(plays: Iterable[tuple[Seat, Card]]) -> list[list[int | str]]:
    return [[seat, card_name(card)] for seat, card in plays]


# Reading the fields, as people and programs write them.


def _parse_json(text: str, where: str) -> object:
    def refuse_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if key in values:
                raise BadInput(f"{where}: the key {quote(key)} is given twice.")
            values[key] = value
        return values

    if len(text) > MAX_POSITION_CHARACTERS:
        raise BadInput(
            f"{where} is too large: the limit is {MAX_POSITION_CHARACTERS:,} characters."
        )
    text = as_typed(text)
    if not text.strip():
        raise BadInput(f"{where} is empty.")
    try:
        try:
            return json.loads(text, object_pairs_hook=refuse_repeats)
        except json.JSONDecodeError:
            if len(text) > MAX_JSON5_CHARACTERS:
                text = _STRING_OR_FILLER.sub(lambda found: found[1] or " ", text)
            if len(text) > MAX_JSON5_CHARACTERS:
                raise
        return json5.loads(text, object_pairs_hook=refuse_repeats)
    except BadInput:
        raise
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{where} is not valid JSON: {error}.") from None


def _listed(field: str, value: object) -> list[Any]:
    """A list, or text such as `"2C, 3C"` as one."""
    if isinstance(value, str):
        return [word for word in _SEPARATORS.split(value) if word]
    if not isinstance(value, list | tuple):
        raise BadInput(f"{field} is a list, not {quote(value)}.")
    return list(value)


def _whole_number(value: object) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,9}\s*", value):
        return int(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None


def _read_card(field: str, value: object) -> Card:
    try:
        return parse_card(
            _whole_number(value) if isinstance(value, float) and value.is_integer() else value
        )
    except BadInput as error:
        raise BadInput(f"in {field}, {error}") from None


def _read_cards(value: object, info: ValidationInfo) -> tuple[Card, ...]:
    field = str(info.field_name)
    return tuple(_read_card(field, card) for card in _listed(field, value))


def _read_seat(value: object) -> Seat:
    seat = _whole_number(value.lower().removeprefix("player_") if isinstance(value, str) else value)
    if seat is None or not 0 <= seat < NUM_SEATS:
        raise BadInput(f"a seat is 0, 1, 2 or 3, not {quote(value)}.")
    return seat


def _read_plays(value: object, info: ValidationInfo) -> tuple[tuple[Seat, Card], ...]:
    field, plays = str(info.field_name), []
    for play in _listed(field, value):
        if not isinstance(play, list | tuple) or len(play) != 2:
            raise BadInput(
                f'{field} holds [seat, card] pairs such as [0, "2C"], not {quote(play)}.'
            )
        seat, card = play
        plays.append((_read_seat(seat), _read_card(field, card)))
    return tuple(plays)


def _read_totals(value: object) -> tuple[int | None, ...]:
    totals = tuple(_whole_number(total) for total in _listed("totals", value))
    if len(totals) != NUM_SEATS or any(total is None or abs(total) > MAX_TOTAL for total in totals):
        raise BadInput(
            f"totals is four whole numbers within ±{MAX_TOTAL:,}, by seat, not {quote(value)}."
        )
    return totals


def read_inline_rules(value: object) -> Rules:
    """A preset's name or the fields themselves. Never a path, as these come from strangers."""
    if isinstance(value, Mapping):
        return validate(Rules, lower_keys(value, "rules"), "rules")
    return Rules.load(choose("rules preset", value, preset_names(RULE_PRESETS)))


def _one_of(kind: str, words: Iterable[str]) -> BeforeValidator:
    return BeforeValidator(lambda word: choose(kind, word, words))


_Cards = Annotated[tuple[Card, ...], BeforeValidator(_read_cards)]
_Plays = Annotated[tuple[tuple[Seat, Card], ...], BeforeValidator(_read_plays)]


class _Fields(BaseModel):
    """A position's keys, each read but not yet held against the others."""

    model_config = ConfigDict(extra="forbid")

    seat: Annotated[Seat, BeforeValidator(_read_seat)]
    hand: _Cards
    pass_direction: Annotated[str, _one_of("pass direction", DIRECTION_NAMES)]
    plays: _Plays = ()
    passed: _Cards = ()
    received: _Cards = ()
    totals: Annotated[tuple[int, ...], BeforeValidator(_read_totals)] = (0,) * NUM_SEATS
    rules: Annotated[Rules | None, BeforeValidator(read_inline_rules)] = None
    phase: Annotated[str | None, _one_of("phase", ("pass", "play"))] = None
    legal: _Cards | None = None
    trick: _Plays | None = None
    format_version: int = FORMAT_VERSION
    last_hand: Any = None
    """The benchmark sends it to programs. It is no part of the view."""


def _agreed_rules(own: Rules | None, asked: RulesLike | None, where: str) -> Rules:
    if asked is None:
        return own or Rules.load(DEFAULT_RULES)
    rules = Rules.load(asked)
    if own is not None and own != rules:
        raise BadInput(
            f"{where} carries its own rules ({own.name}), which differ from those asked for "
            f"({rules.name}) in {', '.join(own.differences(rules))}."
        )
    return rules


def _check_derived_fields(fields: _Fields, view: View) -> None:
    if fields.phase == "play" and view.is_passing:
        raise BadInput("With no plays yet, give passed or received to show that the pass is over.")
    derived = position_of(view)
    stated = {
        "phase": fields.phase,
        "legal": None if fields.legal is None else _card_texts(sorted(fields.legal)),
        "trick": None if fields.trick is None else _play_texts(fields.trick),
    }
    for field, value in stated.items():
        if value is not None and value != derived[field]:
            raise BadInput(
                f"Its {field} is {json.dumps(value)}, but the rest of it makes that "
                f"{json.dumps(derived[field])}. Correct {field}, or leave it out."
            )


# Whether a position could arise in a real hand. The engine replays its plays, with each seat
# holding just the cards that it is known to have held.


def _with_legal_cards(view: View) -> View:
    """`view` with its legal cards filled in, if its seat can be the one to act."""
    direction = parse_direction(view.pass_direction, view.rules)
    _check_repeats(view)
    _check_pass_sizes(view, direction)
    _check_hand_size(view)
    _check_totals(view)
    if view.is_passing:
        legal = _cards_to_pass(view)
    else:
        _check_passed_cards(view, seat_after(view.seat, direction))
        legal = _replay(view, seat_after(view.seat, direction))
    view = replace(view, legal=legal)
    HiddenCards(view)
    return view


def _played_by(view: View, seat: Seat) -> list[Card]:
    return [card for player, card in view.plays if player == seat]


def _check_repeats(view: View) -> None:
    played = [card for _, card in view.plays]
    for places, cards in (
        ("hand", view.hand),
        ("plays", played),
        ("passed", view.passed),
        ("received", view.received),
        ("hand and plays", [*view.hand, *played]),
        ("hand and passed", [*view.hand, *view.passed]),
        ("passed and received", [*view.passed, *view.received]),
    ):
        for card, times in Counter(cards).items():
            if times > 1:
                raise BadInput(f"{card_name(card)} is repeated: it is {times} times in {places}.")


def _check_pass_sizes(view: View, direction: int) -> None:
    if direction == HOLD and (view.passed or view.received):
        raise BadInput("Nobody passes in a hold hand, so passed and received must be empty.")
    has_begun_play = bool(view.plays or view.received)
    if len(view.passed) > PASS_SIZE or (has_begun_play and 0 < len(view.passed) < PASS_SIZE):
        raise BadInput(f"A seat passes 3 cards, but passed has {len(view.passed)}.")
    if len(view.received) not in (0, PASS_SIZE):
        raise BadInput(f"A seat receives 3 cards, but received has {len(view.received)}.")


def _check_hand_size(view: View) -> None:
    if len(view.plays) == NUM_CARDS:
        raise BadInput("All 52 cards have been played: the hand is over.")
    if len(view.passed) in range(1, PASS_SIZE):
        gone, verb = len(view.passed), "passed"
    else:
        gone, verb = len(_played_by(view, view.seat)), "played"
    if not view.is_passing and len(view.hand) != HAND_SIZE - gone:
        raise BadInput(
            f"Seat {view.seat} has {verb} {gone} of its 13 cards, so its hand must hold "
            f"{HAND_SIZE - gone}, not {len(view.hand)}."
        )


def _check_totals(view: View) -> None:
    if ends_match(new_tables(view.rules)[0]["rules"], np.array(view.totals, np.int32), 0):
        is_tied = view.totals.count(min(view.totals)) > 1
        raise BadInput(
            f"A total of {max(view.totals)} would have ended the match, since match_points is "
            f"{view.rules.match_points}{' and tie_break is off' * is_tied} in these rules."
        )


def _cards_to_pass(view: View) -> tuple[Card, ...]:
    if len(view.passed) == PASS_SIZE:
        raise BadInput(
            f"Seat {view.seat} has passed its 3 cards and has no move until it receives 3. "
            "Add those to its hand."
        )
    return view.hand


def _check_passed_cards(view: View, receiver: Seat) -> None:
    for player, card in view.plays:
        if card in view.passed and player != receiver:
            raise BadInput(
                f"Seat {view.seat} passed {card_name(card)} {view.pass_direction} to seat "
                f"{receiver}, so seat {player} cannot have played it."
            )
    if strays := set(view.received) - {*view.hand, *_played_by(view, view.seat)}:
        raise BadInput(
            f"Seat {view.seat} received {card_names(sorted(strays))}, which it neither holds "
            "nor has played."
        )


def _replay(view: View, receiver: Seat) -> tuple[Card, ...]:
    """The legal cards after the plays, each of which must be in turn and legal."""
    table = new_tables(view.rules)[0]
    known = [to_card_set(_played_by(view, seat)) for seat in range(NUM_SEATS)]
    known[view.seat] |= to_card_set(view.hand)
    known[receiver] |= to_card_set(view.passed)
    leader = view.plays[0][0] if view.plays else view.seat
    holder = next((seat for seat, cards in enumerate(known) if cards >> TWO_OF_CLUBS & 1), None)
    if holder is None and leader != view.seat:
        known[leader] |= 1 << TWO_OF_CLUBS
    elif holder != leader:
        fault = f"seat {leader} lacks it" if holder is None else f"that is seat {holder}"
        raise BadInput(f"Seat {leader} cannot lead the first trick: 2C's holder does, and {fault}.")

    table["hands"] = known
    start_hand(table, HOLD)
    for number, (seat, card) in enumerate(view.plays, start=1):
        if seat != table["turn"]:
            raise BadInput(
                f"Play {number} ({card_name(card)}) is by seat {seat}, but {_whose_turn(table)}."
            )
        if not int(table["legal"]) >> card & 1:
            raise BadInput(
                f"Play {number} ({card_name(card)} by seat {seat}) is illegal: "
                f"{broken_rule(table, card)}, and it held {card_names(cards_in(table['legal']))}."
            )
        apply_card(table, card)
    if table["turn"] != view.seat:
        raise BadInput(f"Seat {view.seat} is not to act: {_whose_turn(table)}.")
    return cards_in(table["legal"])


def _whose_turn(table: Any) -> str:
    if table["num_played"] and not table["trick"]:
        return f"seat {table['turn']} won the last trick and leads"
    return f"it is seat {table['turn']}'s turn"
