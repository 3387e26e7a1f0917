"""The torch form of rivals.py's features."""

import torch
from torch import Tensor

from kafa.agents.nets.features.layout import MIDDLE_RANK, NUM_RIVALS, ONE_CARD
from kafa.agents.nets.features.rivals import (
    FIRST_PLAYS,
    HOLDING_INPUTS,
    NUM_CLUES,
    RIVAL_INPUTS,
    SUIT_INPUTS,
)
from kafa.agents.nets.features.tensors import (
    ABOVE,
    BELOW,
    HEIGHTS,
    PENALTY_MASK,
    QUEEN_MASK,
    SUIT_OF,
    InfoTensors,
    by_suit,
    highest_of,
    join,
    lowest_of,
    none,
    one_hot,
    size_by_suit,
    size_of,
    some,
    steps,
)
from kafa.envs.cards import DIAMONDS, HAND_SIZE, HEARTS, NUM_CARDS, NUM_SEATS, NUM_SUITS, SPADES

_PLAYS = steps(NUM_CARDS)
_IN_FIRST_TRICK = (_PLAYS < NUM_SEATS).float()
_IS_LAST = (_PLAYS % NUM_SEATS == NUM_SEATS - 1).float()
_LATENESS = (_PLAYS // NUM_SEATS) / MIDDLE_RANK
_LATER_IN_TRICK = torch.block_diag(*[torch.ones(NUM_SEATS, NUM_SEATS).triu(1)] * HAND_SIZE)
_OPPOSITE = torch.eye(NUM_RIVALS).flip(0)
_SUIT = torch.eye(NUM_SUITS).unsqueeze(2)


class BeliefInputTensors:
    """`holdings` (B, 3, 4, width), `suits` (B, 4, width) and `rivals` (B, 3, width)."""

    def __init__(self, info: InfoTensors) -> None:
        self.info, history = info, info.history
        self.plays = history.by_place[:, 1:]  # (B, 3, 52 plays)
        self.got_from_us = info.direction[:, 1:].unsqueeze(2)
        self.gave_to_us = (info.direction[:, 1:] @ _OPPOSITE).unsqueeze(2)
        self.gifts = self.gave_to_us * info.received.unsqueeze(1)
        self.had_penalty = some((history.cards * PENALTY_MASK).sum(2) @ _LATER_IN_TRICK)
        self.is_queen = (history.cards * QUEEN_MASK).sum(2)
        self.queen_is_gone = self.is_queen.cumsum(1)

        # (B, 3, 4, 52 plays): which plays came from each holding, and how many had by then.
        suits = (history.cards @ SUIT_OF).transpose(1, 2)
        self.from_holding = self.plays.unsqueeze(2) * suits.unsqueeze(1)
        self.so_far = self.from_holding.cumsum(3)

        self.holdings = join(self._holdings() | self._first_plays(), HOLDING_INPUTS)
        self.suits = join(self._suits(), SUIT_INPUTS)
        self.rivals = join(self._rivals(), RIVAL_INPUTS)

    def _holdings(self) -> dict[str, Tensor]:
        info = self.info
        played, got = info.played[:, 1:], self.got_from_us * info.passed.unsqueeze(1)
        clues = some(torch.stack(self._clues(), 2)) * info.possible.unsqueeze(2)
        sizes = (clues.flatten(1, 2) @ SUIT_OF).reshape(-1, NUM_RIVALS, NUM_CLUES, NUM_SUITS)
        return {
            "may_hold": by_suit(info.possible),
            "played": by_suit(played),
            "gave_us": by_suit(self.gifts),
            "got_from_us": by_suit(got),
            "clue_sizes": sizes.transpose(2, 3) * ONE_CARD,
            "may_hold_count": size_by_suit(info.possible) * ONE_CARD,
            "played_count": size_by_suit(played) * ONE_CARD,
            "gave_us_count": size_by_suit(self.gifts) / 2,
            "still_has_ours": size_by_suit(got * info.possible) / 2,
            "is_void": some(size_by_suit(info.voids[:, 1:])),
        }

    def _clues(self) -> list[Tensor]:
        """(B, 3, 52) each, in the clues' order. A card is in a clue where it is above 0."""
        info, history = self.info, self.info.history

        def played(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ history.cards

        def faced(marked: Tensor) -> Tensor:
            return (self.plays * marked.unsqueeze(1)) @ history.to_beat

        is_free = some(_IN_FIRST_TRICK + _IS_LAST * (1 - self.had_penalty))
        ducks, ducked = played(history.ducks), faced(history.ducks)
        rises, overtaken = played(history.overtakes), faced(history.overtakes)
        discards, leads = played(history.discards), played(history.leads)
        gift = lowest_of(self.gifts)
        latest = self.from_holding * none(size_of(self.from_holding) - self.so_far)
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
            highest_of(info.possible),
            lowest_of(info.possible),
        ]

    def _first_plays(self) -> dict[str, Tensor]:
        history = self.info.history
        heights = (history.cards * HEIGHTS).sum(2)
        by_play = {
            "height": heights,
            "height_to_beat": (history.to_beat * HEIGHTS).sum(2) + heights * history.leads,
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
        nth = one_hot(numbers, FIRST_PLAYS).transpose(2, 3).flatten(1, 2)
        features = nth @ torch.stack(list(by_play.values()), 2)
        features = features.reshape(-1, NUM_RIVALS, NUM_SUITS, FIRST_PLAYS, len(by_play))
        return dict(zip(by_play, features.unbind(4), strict=True))

    def _suits(self) -> dict[str, Tensor]:
        info, history = self.info, self.info.history
        held = size_by_suit(info.hand) * ONE_CARD
        return {
            "held": by_suit(info.hand),
            "hidden": by_suit(info.unseen),
            "held_count": held,
            "hidden_count": size_by_suit(info.unseen) * ONE_CARD,
            "times_led": size_by_suit(history.cards_of(history.leads)) * ONE_CARD,
            "is_hearts": held * 0 + _SUIT[HEARTS],
            "is_spades": held * 0 + _SUIT[SPADES],
            "has_bonus": _SUIT[DIAMONDS] * size_of(info.bonus).unsqueeze(2),
        }

    def _rivals(self) -> dict[str, Tensor]:
        info, history, zeros = self.info, self.info.history, self.got_from_us * 0

        def times(marked: Tensor) -> Tensor:
            return self.plays @ marked.unsqueeze(2)

        def for_all(feature: Tensor) -> Tensor:
            return zeros + feature.unsqueeze(1)

        took = info.took_penalty[:, 1:].unsqueeze(2)
        spares = history.discards * (1 - _IN_FIRST_TRICK) * (1 - self.queen_is_gone)
        return {
            "place": zeros + torch.eye(NUM_RIVALS),
            "direction": for_all(info.direction),
            "gave_to_us": self.gave_to_us,
            "got_from_us": self.got_from_us,
            "cards_left": 1 - size_of(self.plays) / HAND_SIZE,
            "points": info.points_taken[:, 1:].unsqueeze(2),
            "took_penalty": took,
            "others_took_penalty": some(for_all(size_of(info.took_penalty)) - took),
            "leads": times(history.leads) * ONE_CARD,
            "overtakes": times(history.overtakes) * ONE_CARD,
            "discards": times(history.discards) * ONE_CARD,
            "spared_the_queen": some(times(spares)),
            "may_hold_queen": size_of(info.possible * QUEEN_MASK),
            "queen_hidden": for_all(size_of(info.unseen * QUEEN_MASK)),
            "queen_held": for_all(size_of(info.hand * QUEEN_MASK)),
            "hearts_broken": for_all(info.hearts_broken),
        }
