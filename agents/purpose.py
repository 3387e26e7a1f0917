"""What a move is for, in the words of the game's own advice: duck, drop the queen, empty a suit.

The kernels of clauses.py choose the sentences, and purposes.toml words them.
"""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from kafa.agents.clauses import (
    CLAUSE,
    MAX_CLAUSES,
    NO_CAUSE,
    NO_FORECASTS,
    Clauses,
    Forecasts,
    write_clauses,
)
from kafa.agents.purpose_rules import Code
from kafa.agents.search.candidates import Moves
from kafa.configs.errors import BadInput, choose
from kafa.envs.cards import (
    NUM_SUITS,
    PASS_SIZE,
    RANK_LETTERS,
    SUIT_SYMBOLS,
    Card,
    CardSet,
    cards_in,
    to_card_set,
)
from kafa.envs.engine.table import InfoStates
from kafa.envs.view import View

LANGUAGES = ("en", "tr")


class Clause(NamedTuple):
    """One sentence of a purpose: its key in purposes.toml, and what fills its blanks."""

    code: str
    cards: CardSet
    other: CardSet
    suit: int
    who: int
    n: int
    m: int
    s: int
    digits: int

    @classmethod
    def of(cls, record: Any) -> Self:
        """From a `CLAUSE`."""
        code, *blanks = record.tolist()
        return cls(Code(code).name, *blanks)

    def sentence(self, language: str) -> str:
        language = choose("language", language, LANGUAGES)
        words = phrases()["words"][language]

        def fill(blank: re.Match[str]) -> str:
            name, number = blank[1], getattr(self, blank[1])
            if name in words:
                return str(words[name][number])
            if name not in ("cards", "other"):
                return f"{number / 10**self.digits:.{self.digits}f}".replace(".", words["point"])
            *others, last = map(_symbol, reversed(cards_in(number)))
            return f"{', '.join(others)} {words['and']} {last}" if others else last

        return re.sub(r"{(\w+)}", fill, phrases()[self.code][language])


@dataclass(frozen=True)
class Purpose:
    """Up to four clauses: the plan, what the move costs now, and what it buys."""

    clauses: tuple[Clause, ...]

    @classmethod
    def of(cls, records: Clauses) -> Self:
        """From what `write_clauses` wrote."""
        return cls(tuple(map(Clause.of, records[records["cards"] != 0])))

    @property
    def code(self) -> str:
        return self.clauses[0].code

    @property
    def text(self) -> str:
        return self.text_in("en")

    def text_in(self, language: str) -> str:
        return " ".join(clause.sentence(language) for clause in self.clauses)

    def as_json(self, language: str = "en") -> dict[str, str]:
        return {"code": self.code, "text": self.text_in(language)}


def purpose_of(view: View, cards: Sequence[Card]) -> Purpose:
    """From the cards alone: of one legal card or, during the pass, of all those still to give."""
    most, allowed = (
        (PASS_SIZE - len(view.passed), view.hand) if view.is_passing else (1, view.legal)
    )
    if not 0 < len(cards) <= most or not {*cards} <= {*allowed}:
        raise BadInput("A purpose is of one legal card or, during the pass, of those to give.")
    return purpose_by(view.info_states(), np.array([to_card_set(cards)]), NO_FORECASTS)


def purpose_by(
    root: InfoStates, moves: Moves, forecasts: Forecasts, cause: int = NO_CAUSE
) -> Purpose:
    """Of the first of the `moves`, as `write_clauses` chooses it."""
    clauses = np.zeros(MAX_CLAUSES, CLAUSE)
    write_clauses(root, moves, forecasts, 0, cause, clauses)
    return Purpose.of(clauses)


@cache
def phrases() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("purposes.toml").read_text("utf-8"))


def _symbol(card: Card) -> str:
    return RANK_LETTERS[card // NUM_SUITS].replace("T", "10") + SUIT_SYMBOLS[card % NUM_SUITS]
