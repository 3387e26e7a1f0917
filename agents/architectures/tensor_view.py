"""Works out, in tensor operations, what a seat knows from the graph's plain inputs.

Shapes leave out the batch axis. A place is counted leftwards from the seat to act.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from kafa.agents.architectures.sight_arrays import observations_of, trial_sights
from kafa.agents.architectures.tensor_sets import (
    ABOVE,
    ALL_HEARTS,
    BELOW,
    JACK,
    PENALTY_CARDS,
    SAME_SUIT,
    count,
    none,
    one_hot,
    set_of,
    some,
    steps,
)
from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_CARDS, NUM_SEATS, NUM_SUITS
from kafa.envs.encoding.observation import LAYOUT
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import HOLD, new_tables
from kafa.envs.rules import Rules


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
        self.whole_points, self.hand_points = points.float(), float((points * PENALTY_CARDS).sum())
        self.point_share = 1 / self.hand_points
        self.points = points * self.point_share  # By card, as a share of a hand's penalty points.
        self.bonus = JACK * bool(rules.jack_points)
        self.breakers = PENALTY_CARDS if rules.queen_breaks_hearts else ALL_HEARTS
        self.has_moon = float(rules.moon != "none")
        self.observed_rules = torch.tensor(
            observations_of(trial_sights(1, rules))[:, LAYOUT["rules"]]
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
    """What several facts need. Sets are (52), and flags and counts (1), unless noted."""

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
            * none(count(history.is_made) + count(self.received))
            * none((count(self.hand + self.passed) - HAND_SIZE).abs())
        )
        self._read_tricks(history)
        self._read_rivals(history)

    def _read_tricks(self, history: History) -> None:
        self.trick = history.cards_of(history.is_in_trick)
        self.trick_size = count(history.is_in_trick)
        is_winning = history.wins * history.is_in_trick
        self.winning_place = history.places_of(is_winning).sum(2)  # (4), zeros between tricks
        winning_card = history.cards_of(is_winning)
        self.above_winner, self.below_winner = winning_card @ ABOVE, winning_card @ BELOW
        self.led_suit = winning_card @ SAME_SUIT

        won = history.places_of(history.wins * history.is_taken)
        self.tricks_won = won.sum(2)  # (4)
        self.taken = (won @ _SAME_TRICK) @ history.cards  # (4, 52)
        self.took_penalty = some((self.taken * PENALTY_CARDS).sum(2))  # (4)
        has_one_taker = none((count(self.took_penalty) - 1).abs())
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
