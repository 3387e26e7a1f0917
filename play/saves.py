"""Matches on disk, one JSON file each. docs/table.md gives the format.

A file holds the keys and the moves. Opening it plays the moves again, which checks them all.
"""

import logging
import re
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from kafa.configs.errors import BadInput, quote
from kafa.configs.files import read_text, write_atomically
from kafa.configs.settings import validate
from kafa.envs.cards import card_names, cards_in, parse_card
from kafa.envs.engine.rng import MAX_SEED
from kafa.envs.rules import Rules
from kafa.play.match import NUM_OPPONENTS, Match, Phase
from kafa.play.refusal import Refusal, no_such_table

SAVE_VERSION = 1
MAX_SAVES = 100
MAX_SAVE_CHARACTERS = 2_000_000
"""The longest match that the engine allows needs a little over half of this."""

_FILE_NAME = re.compile(r"match-([\w-]{22})\.json", re.ASCII)
_Key = Annotated[int, Field(strict=True, ge=0, le=MAX_SEED)]


class _SavedMatch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int
    rules: Rules
    opponents: Annotated[list[str], Field(min_length=NUM_OPPONENTS, max_length=NUM_OPPONENTS)]
    number: _Key
    deals: _Key
    draws: _Key
    hands: Annotated[list[str], Field(min_length=1)]


def format_match(match: Match) -> str:
    hands = [*match.finished_hands, *([] if match.game.is_hand_over else [match.game.tables])]
    saved = _SavedMatch(
        format_version=SAVE_VERSION,
        rules=match.rules,
        opponents=match.opponents,
        number=match.number,
        deals=match.deals,
        draws=match.draws,
        hands=[_moves_of(tables[0]) for tables in hands],
    )
    return saved.model_dump_json(indent=2) + "\n"


def _moves_of(table: Any) -> str:
    passes = [card for passed in table["passed"] for card in cards_in(passed)]
    return card_names([*passes, *table["plays"][: table["num_played"]].tolist()])


def read_match(path: Path) -> Match:
    text = read_text(path, MAX_SAVE_CHARACTERS)
    try:
        values = from_json(text)
    except ValueError as error:
        raise BadInput(f"{path} is not valid JSON: {error}.") from None
    if isinstance(values, dict) and values.get("format_version", SAVE_VERSION) != SAVE_VERSION:
        version = quote(values["format_version"])
        raise BadInput(f"{path} has format version {version}; this kafa reads {SAVE_VERSION}.")
    saved = validate(_SavedMatch, values, str(path))
    match = Match(saved.rules, saved.opponents, saved.number, saved.deals, saved.draws)
    for number, moves in enumerate(saved.hands, 1):
        try:
            if number > 1:
                match.next_hand(match.step)
            match.replay(map(parse_card, moves.split()))
            if match.phase == Phase.PASS and moves.strip():
                raise BadInput("The pass is not complete.")
        except BadInput as error:
            raise BadInput(f"{path}, hand {number}: {error}") from None
    return match


class Saves:
    """The folder of the `MAX_SAVES` matches that were played last. `None` keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._is_failing = False

    def keep(self, table_id: str, match: Match) -> None:
        """A match that cannot be saved goes on in memory, with one warning."""
        if (path := self._path(table_id)) is None:
            return
        try:
            # The keys give the hidden cards away, so the folder is its owner's alone.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, format_match(match))
        except (OSError, BadInput) as error:
            if not self._is_failing:
                logging.getLogger("kafa").warning(
                    "Matches will not survive a restart; --saves names another folder. %s", error
                )
            self._is_failing = True
        else:
            self._is_failing = False

    def open(self, table_id: str) -> Match:
        path = self._path(table_id)
        if path is None or table_id not in self.table_ids():
            raise no_such_table()
        try:
            return read_match(path)
        except BadInput as error:
            # The reason may list hidden cards.
            logging.getLogger("kafa").warning("%s", error)
            raise Refusal(
                HTTPStatus.UNPROCESSABLE_ENTITY,
                "The saved match cannot be read; see the warning in the terminal.",
            ) from None

    def drop(self, table_id: str) -> None:
        if path := self._path(table_id):
            with suppress(OSError):
                path.unlink()

    def drop_oldest(self) -> None:
        for table_id in self.table_ids()[MAX_SAVES:]:
            self.drop(table_id)

    def table_ids(self) -> list[str]:
        """The last one played comes first. Other files in the folder are none of our business."""
        times = {}
        for path in self._folder.glob("*.json") if self._folder else ():
            if name := _FILE_NAME.fullmatch(path.name):
                with suppress(OSError):
                    times[name[1]] = path.stat().st_mtime_ns
        return sorted(times, key=times.__getitem__, reverse=True)

    def _path(self, table_id: str) -> Path | None:
        """An id comes from a request, so only a well-formed one may name a file."""
        name = f"match-{table_id}.json"
        return self._folder / name if self._folder and _FILE_NAME.fullmatch(name) else None
