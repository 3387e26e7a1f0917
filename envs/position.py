"""A position is a `View` as JSON: what `kafa advise` reads and `exec:` programs are sent."""

import io
import json
import re
import sys
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

import json5
import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.files import as_typed, read_text
from kafa.configs.settings import RULE_PRESETS, lower_keys, preset_names, validate
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Card, Seat, card_name, parse_card
from kafa.envs.engine.table import DIRECTION_NAMES, new_tables
from kafa.envs.legality import parse_direction
from kafa.envs.position_check import ANY_PHASE, MAX_TOTAL, POSITION, REFUSALS, check_position
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View

FORMAT_VERSION = 1
MAX_POSITION_CHARACTERS = 1 << 16
MAX_JSON5_CHARACTERS = 1 << 12
"""Without comments and spaces. That is twice the longest position, and json5 is slow."""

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
    rules = _agreed_rules(fields.rules, rules, where)
    try:
        view = _view_of(fields, rules)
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


def _view_of(fields: _Fields, rules: Rules) -> View:
    stated, info = np.zeros(1, POSITION)[0], new_tables(rules)[0]
    stated["seat"], stated["totals"] = fields.seat, fields.totals
    stated["pass_direction"] = parse_direction(fields.pass_direction, rules)
    # A list that is too long is cut here, and then refused for its count.
    for row, cards in zip(
        stated["lists"], (fields.hand, fields.passed, fields.received), strict=False
    ):
        row[: 1 + len(cards)] = [len(cards), *cards][: len(row)]
    stated["num_plays"] = len(fields.plays)
    stated["plays"][: len(fields.plays)] = np.reshape(fields.plays[:NUM_CARDS], (-1, 2))
    if (refusal := check_position(stated, ANY_PHASE, info))[0]:
        raise BadInput(REFUSALS.words(refusal))
    return View.from_table(info, fields.seat)
