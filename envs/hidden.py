"""Deals the cards that a seat cannot see, at random, to fit all that it has seen.

Search bots sample tables this way, and a typed position is possible only if one exists.
"""

from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, Card, card_names, cards_in
from kafa.envs.engine.rng import Key, Keys, check_seed, derive_range
from kafa.envs.engine.sampling import (
    NoDealFits,
    Weights,
    complete_tables,
    could_arise,
    count_deals,
    hidden_cards,
    list_deals,
    possible_cards,
    sample_deals,
)
from kafa.envs.engine.table import Tables, dealt_hand
from kafa.envs.game import Game
from kafa.envs.view import View

_NO_WEIGHT = "Every deal that fits the view has a weight of 0: give more cards a weight above 0."


class HiddenCards:
    """Every way in which the other seats' hands can fit one view. All are equally likely.

    It uses known voids, the cards that the viewer passed, and what a forced play gives
    away: a seat that leads a heart unbroken holds nothing else. `GameBatch.sample` draws many
    such deals in one call.
    """

    def __init__(self, view: View) -> None:
        if not isinstance(view, View):
            raise BadInput(f"Hidden cards are dealt to fit a View, not {quote(view)}.")
        self.view, self._info_states = view, view.info_states()
        if not self.count():
            raise BadInput(f"The hidden cards cannot be dealt: {self._shortage()}.")
        tables = self.tables(0, 1)
        if not could_arise(tables) or (view.legal and tables["turn"][0] != view.seat):
            raise BadInput(
                "No hand leads to this view: its cards, its pass and its plays contradict each "
                "other or the rules."
            )

    def count(self) -> int:
        """How many deals fit: exact up to 2**53, and rounded beyond."""
        return int(count_deals(self._info_states)[0])

    def hands(self, key: Key) -> list[tuple[Card, ...]]:
        """Each seat's cards now, by seat. During the pass, the others have all 13 of theirs."""
        hands = sample_deals(self._info_states, _keys(key, 1)[np.newaxis])
        return [cards_in(hand) for hand in hands[0, 0]]

    def history(self, key: Key) -> tuple[list[tuple[Card, ...]], list[Card]]:
        """A first deal, and the moves that lead from it to the view: passes, then plays.

        The hands that it leads to are `hands(key)`. Other seats' passes are drawn at random.
        """
        table = self.tables(key, 1)[0]
        passes = [card for cards in table["passed"] for card in cards_in(cards)]
        deal = [cards_in(dealt_hand(table, seat)) for seat in range(NUM_SEATS)]
        return deal, passes + [card for _, card in self.view.plays]

    def game(self, key: Key) -> Game:
        """A `Game` of one hand in which the viewer has this view, ready to be played on."""
        return Game.from_tables(self.tables(key, 1))

    def tables(self, key: Key, deals: int, weights: Any = None) -> Tables:
        """The table records of `deals` games. `weights` are those of `GameBatch.sample`."""
        keys = _keys(key, deals)
        try:
            hands = sample_deals(self._info_states, keys[np.newaxis], _as_batch_of_one(weights))
        except NoDealFits:
            raise BadInput(_NO_WEIGHT) from None
        return complete_tables(self._info_states, np.zeros(deals, np.int64), hands[0], keys)

    def every_table(self, key: Key, weights: Any = None) -> tuple[Tables, Weights]:
        """The table record of each deal that fits, and its chance."""
        try:
            hands, rows, chances = list_deals(self._info_states, _as_batch_of_one(weights))
        except NoDealFits:
            raise BadInput(_NO_WEIGHT) from None
        return complete_tables(self._info_states, rows, hands, _keys(key, len(rows))), chances

    def _shortage(self) -> str:
        """Why no deal fits. By Hall's theorem, some set of seats has too few cards open to it."""
        info, possible = self._info_states[0], possible_cards(self._info_states, 0)
        if homeless := hidden_cards(info) & ~np.bitwise_or.reduce(possible):
            return f"by the play so far, no other seat can hold {card_names(cards_in(homeless))}"
        for places in ((1,), (2,), (3,), (1, 2), (1, 3), (2, 3)):
            seats = [(self.view.seat + steps) % NUM_SEATS for steps in places]
            needed = sum(HAND_SIZE - len(cards_in(info["played"][seat])) for seat in seats)
            cards = cards_in(np.bitwise_or.reduce(possible[seats]))
            if len(cards) < needed:
                names = " and ".join(f"seat {seat}" for seat in seats)
                return (
                    f"{names} must hold {needed} more, but what the play and the pass have shown "
                    f"leaves {len(cards)}: {card_names(cards) or 'none'}"
                )
        return "the hand and the plays do not add up to 13 cards a seat"


def _keys(key: Key, deals: int) -> Keys:
    return derive_range(check_seed(key), 0, deals)


def _as_batch_of_one(weights: Any) -> Any:
    if weights is None:
        return None
    wanted = "Weights are numbers of shape (4, 52), by seat and then card"
    try:
        given = np.asarray(weights)
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{wanted}, not {quote(weights)}: {error}") from None
    if given.shape != (NUM_SEATS, NUM_CARDS) or given.dtype.kind not in "biuf":
        raise BadInput(f"{wanted}, not {given.dtype} of shape {given.shape}.")
    return given[np.newaxis]
