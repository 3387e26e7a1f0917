"""What an environment does with a card that the rules forbid: refuse it, or play another."""

import warnings
from typing import Any

import numpy as np

from kafa.configs.errors import choose, quote
from kafa.envs.cards import NUM_CARDS, Card
from kafa.envs.engine.cardsets import lowest
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import Cards, Tables
from kafa.envs.running.legality import IllegalAction, check_action, describe_illegal
from kafa.envs.running.stepping import CardSets, Flags, count_illegal

ILLEGAL_MODES = ("raise", "substitute")
ILLEGAL_FLAG = "illegal_action"


class Referee:
    """Under "substitute" the lowest legal card is played. What is no card is always refused."""

    def __init__(self, illegal: str) -> None:
        self.substitutes = choose("illegal mode", illegal, ILLEGAL_MODES) == "substitute"
        self._has_warned = False

    def replace(self, table: Any, card: Card, where: str = "") -> Card:
        """The card to play in place of an illegal one."""
        if not self.substitutes:
            raise IllegalAction(where + describe_illegal(table, card))
        if not self._has_warned:
            warnings.warn(
                f"{where}{describe_illegal(table, card)} The lowest legal card is played "
                "instead, here and from now on. Choose actions with the action mask.",
                stacklevel=3,
            )
            self._has_warned = True
        return lowest(table["legal"])

    def check(
        self, tables: Tables, legal: CardSets, actions: Any, skipped: Flags | None = None
    ) -> tuple[Cards, Flags]:
        """A card from each table's `legal` set, and which of them are substitutes.

        At `skipped` tables any integer will do, and it must not be played.
        """
        given = _as_integers(actions, len(tables))
        cards, is_illegal = given.astype(np.int64), np.empty(len(tables), np.bool_)
        has_illegal = count_illegal(legal, cards, is_illegal) > 0
        if skipped is not None:
            is_illegal &= ~skipped
            has_illegal = bool(is_illegal.any())
        if has_illegal:
            is_no_card = is_illegal & ((cards < 0) | (cards >= NUM_CARDS))
            row = int(np.argmax(is_no_card if is_no_card.any() else is_illegal))
            where = f"Table {row}: " if len(tables) > 1 else ""
            if is_no_card[row]:
                try:
                    check_action(tables[row], int(given[row]))
                except IllegalAction as error:
                    raise IllegalAction(f"{where}{error}") from None
            self.replace(tables[row], int(cards[row]), where)
            _substitute(tables, cards, is_illegal)
        return cards, is_illegal


def _as_integers(actions: Any, size: int) -> Any:
    try:
        given = np.asarray(actions)
    except (ValueError, TypeError, RuntimeError) as error:
        raise IllegalAction(f"Actions must form an array, not {quote(actions)}: {error}") from None
    if given.shape != (size,):
        raise IllegalAction(f"Actions must have shape ({size},), one a table, not {given.shape}.")
    if given.dtype.kind not in "iu":
        raise IllegalAction(f"Actions must be integer card ids, not of type {given.dtype}.")
    return given


@kernel
def _substitute(tables: Tables, cards: Cards, is_illegal: Flags) -> None:
    for row in range(len(tables)):
        if is_illegal[row]:
            cards[row] = lowest(tables[row].legal)
