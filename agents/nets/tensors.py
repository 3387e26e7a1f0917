"""An information state as tensors, from which the torch forms of the features start."""

from typing import NamedTuple

import torch
from torch import Tensor

from kafa.agents.logits import observations_of, trial_info_states
from kafa.agents.nets.layout import COUNT_UNIT, MIDDLE_RANK
from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_CARDS, NUM_RANKS, NUM_SEATS, NUM_SUITS, CardSet
from kafa.envs.engine import bitboards
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import HOLD, new_tables
from kafa.envs.observation import LAYOUT
from kafa.envs.rules import Rules

# Card sets as tensors: 52 floats, each 0 or 1. A product is "and"; `1 - x` is "not".
#
# Plain float arithmetic is what every ONNX runtime has, and runs fastest.

ONE_CARD = 1 / COUNT_UNIT


def as_tensor(cards: CardSet) -> Tensor:
    return torch.tensor([cards >> card & 1 for card in range(NUM_CARDS)], dtype=torch.float32)


ALL_HEARTS = as_tensor(bitboards.ALL_HEARTS)
PENALTY_MASK = as_tensor(bitboards.PENALTY_CARDS)
QUEEN_MASK = as_tensor(bitboards.QUEEN)
JACK = as_tensor(bitboards.JACK)

