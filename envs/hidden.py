"""Deals the cards that a seat cannot see, at random, to fit all that it has seen.

Search bots sample tables this way, and a typed position is possible only if one exists.
"""

import itertools
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from math import comb
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import (
    HAND_SIZE,
    NUM_CARDS,
    NUM_SEATS,
    PASS_SIZE,
    TWO_OF_CLUBS,
    Card,
    CardSet,
    card_names,
    cards_in,
    to_card_set,
)
from kafa.envs.engine.cardsets import ALL_CARDS, count, holds, nth_card, only
from kafa.envs.engine.hand import legal_cards, play_card, start_hand
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Key, check_seed, derive, pick, uniform
from kafa.envs.engine.table import DIRECTION_NAMES, HOLD, Sight, Table, new_tables, seat_after
from kafa.envs.game import Game
from kafa.envs.view import View

_Counts = tuple[int, ...]
"""A number of cards for each of the other three seats, from the viewer's left onwards."""


class HiddenCards:
    """Every way in which the other seats' hands can fit one view. All are equally likely.

    It takes in known voids, the cards that the viewer passed, and what a forced play gives
    away: a seat that leads a heart unbroken holds nothing else.
    """

    def __init__(self, view: View) -> None:
        self.view = view
        self._others = [(view.seat + steps) % NUM_SEATS for steps in range(1, NUM_SEATS)]
        self._direction = DIRECTION_NAMES.index(view.pass_direction)
        self._played = [
            to_card_set(card for player, card in view.plays if player == seat)
            for seat in range(NUM_SEATS)
        ]
        self._sizes = tuple(HAND_SIZE - self._played[seat].bit_count() for seat in self._others)
        self._groups = self._group_by_possible_holders()
        self._ways = cache(self._count_ways)
        if not self._ways(0, self._sizes):
            raise BadInput(f"The hidden cards cannot be dealt: {self._shortage()}.")

    def hands(self, key: Key) -> list[tuple[Card, ...]]:
        """Each seat's cards now, by seat. During the pass, the others have all 13 of theirs."""
        hands = self._deal(_keys_under(key))
        return [cards_in(hand) for hand in hands]

    def history(self, key: Key) -> tuple[list[tuple[Card, ...]], list[Card]]:
        """A first deal, and the moves that lead from it to the view: passes, then plays.

        The hands that it leads to are `hands(key)`. Other seats' passes are drawn at random.
        """
        view, keys = self.view, _keys_under(key)
        held = [hand | played for hand, played in zip(self._deal(keys), self._played, strict=True)]
        passes = [0] * NUM_SEATS
        if view.is_passing:
            passes[: view.seat] = [_some(hand, PASS_SIZE, keys) for hand in held[: view.seat]]
            passes[view.seat] = to_card_set(view.passed)
            held[view.seat] |= passes[view.seat]
        elif self._direction != HOLD:
            passes = self._completed_passes(held, keys)
            held = [
                held[seat] & ~passes[(seat - self._direction) % NUM_SEATS] | passes[seat]
                for seat in range(NUM_SEATS)
            ]
        moves = [card for cards in passes for card in cards_in(cards)]
        return [cards_in(hand) for hand in held], moves + [card for _, card in view.plays]

    def game(self, key: Key) -> Game:
        """A `Game` of one hand in which the viewer has this view, ready to be played on."""
        deal, moves = self.history(key)
        game = Game(self.view.rules, key, deal=deal, pass_direction=self.view.pass_direction)
        game.table["totals"] = self.view.totals
        for card in moves:
            game.move(card)
        return game

    def _completed_passes(self, held: list[CardSet], keys: Iterator[Key]) -> list[CardSet]:
        """What each seat passed: three of the cards with which its neighbour began the play."""
        view, passes = self.view, []
        for seat in range(NUM_SEATS):
            receiver = (seat + self._direction) % NUM_SEATS
            known = view.passed if seat == view.seat else ()
            known = view.received if receiver == view.seat else known
            passes.append(to_card_set(known) or _some(held[receiver], PASS_SIZE, keys))
        return passes

    def _group_by_possible_holders(self) -> list[tuple[tuple[bool, ...], CardSet]]:
        """The hidden cards, grouped by which of the other seats may hold them."""
        view = self.view
        passed = to_card_set(view.passed)
        hidden = ALL_CARDS & ~to_card_set(view.hand) & ~sum(self._played)
        excluded = _excluded_cards(view)
        if view.is_passing:
            hidden &= ~passed
        for seat in self._others:
            if seat != (view.seat + self._direction) % NUM_SEATS:
                excluded[seat] |= passed
        groups: dict[tuple[bool, ...], CardSet] = {}
        for card in cards_in(hidden):
            holders = tuple(not excluded[seat] >> card & 1 for seat in self._others)
            groups[holders] = groups.get(holders, 0) | 1 << card
        # The freest group goes last, where the counts leave it no choice.
        return sorted(groups.items(), key=lambda group: sum(group[0]))

    def _splits(self, group: int, room: _Counts) -> Iterator[tuple[_Counts, int]]:
        """Each way to share out a group by number, with how many whole deals go on from it."""
        holders, cards = self._groups[group]
        size = cards.bit_count()
        most = [space if may_hold else 0 for space, may_hold in zip(room, holders, strict=True)]
        for left in range(max(0, size - most[1] - most[2]), min(most[0], size) + 1):
            for across in range(max(0, size - left - most[2]), min(most[1], size - left) + 1):
                split = (left, across, size - left - across)
                ways = comb(size, left) * comb(size - left, across)
                yield split, ways * self._ways(group + 1, _less(room, split))

    def _count_ways(self, group: int, room: _Counts) -> int:
        if group == len(self._groups):
            return int(not any(room))
        return sum(ways for _, ways in self._splits(group, room))

    def _deal(self, keys: Iterator[Key]) -> list[CardSet]:
        hands, room = [0] * NUM_SEATS, self._sizes
        hands[self.view.seat] = to_card_set(self.view.hand)
        for group, (_, cards) in enumerate(self._groups):
            splits, ways = zip(*self._splits(group, room), strict=True)
            marks = list(itertools.accumulate(ways))
            place = min(int(uniform(next(keys)) * marks[-1]), marks[-1] - 1)
            split = splits[bisect_right(marks, place)]
            for seat, size in zip(self._others, split, strict=True):
                dealt = _some(cards, size, keys)
                hands[seat] |= dealt
                cards &= ~dealt
            room = _less(room, split)
        return hands

    def _shortage(self) -> str:
        """Why no deal fits. By Hall's theorem, some set of seats has too few cards open to it."""
        for holders, cards in self._groups:
            if not any(holders):
                return f"by the play so far, no other seat can hold {card_names(cards_in(cards))}"
        for places in ((0,), (1,), (2,), (0, 1), (0, 2), (1, 2)):
            needed = sum(self._sizes[place] for place in places)
            possible = sum(
                cards for holders, cards in self._groups if any(holders[at] for at in places)
            )
            if possible.bit_count() < needed:
                seats = " and ".join(f"seat {self._others[place]}" for place in places)
                return (
                    f"{seats} must hold {needed} more, but what the play and the pass have shown "
                    f"leaves {possible.bit_count()}: {card_names(cards_in(possible)) or 'none'}"
                )
        return "the hand and the plays do not add up to 13 cards a seat"


