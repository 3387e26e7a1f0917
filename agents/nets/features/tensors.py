"""An information state as tensors, from which the torch forms of the features start.

A set of cards is 52 floats, each 0 or 1, so a product is "and" and `1 - x` is "not". Plain float
arithmetic is what every ONNX runtime has. The rules come as a tensor too, so that one traced
graph serves them all.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kafa.agents.logits import observations_of, trial_info_states
from kafa.agents.nets.features.layout import MIDDLE_RANK
from kafa.envs.cards import (
    HAND_SIZE,
    NO_CARD,
    NUM_CARDS,
    NUM_RANKS,
    NUM_SEATS,
    NUM_SUITS,
    TWO_OF_CLUBS,
    CardSet,
)
from kafa.envs.engine.bitboards import ALL_CLUBS, ALL_HEARTS, JACK, PENALTY_CARDS, QUEEN
from kafa.envs.engine.table import HOLD
from kafa.envs.observation import LAYOUT, MATCH_POINTS_UNIT, RULE_POINTS_UNIT
from kafa.envs.rules import Rules


def mask_of(cards: CardSet) -> Tensor:
    return torch.tensor([cards >> card & 1 for card in range(NUM_CARDS)], dtype=torch.float32)


def steps(size: int) -> Tensor:
    return torch.arange(size, dtype=torch.float32)


CLUBS_MASK, HEARTS_MASK, PENALTY_MASK = map(mask_of, (ALL_CLUBS, ALL_HEARTS, PENALTY_CARDS))
QUEEN_MASK, JACK_MASK, OPENING_MASK = map(mask_of, (QUEEN, JACK, 1 << TWO_OF_CLUBS))
RANKS = steps(NUM_CARDS) // NUM_SUITS
HEIGHTS = RANKS / MIDDLE_RANK - 1

SUIT_OF = (steps(NUM_CARDS)[:, None] % NUM_SUITS == steps(NUM_SUITS)).float()
"""(52, 4), one-hot: `cards @ SUIT_OF` counts a set's cards by suit."""

# (52, 52). Row `card` is the set of cards in its suit, above it, or below it.
SAME_SUIT = SUIT_OF @ SUIT_OF.T
ABOVE = SAME_SUIT.triu(1)
BELOW = SAME_SUIT.tril(-1)

_SAME_TRICK = torch.block_diag(*[torch.ones(NUM_SEATS, NUM_SEATS)] * HAND_SIZE)
_RULE_UNITS = torch.tensor([1.0] * 9 + [RULE_POINTS_UNIT] * 3 + [MATCH_POINTS_UNIT])


def one_hot(numbers: Tensor, size: int) -> Tensor:
    """A new last axis. Padding, like any number out of range, gives all zeros."""
    return (numbers.int().unsqueeze(-1) == torch.arange(size, dtype=torch.int32)).float()


def set_of(cards: Tensor) -> Tensor:
    """Padded lists of card ids, (B, n), as sets."""
    return some(one_hot(cards, NUM_CARDS).sum(1))


def some(counts: Tensor) -> Tensor:
    """1 where a count is not zero."""
    return counts.clamp(max=1)


def none(counts: Tensor) -> Tensor:
    return 1 - some(counts)


def size_of(cards: Tensor) -> Tensor:
    """The size of each set, as an axis of one, so that it broadcasts."""
    return cards.sum(-1, keepdim=True)


def size_by_suit(cards: Tensor) -> Tensor:
    """(..., 52) summed by suit, to (..., 4, 1)."""
    return (cards @ SUIT_OF).unsqueeze(-1)


def count_above(cards: Tensor) -> Tensor:
    """For each of the 52 cards, how many of `cards` are higher in its suit."""
    return cards @ BELOW


def count_below(cards: Tensor) -> Tensor:
    return cards @ ABOVE


def lowest_of(cards: Tensor) -> Tensor:
    """The lowest card of each suit in the set."""
    return cards * none(count_below(cards))


def highest_of(cards: Tensor) -> Tensor:
    return cards * none(count_above(cards))


def by_suit(cards: Tensor) -> Tensor:
    """(..., 52) as (..., 4, 13): by suit, then rank."""
    return torch.unflatten(cards, -1, (NUM_RANKS, NUM_SUITS)).transpose(-1, -2)


def join(features: Mapping[str, Tensor], record: np.dtype[Any], axis: int = -1) -> Tensor:
    """Named features, concatenated in the order of their record."""
    return torch.cat([features[name] for name in record.names or ()], axis)


class RuleTensors(NamedTuple):
    """The observation's `rules`, (B, 1) each. The amounts are in points."""

    passing: Tensor
    clean_first_trick: Tensor
    lead_any_club: Tensor
    must_break_hearts: Tensor
    queen_breaks_hearts: Tensor
    lead_hearts_instead_of_queen: Tensor
    hearts_cost_rank: Tensor
    moon_adds: Tensor  # Both are 1 where the shooter chooses.
    moon_subtracts: Tensor
    jack_points: Tensor
    no_tricks_points: Tensor
    queen_points: Tensor
    match_points: Tensor