_IDS = torch.arange(NUM_CARDS)
HEIGHTS = (_IDS // NUM_SUITS) / MIDDLE_RANK - 1
SUIT_OF = (_IDS[:, None] % NUM_SUITS == torch.arange(NUM_SUITS)).float()
"""(52, 4), one-hot: `cards @ SUIT_OF` counts a set's cards by suit."""

# Row `card` of each is a set.
SAME_SUIT = SUIT_OF @ SUIT_OF.T
ABOVE = SAME_SUIT.triu(1)
BELOW = SAME_SUIT.tril(-1)


def steps(size: int) -> Tensor:
    return torch.arange(size, dtype=torch.float32)


def one_hot(numbers: Tensor, size: int) -> Tensor:
    """A new last axis. Padding, like any number out of range, gives all zeros."""
    return (numbers.int().unsqueeze(-1) == torch.arange(size, dtype=torch.int32)).float()


def set_of(cards: Tensor) -> Tensor:
    """A padded list of cards as a set."""
    return some(one_hot(cards, NUM_CARDS).sum(1))


def some(counts: Tensor) -> Tensor:
    """1 where a count is not zero."""
    return counts.clamp(max=1)


def none(counts: Tensor) -> Tensor:
    return 1 - some(counts)


def mask_count(cards: Tensor) -> Tensor:
    """The size of each set, as an axis of one, so that it broadcasts."""
    return cards.sum(-1, keepdim=True)


def count_above(cards: Tensor) -> Tensor:
    """For each of the 52 cards, how many of `cards` are higher in its suit."""
    return cards @ BELOW


def count_below(cards: Tensor) -> Tensor:
    return cards @ ABOVE


def mask_lowest(cards: Tensor) -> Tensor:
    """Of each suit."""
    return cards * none(count_below(cards))


def mask_highest(cards: Tensor) -> Tensor:
    return cards * none(count_above(cards))


def by_suit(cards: Tensor) -> Tensor:
    """(B, 52) as (B, 4, 13): by suit, then rank."""
    return cards.reshape(-1, NUM_RANKS, NUM_SUITS).transpose(1, 2)


# Works out, in tensor operations, what a seat knows from the graph's plain inputs.
#
# Shapes leave out the batch axis. A place is counted leftwards from the seat to act.


class Plain(NamedTuple):
    """The graph's inputs."""

    hand: Tensor
    legal: Tensor
    passed: Tensor
    received: Tensor
    plays: Tensor
    players: Tensor
    seat: Tensor
    pass_direction: Tensor
    totals: Tensor


class Constants:
    """The rules, as an export fixes them."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        table_rules = new_tables(rules)[0]["rules"]
        points = torch.tensor([points_in(table_rules, 1 << card) for card in range(NUM_CARDS)])
        self.whole_points, self.hand_points = points.float(), float((points * PENALTY_MASK).sum())
        self.point_share = 1 / self.hand_points
        self.points = points * self.point_share  # By card, as a share of a hand's penalty points.
        self.bonus = JACK * bool(rules.jack_points)
        self.breakers = PENALTY_MASK if rules.queen_breaks_hearts else ALL_HEARTS
        self.has_moon = float(rules.moon != "none")
        self.observed_rules = torch.tensor(
            observations_of(trial_info_states(1, rules))[:, LAYOUT["rules"]]
        )


class History:
    """The 52 plays of a hand, in order. Those still to come are all zeros."""

    def __init__(self, plays: Tensor, places: Tensor) -> None:
        self.cards = one_hot(plays, NUM_CARDS)  # (52 plays, 52)
        self.is_made = (plays >= 0).float()
        self.by_place = (places * self.is_made.unsqueeze(-1)).transpose(1, 2)  # (4, 52 plays)

        tricks = plays.reshape(-1, HAND_SIZE, NUM_SEATS)
        suits = _suit_of(tricks.float())
        follows = (suits == suits[:, :, :1].int()).float()
        # Within the led suit, a higher id is a higher card.
        lead, second, third, last = (follows * (tricks + 1.0) - 1).unsqueeze(3).unbind(2)
        best_of_two = torch.maximum(lead, second)
        best_of_three = torch.maximum(best_of_two, third)
        best = torch.maximum(best_of_three, last)
        to_beat = torch.cat([lead * 0 + NO_CARD, lead, best_of_two, best_of_three], 2).flatten(1)

        self.to_beat = to_beat  # (52 plays): the card that was winning, or NO_CARD for a lead.
        self.wins = (tricks == best.int()).float().flatten(1) * self.is_made
        self.leads = self.is_made * (to_beat < 0).float()
        self.discards = self.is_made * (1 - follows.flatten(1))
        answers = self.is_made - self.leads - self.discards
        self.overtakes = answers * (plays.float() > to_beat).float()
        self.ducks = answers - self.overtakes

        is_complete = self.is_made.reshape(-1, HAND_SIZE, NUM_SEATS)[:, :, -1:]
        self.tricks_done = is_complete.sum(1)
        self.is_taken = torch.cat([is_complete] * NUM_SEATS, 2).flatten(1)
        self.is_in_trick = self.is_made - self.is_taken

    def places_of(self, marked: Tensor) -> Tensor:
        """(4, 52 plays): of the marked plays, those that each place made."""
        return self.by_place * marked.unsqueeze(1)

    def cards_of(self, marked: Tensor) -> Tensor:
        """The set of cards in the marked plays."""
        return (marked.unsqueeze(1) @ self.cards).flatten(1)


def _suit_of(cards: Tensor) -> Tensor:
    return (cards - (cards / NUM_SUITS).floor() * NUM_SUITS).int()


def _places_of(seats: Tensor, own_seat: Tensor) -> Tensor:
    """Seats as one-hot places."""
    distance = seats - own_seat.unsqueeze(1)
    return one_hot(distance, NUM_SEATS) + one_hot(distance + NUM_SEATS, NUM_SEATS)


_SAME_TRICK = torch.block_diag(*[torch.ones(NUM_SEATS, NUM_SEATS)] * HAND_SIZE)


class Known:
    """What several features need. Sets are (52), and flags and counts (1), unless noted."""

    def __init__(self, plain: Plain, constants: Constants) -> None:
        self.constants = constants
        self.hand, self.legal = set_of(plain.hand), set_of(plain.legal)
        self.passed, self.received = set_of(plain.passed), set_of(plain.received)
        self.direction = one_hot(plain.pass_direction * int(constants.rules.passing), NUM_SEATS)
        seats = _places_of(steps(NUM_SEATS).int(), plain.seat)
        self.totals = (plain.totals.float().unsqueeze(1) @ seats).flatten(1)  # (4) by place

        history = self.history = History(plain.plays, _places_of(plain.players, plain.seat))
        self.played = history.by_place @ history.cards  # (4, 52)
        self.unseen = 1 - self.hand - self.played.sum(1)
        self.is_passing = (
            (1 - self.direction[:, HOLD : HOLD + 1])
            * none(mask_count(history.is_made) + mask_count(self.received))
            * none((mask_count(self.hand + self.passed) - HAND_SIZE).abs())
        )
        self._read_tricks(history)
        self._read_rivals(history)

    def _read_tricks(self, history: History) -> None:
        self.trick = history.cards_of(history.is_in_trick)
        self.trick_size = mask_count(history.is_in_trick)
        is_winning = history.wins * history.is_in_trick
        self.winning_place = history.places_of(is_winning).sum(2)  # (4), zeros between tricks
        winning_card = history.cards_of(is_winning)
        self.above_winner, self.below_winner = winning_card @ ABOVE, winning_card @ BELOW
        self.led_suit = winning_card @ SAME_SUIT

        won = history.places_of(history.wins * history.is_taken)
        self.tricks_won = won.sum(2)  # (4)
        self.taken = (won @ _SAME_TRICK) @ history.cards  # (4, 52)
        self.took_penalty = some((self.taken * PENALTY_MASK).sum(2))  # (4)
        has_one_taker = none((mask_count(self.took_penalty) - 1).abs())
        self.moon_threat = self.took_penalty * has_one_taker * self.constants.has_moon  # (4)

    def _read_rivals(self, history: History) -> None:
        self.to_beat = one_hot(history.to_beat, NUM_CARDS)  # (52 plays, 52)
        self.voids = some(history.places_of(history.discards) @ self.to_beat @ SAME_SUIT)  # (4, 52)
        passed_elsewhere = (1 - self.direction).unsqueeze(2) * self.passed.unsqueeze(1)
        possible = self.unseen.unsqueeze(1) * (1 - self.voids) * (1 - passed_elsewhere)
        self.possible = possible[:, 1:]  # (3, 52): what each rival may hold.
        # (3, 1): the rivals that play after us in this trick.
        self.plays_later = (steps(NUM_SEATS)[1:] + self.trick_size < NUM_SEATS).float().unsqueeze(2)
        self.later = some((self.possible * self.plays_later).sum(1))


# The env's observation in tensor operations, for export. A test holds it equal, bit for bit.


def observation_of(known: Known) -> Tensor:
    """(B, 532), for the seat to act."""
    constants, history = known.constants, known.history
    parts = {
        "hand": known.hand,
        "passed": known.passed,
        "received": known.received,
        "played": known.played.flatten(1),
        "play_order": history.cards_of(history.is_made * (steps(NUM_CARDS) + 1)) / NUM_CARDS,
        "trick": known.trick,
        "voids": known.voids[:, :, :NUM_SUITS].flatten(1),
        "points": (known.taken * constants.whole_points).sum(2) / constants.hand_points,
        "took_penalty": known.took_penalty,
        "took_trick": some(known.tricks_won),
        "totals": known.totals / constants.rules.match_points,
        "led_suit": some(known.led_suit @ SUIT_OF),
        "winning_seat": known.winning_place,
        "trick_size": one_hot(known.trick_size, NUM_SEATS).flatten(1),
        "pass_direction": known.direction,
        "passing": known.is_passing,
        "to_act": some(mask_count(known.legal)),
        "hearts_broken": some(mask_count(known.played.sum(1) * constants.breakers)),
        "rules": known.is_passing * 0 + constants.observed_rules,
    }
    return torch.cat([parts[name] for name in LAYOUT], 1)
