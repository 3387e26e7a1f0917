"""The reader's inputs by tensor operations, for export. A test holds them to inputs.py."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kafa.agents.architectures.input_records import MIDDLE_RANK, NUM_RIVALS
from kafa.agents.architectures.reader.inputs import (
    HOLDING_FACTS,
    NUM_CLUES,
    PLAYS_TOLD,
    RIVAL_FACTS,
    SUIT_FACTS,
)
from kafa.agents.architectures.tensor_sets import (
    ABOVE,
    BELOW,
    HEIGHTS,
    ONE_CARD,
    PENALTY_CARDS,
    QUEEN,
    SUIT_OF,
    by_suit,
    count,
    highest,
    lowest,
    none,
    one_hot,
    some,
    steps,
)
from kafa.agents.architectures.tensor_view import Known
from kafa.envs.cards import DIAMONDS, HAND_SIZE, HEARTS, NUM_CARDS, NUM_SEATS, NUM_SUITS, SPADES

_PLAYS = steps(NUM_CARDS)
_IN_FIRST_TRICK = (_PLAYS < NUM_SEATS).float()
_IS_LAST = (_PLAYS % NUM_SEATS == NUM_SEATS - 1).float()
_LATENESS = (_PLAYS // NUM_SEATS) / MIDDLE_RANK
_LATER_IN_TRICK = torch.block_diag(*[torch.ones(NUM_SEATS, NUM_SEATS).triu(1)] * HAND_SIZE)
_OPPOSITE = torch.eye(NUM_RIVALS).flip(0)
_SUIT = torch.eye(NUM_SUITS).unsqueeze(2)


class Reading:
    """Holdings (B, 3, 4, width), suits (B, 4, width) and rivals (B, 3, width)."""

    def __init__(self, known: Known) -> None:
        self.known, history = known, known.history
        self.plays = history.by_place[:, 1:]  # (3, 52 plays)
        self.got_from_us = known.direction[:, 1:].unsqueeze(2)
        self.gave_to_us = (known.direction[:, 1:] @ _OPPOSITE).unsqueeze(2)
        self.gifts = self.gave_to_us * known.received.unsqueeze(1)
        self.had_penalty = some((history.cards * PENALTY_CARDS).sum(2) @ _LATER_IN_TRICK)
        self.is_queen = (history.cards * QUEEN).sum(2)
        self.queen_is_gone = self.is_queen.cumsum(1)

        # (3, 4, 52 plays): which plays came from each holding, and how many had by then.
        suits = (history.cards @ SUIT_OF).transpose(1, 2)
        self.from_holding = self.plays.unsqueeze(2) * suits.unsqueeze(1)
        self.so_far = self.from_holding.cumsum(3)

        self.holdings = _in_order(self._holdings() | self._first_plays(), HOLDING_FACTS)
        self.suits = _in_order(self._suits(), SUIT_FACTS)
        self.rivals = _in_order(self._rivals(), RIVAL_FACTS)

    def _holdings(self) -> dict[str, Tensor]:
        known = self.known
        played, got = known.played[:, 1:], self.got_from_us * known.passed.unsqueeze(1)
        clues = some(torch.stack(self._clues(), 2)) * known.possible.unsqueeze(2)
        sizes = (clues.flatten(1, 2) @ SUIT_OF).reshape(-1, NUM_RIVALS, NUM_CLUES, NUM_SUITS)
        return {
            "may_hold": by_holding(known.possible),
            "played": by_holding(played),
            "gave_us": by_holding(self.gifts),
            "got_from_us": by_holding(got),
            "clue_sizes": sizes.transpose(2, 3) * ONE_CARD,
            "may_hold_count": _in_suit(known.possible) * ONE_CARD,
            "played_count": _in_suit(played) * ONE_CARD,
            "gave_us_count": _in_suit(self.gifts) / 2,
            "still_has_ours": _in_suit(got * known.possible) / 2,
            "is_void": some(_in_suit(known.voids[:, 1:])),
        }

    def _clues(self) -> list[Tensor]:
        """(3, 52) each, in the order of their numbers. A card is in a clue where it is above 0."""
        known, history = self.known, self.known.history

        def played(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ history.cards

        def faced(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ known.to_beat

        is_free = some(_IN_FIRST_TRICK + _IS_LAST * (1 - self.had_penalty))
        ducks, ducked = played(history.ducks), faced(history.ducks)
        rises, overtaken = played(history.overtakes), faced(history.overtakes)
        discards, leads, gift = played(history.discards), played(history.leads), lowest(self.gifts)
        latest = self.from_holding * none(count(self.from_holding) - self.so_far)
        return [
            ducks @ BELOW,
            (ducks - ducked) @ ABOVE - ducked,
            ducked @ ABOVE,
            faced(history.overtakes * is_free) @ BELOW,
            faced(history.overtakes * (1 - is_free)) @ BELOW,
            (overtaken - rises) @ ABOVE - rises,
            rises @ ABOVE,
            discards @ BELOW,
            discards @ ABOVE,
            leads @ BELOW,
            leads @ ABOVE,
            gift @ BELOW,
            gift @ ABOVE,
            latest.sum(2) @ history.cards @ ABOVE,
            highest(known.possible),
            lowest(known.possible),
        ]

    def _first_plays(self) -> dict[str, Tensor]:
        history = self.known.history
        heights = (history.cards * HEIGHTS).sum(2)
        by_play = {
            "height": heights,
            "height_to_beat": (self.known.to_beat * HEIGHTS).sum(2) + heights * history.leads,
            "led": history.leads,
            "ducked": history.ducks,
            "overtook": history.overtakes,
            "discarded": history.discards,
            "was_last": history.is_made * _IS_LAST,
            "lateness": history.is_made * _LATENESS,
            "trick_had_penalty": self.had_penalty,
            "queen_was_out": 1 - self.queen_is_gone + self.is_queen,
        }
        numbers = (self.so_far * self.from_holding - 1).flatten(1, 2)
        told = one_hot(numbers, PLAYS_TOLD).transpose(2, 3).flatten(1, 2)
        facts = told @ torch.stack(list(by_play.values()), 2)
        facts = facts.reshape(-1, NUM_RIVALS, NUM_SUITS, PLAYS_TOLD, len(by_play))
        return dict(zip(by_play, facts.unbind(4), strict=True))

    def _suits(self) -> dict[str, Tensor]:
        known, history = self.known, self.known.history
        held = _in_suit(known.hand) * ONE_CARD
        return {
            "held": by_suit(known.hand),
            "hidden": by_suit(known.unseen),
            "held_count": held,
            "hidden_count": _in_suit(known.unseen) * ONE_CARD,
            "times_led": _in_suit(history.cards_of(history.leads)) * ONE_CARD,
            "is_hearts": held * 0 + _SUIT[HEARTS],
            "is_spades": held * 0 + _SUIT[SPADES],
            "has_bonus": held * 0 + _SUIT[DIAMONDS] * known.constants.bonus.sum(),
        }

    def _rivals(self) -> dict[str, Tensor]:
        known, history, zeros = self.known, self.known.history, self.got_from_us * 0

        def times(marked: Tensor) -> Tensor:
            return self.plays @ marked.unsqueeze(2)

        def for_all(fact: Tensor) -> Tensor:
            return zeros + fact.unsqueeze(1)

        took = known.took_penalty[:, 1:].unsqueeze(2)
        spares = history.discards * (1 - _IN_FIRST_TRICK) * (1 - self.queen_is_gone)
        breakers = known.played.sum(1) * known.constants.breakers
        return {
            "place": zeros + torch.eye(NUM_RIVALS),
            "direction": for_all(known.direction),
            "gave_to_us": self.gave_to_us,
            "got_from_us": self.got_from_us,
            "cards_left": 1 - count(self.plays) / HAND_SIZE,
            "points": count(known.taken[:, 1:] * known.constants.points),
            "took_penalty": took,
            "others_took_penalty": some(for_all(count(known.took_penalty)) - took),
            "leads": times(history.leads) * ONE_CARD,
            "overtakes": times(history.overtakes) * ONE_CARD,
            "discards": times(history.discards) * ONE_CARD,
            "spared_the_queen": some(times(spares)),
            "may_hold_queen": count(known.possible * QUEEN),
            "queen_hidden": for_all(count(known.unseen * QUEEN)),
            "queen_held": for_all(count(known.hand * QUEEN)),
            "hearts_broken": for_all(some(count(breakers))),
        }


def by_holding(cards: Tensor) -> Tensor:
    """(B, 3, 52) as (B, 3, 4, 13): by rival, suit and rank."""
    return cards.reshape(-1, NUM_RIVALS, HAND_SIZE, NUM_SUITS).transpose(2, 3)


def _in_suit(cards: Tensor) -> Tensor:
    """Sums (..., 52) by suit, to (..., 4, 1)."""
    return (cards @ SUIT_OF).unsqueeze(-1)


def _in_order(facts: Mapping[str, Tensor], record: np.dtype[Any]) -> Tensor:
    return torch.cat([facts[name] for name in record.names or ()], -1)