def _less(room: _Counts, split: _Counts) -> _Counts:
    return tuple(space - taken for space, taken in zip(room, split, strict=True))


def _keys_under(key: Key) -> Iterator[Key]:
    key = check_seed(key)
    return (derive(key, index) for index in itertools.count())


def _some(cards: CardSet, size: int, keys: Iterator[Key]) -> CardSet:
    return _random_subset(cards, size, next(keys))


@kernel
def _random_subset(cards: CardSet, size: int, key: Key) -> CardSet:
    chosen = 0
    for number in range(size):
        rest = cards & ~chosen
        chosen |= only(nth_card(rest, pick(derive(key, number), count(rest))))
    return chosen


def _excluded_cards(view: View) -> list[CardSet]:
    """By seat, the cards that it cannot hold: with any of them, a play of its was illegal."""
    excluded = np.zeros(NUM_SEATS, np.int64)
    _exclude(view.sights()[0], new_tables(view.rules)[0], excluded)
    return [int(cards) for cards in excluded]


@kernel
def _exclude(sight: Sight, table: Table, excluded: Any) -> None:
    start_hand(table, HOLD)
    for number in range(sight.num_played):
        seat, card = sight.players[number], sight.plays[number]
        table.turn = seat
        # What it played from here on, it held here.
        known = sight.played[seat] & ~table.played[seat]
        for other in range(NUM_CARDS):
            if not holds(legal_cards(table, known | only(other)), card):
                excluded[seat] |= only(other)
        play_card(table, card)
    if sight.num_played:
        for steps in range(1, NUM_SEATS):
            excluded[seat_after(sight.players[0], steps)] |= only(TWO_OF_CLUBS)