def rule_values(rules: Rules) -> Tensor:
    """(13,): the `rules` part of every observation under these rules."""
    return torch.from_numpy(observations_of(trial_info_states(1, rules))[0, LAYOUT["rules"]])


class History:
    """The 52 plays of a hand, in order. Each flag is (B, 52 plays), and 0 for plays to come."""

    def __init__(self, plays: Tensor, players: Tensor) -> None:
        self.cards = one_hot(plays, NUM_CARDS)  # (B, 52 plays, 52)
        self.is_made = (plays >= 0).float()
        places = one_hot(players, NUM_SEATS) * self.is_made.unsqueeze(-1)
        self.by_place = places.transpose(1, 2)  # (B, 4, 52 plays)

        tricks = plays.float().reshape(-1, HAND_SIZE, NUM_SEATS)
        suits = (tricks - (tricks / NUM_SUITS).floor() * NUM_SUITS).int()
        follows = (suits == suits[:, :, :1]).float()
        # Within the led suit, a higher id is a higher card.
        lead, second, third, last = (follows * (tricks + 1) - 1).unsqueeze(3).unbind(2)
        best_of_two = torch.maximum(lead, second)
        best_of_three = torch.maximum(best_of_two, third)
        best = torch.maximum(best_of_three, last)
        to_beat = torch.cat([lead * 0 + NO_CARD, lead, best_of_two, best_of_three], 2).flatten(1)
        self.to_beat = one_hot(to_beat, NUM_CARDS)  # (B, 52 plays, 52); empty for a lead.

        self.wins = (tricks.int() == best.int()).float().flatten(1) * self.is_made
        self.leads = self.is_made * (to_beat < 0).float()
        self.discards = self.is_made * (1 - follows.flatten(1))
        follows_suit = self.is_made - self.leads - self.discards
        self.overtakes = follows_suit * (plays.float() > to_beat).float()
        self.ducks = follows_suit - self.overtakes

        is_complete = self.is_made.reshape(-1, HAND_SIZE, NUM_SEATS)[:, :, -1:]
        self.tricks_done = is_complete.sum(1)  # (B, 1)
        self.is_taken = torch.cat([is_complete] * NUM_SEATS, 2).flatten(1)
        self.is_in_trick = self.is_made - self.is_taken

    def places_of(self, marked: Tensor) -> Tensor:
        """(B, 4, 52 plays): of the marked plays, those that each place made."""
        return self.by_place * marked.unsqueeze(1)

    def cards_of(self, marked: Tensor) -> Tensor:
        """(B, 52): the cards of the marked plays."""
        return (marked.unsqueeze(1) @ self.cards).flatten(1)


