"""Matches on disk, one JSON file each. docs/table.md gives the format.

A file holds the RNG keys and the moves. Opening it plays the moves again, which checks them all.
Several servers may share a folder, so a write is a compare-and-swap under the folder's lock.
"""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from kafa.configs.errors import BadInput, quote
from kafa.configs.files import read_text, retry_while_held, write_atomically
from kafa.configs.settings import validate
from kafa.envs.cards import card_names, cards_in, parse_card
from kafa.envs.engine.rng import MAX_SEED
from kafa.envs.rules import Rules
from kafa.play.match import NUM_OPPONENTS, Match, Phase, Refusal, every_option, no_such_table

SAVE_VERSION = 3
MAX_SAVE_CHARACTERS = 4_000_000
"""Enough for the longest match that the engine allows, with a hint at every move."""

_RULES_ADDED_SINCE = {1: {"pass_cycle", "reset_totals", "tie_break"}, 2: set(), 3: set()}
"""By version, the options that it did not have. Its matches were played under their defaults."""
_FILE_NAME = re.compile(r"match-([\w-]{22})\.json", re.ASCII)
_LOCK_SECONDS = 5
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
    hints: dict[Annotated[str, Field(pattern=r"^[0-9]{1,5}\.[0-9]{1,2}$")], str] = {}


def format_match(match: Match) -> str:
    hands = [*match.finished_hands, *([] if match.game.is_hand_over else [match.game.tables])]
    saved = {
        "format_version": SAVE_VERSION,
        "rules": every_option(match.rules),
        "opponents": match.opponents,
        "number": match.number,
        "deals": match.deal_key,
        "draws": match.agent_key,
        "hands": [_moves_of(tables[0]) for tables in hands],
        "hints": {
            f"{hand}.{trick}": card_names(cards) for (hand, trick), cards in match.hints.items()
        },
    }
    return json.dumps(saved, indent=2) + "\n"


def _moves_of(table: Any) -> str:
    passes = [card for passed in table["passed"] for card in cards_in(passed)]
    return card_names([*passes, *table["plays"][: table["num_played"]].tolist()])


def read_match(path: Path) -> Match:
    return _parse_match(read_text(path, MAX_SAVE_CHARACTERS), path)


def _parse_match(text: str, path: Path) -> Match:
    try:
        values = from_json(text)
    except ValueError as error:
        raise BadInput(f"{path} is not valid JSON: {error}.") from None
    version = values.get("format_version", 1) if isinstance(values, dict) else 1
    if version not in list(_RULES_ADDED_SINCE):
        raise BadInput(
            f"{path} has format version {quote(version)}; this kafa reads 1 to {SAVE_VERSION}."
        )
    saved = validate(_SavedMatch, values, str(path))
    # A default in place of a lost key would score the match under other rules.
    required = Rules.model_fields.keys() - _RULES_ADDED_SINCE[version]
    if missing := required - values["rules"].keys():
        raise BadInput(f"{path}: rules.{min(missing)} is missing.")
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
    for place, cards in saved.hints.items():
        hand, trick = map(int, place.split("."))
        try:
            match.hints[hand, trick] = tuple(sorted(map(parse_card, cards.split())))
        except BadInput as error:
            raise BadInput(f"{path}, hint {place}: {error}") from None
    return match


class SaveFile:
    """One match's file, and what this server last read or wrote there. No `path` keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.is_behind = False
        """Whether the last write failed, so that some moves are in memory alone."""
        self._seen: str | None = None

    def read(self) -> Match:
        self._seen = self._text()
        if self.path is None or self._seen is None:
            raise no_such_table()
        return _parse_match(self._seen, self.path)

    def has_changed(self) -> bool:
        """Whether another server has played on, or deleted the match.

        A folder that has gone, or is closed to us, is a fault of the disk and not a player's wish.
        """
        try:
            if not (self.path and self.path.parent.is_dir()):
                return False
            text = self._text()
        except OSError:
            return False
        except BadInput:
            return self._seen is not None
        return text != self._seen and not (text is None and self.is_behind)

    def write(self, match: Match) -> None:
        """A match that cannot be saved goes on in memory, with one warning."""
        if self.path is None:
            return
        try:
            had_folder = self.path.parent.is_dir()
            with _locked(self.path.parent):
                if had_folder and self.has_changed():
                    raise Refusal(HTTPStatus.CONFLICT, "This match has moved on at another server.")
                write_atomically(self.path, text := format_match(match))
        except Refusal:
            raise
        except (OSError, BadInput) as error:
            if not self.is_behind:
                logging.getLogger("kafa").warning(
                    "This match will not survive a restart; --saves names another folder. %s", error
                )
            self.is_behind = True
        else:
            self._seen, self.is_behind = text, False

    def delete(self) -> None:
        try:
            if self.path and self.path.is_file():
                with _locked(self.path.parent):
                    retry_while_held(Path.unlink, self.path)
        except OSError as error:
            raise Refusal(
                HTTPStatus.INTERNAL_SERVER_ERROR,
                f"The saved match cannot be deleted: {error.strerror or 'its folder is busy'}.",
            ) from None

    def _text(self) -> str | None:
        if self.path is None or not self.path.is_file():
            return None
        return read_text(self.path, MAX_SAVE_CHARACTERS)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # The keys give the hidden cards away, so the folder is its owner's alone.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / ".lock", timeout=_LOCK_SECONDS):
        yield


class Saves:
    """The folder of saved matches. Other files in it are none of our business."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def file(self, table_id: str) -> SaveFile:
        """An id comes from a request, so only a well-formed one may name a file."""
        name = f"match-{table_id}.json"
        is_ours = _FILE_NAME.fullmatch(name)
        return SaveFile(self._folder / name if self._folder and is_ours else None)

    def last_played(self) -> dict[str, float]:
        """When each match was saved, by its table's id. The latest comes first."""
        times = {}
        for path in self._folder.glob("*.json") if self._folder else ():
            if name := _FILE_NAME.fullmatch(path.name):
                with suppress(OSError):
                    times[name[1]] = path.stat().st_mtime
        return dict(sorted(times.items(), key=lambda entry: -entry[1]))