class InfoTensors:
    """What the seat to act knows. Sets are (B, 52), and flags and counts (B, 1), unless noted.

    `plays` (B, 52) are card ids in order of play, padded with -1, and `players` their places.
    `direction` (B, 4) is one-hot, `totals` (B, 4) are points by place, and `rules` (B, 13) is as in
    the observation. Without `legal`, the legal cards follow from the rules.
    """

    def __init__(
        self,
        hand: Tensor,
        passed: Tensor,
        received: Tensor,
        plays: Tensor,
        players: Tensor,
        direction: Tensor,
        totals: Tensor,
        rules: Tensor,
        legal: Tensor | None = None,
    ) -> None:
        self.hand, self.passed, self.received = hand, passed, received
        self.direction, self.totals = direction, totals
        self._read_rules(rules)
        self.history = history = History(plays, players)
        self.played = history.by_place @ history.cards  # (B, 4, 52), by place
        gone = self.played.sum(1)
        self.unseen = 1 - hand - gone
        breakers = HEARTS_MASK + QUEEN_MASK * self.rules.queen_breaks_hearts
        self.hearts_broken = some(size_of(gone * breakers))
        self.is_passing = (
            (1 - direction[:, HOLD : HOLD + 1])
            * none(size_of(history.is_made) + size_of(received))
            * none((size_of(hand + passed) - HAND_SIZE).abs())
        )
        self._read_tricks(history)
        self._read_rivals(history)
        self.legal = self._legal_cards() if legal is None else legal

    @classmethod
    def from_observation(cls, observation: Tensor) -> Self:
        """From (B, 532). A seat that is not to act has no legal card."""
        part = {name: observation[:, columns] for name, columns in LAYOUT.items()}
        cards = one_hot(part["play_order"] * NUM_CARDS + 0.5, NUM_CARDS + 1)[:, :, 1:]
        places = steps(NUM_SEATS)[None] @ part["played"].unflatten(1, (NUM_SEATS, NUM_CARDS))
        limit = part["rules"][:, -1:] * MATCH_POINTS_UNIT
        info = cls(
            part["hand"],
            part["passed"],
            part["received"],
            plays=((steps(NUM_CARDS) + 1)[None] @ cards).flatten(1) - 1,
            players=(places @ cards).flatten(1),
            direction=part["pass_direction"],
            totals=(part["totals"] * limit + 0.5).floor(),
            rules=part["rules"],
        )
        info.legal = info.legal * part["to_act"]
        return info

    def observation(self) -> Tensor:
        """(B, 532): the env's own, bit for bit."""
        history = self.history
        parts = {
            "hand": self.hand,
            "passed": self.passed,
            "received": self.received,
            "played": self.played.flatten(1),
            "play_order": history.cards_of(history.is_made * (steps(NUM_CARDS) + 1)) / NUM_CARDS,
            "trick": self.trick,
            "voids": self.voids[:, :, :NUM_SUITS].flatten(1),
            "points": self.points_taken,
            "took_penalty": self.took_penalty,
            "took_trick": some(self.tricks_won),
            "totals": self.totals / self.match_points,
            "led_suit": some(self.led_suit @ SUIT_OF),
            "winning_seat": self.winning_place,
            "trick_size": one_hot(self.trick_size, NUM_SEATS).flatten(1),
            "pass_direction": self.direction,
            "passing": self.is_passing,
            "to_act": some(size_of(self.legal)),
            "hearts_broken": self.hearts_broken,
            "rules": self._rule_values,
        }
        return torch.cat([parts[name] for name in LAYOUT], 1)

    def _read_rules(self, values: Tensor) -> None:
        self._rule_values, scaled = values, values * _RULE_UNITS
        self.rules = rules = RuleTensors(*(scaled[:, n : n + 1] for n in range(len(_RULE_UNITS))))
        hearts = HEARTS_MASK * (1 + rules.hearts_cost_rank * (RANKS + 1))
        penalties = hearts + QUEEN_MASK * rules.queen_points
        self._card_points = penalties + JACK_MASK * rules.jack_points
        # The floors keep the features finite for the dummy inputs that libraries try models on.
        self.hand_points = size_of(penalties).clamp(min=1)
        self.match_points = rules.match_points.clamp(min=1)
        self.points = self._card_points / self.hand_points  # What each card costs, as a share.
        self.bonus = JACK_MASK * some(rules.jack_points.abs())
        self.has_moon = some(rules.moon_adds + rules.moon_subtracts)

    def _read_tricks(self, history: History) -> None:
        self.trick = history.cards_of(history.is_in_trick)
        self.trick_size = size_of(history.is_in_trick)
        is_winning = history.wins * history.is_in_trick
        self.winning_place = history.places_of(is_winning).sum(2)  # (B, 4); zeros between tricks
        winning_card = history.cards_of(is_winning)
        self.above_winner, self.below_winner = winning_card @ ABOVE, winning_card @ BELOW
        self.led_suit = self.below_winner + winning_card + self.above_winner

        # All by place: (B, 4), and (B, 4, 52) for `taken`.
        won = history.places_of(history.wins * history.is_taken)
        self.tricks_won = won.sum(2)
        self.taken = (won @ _SAME_TRICK) @ history.cards
        self.points_taken = (self.taken * self._card_points.unsqueeze(1)).sum(2) / self.hand_points
        self.took_penalty = some((self.taken * PENALTY_MASK).sum(2))
        has_one_taker = none((size_of(self.took_penalty) - 1).abs())
        self.moon_threat = self.took_penalty * has_one_taker * self.has_moon

    def _read_rivals(self, history: History) -> None:
        # (B, 4, 52): every card of the suits that a place has failed to follow.
        self.voids = some(history.places_of(history.discards) @ history.to_beat @ SAME_SUIT)
        passed_elsewhere = (1 - self.direction).unsqueeze(2) * self.passed.unsqueeze(1)
        possible = self.unseen.unsqueeze(1) * (1 - self.voids) * (1 - passed_elsewhere)
        self.possible = possible[:, 1:]  # (B, 3, 52): what each rival may hold.
        # (B, 3, 1): the rivals that play after us in this trick.
        self.plays_later = (steps(NUM_SEATS)[1:] + self.trick_size < NUM_SEATS).float().unsqueeze(2)
        self.later = some((self.possible * self.plays_later).sum(1))

    def _legal_cards(self) -> Tensor:
        """The engine's `legal_cards`, for graphs. A test holds the two equal."""
        hand, rules, history = self.hand, self.rules, self.history
        opening = hand * some(OPENING_MASK + CLUBS_MASK * rules.lead_any_club)

        lead = hand * (1 - HEARTS_MASK * (rules.must_break_hearts * (1 - self.hearts_broken)))
        is_queen_alone = none(size_of(lead * (1 - QUEEN_MASK)))
        lead = lead * (1 - is_queen_alone * rules.lead_hearts_instead_of_queen)

        follow = hand * self.led_suit
        discard = hand * (1 - PENALTY_MASK * (rules.clean_first_trick * none(history.tricks_done)))
        follow = follow + discard * none(size_of(follow))

        opens, leads = none(size_of(history.is_made)), none(self.trick_size)
        allowed = opening * opens + lead * (leads - opens) + follow * (1 - leads)
        allowed = allowed * (1 - self.is_passing)
        # In the pass, and with only forbidden cards, any card will do.
        return allowed + hand * none(size_of(allowed))
