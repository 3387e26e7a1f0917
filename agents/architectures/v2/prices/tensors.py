"""What each outcome of the hand is worth to the seat to act, in chances of winning the match.

A network learns little from the totals themselves, and much from their prices. These come from a
rough formula that runs in any graph and under any rules; the network learns to correct it.

Points are in units of a hand's penalty points. Tensors end in the batch axis, where torch is
quickest, and those with an axis of 4 begin with it: the places, from the seat to act leftwards.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from kafa.agents.architectures.tensor_observation import observation_of
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v2.prices.layout import (
    BONUSES,
    HAND_VARIANCE,
    LARGEST_EXPONENT,
    LARGEST_PRICE,
    LEAD_SOFTNESS,
    LEAST_STAKE,
    PICKED,
    PRICED_FACTS,
    SOFTNESS,
    SOME_HEARTS,
    WORST_PACE,
)
from kafa.envs.cards import JACK_OF_DIAMONDS, NUM_CARDS, NUM_SEATS, QUEEN_OF_SPADES
from kafa.envs.encoding.observation import (
    LAYOUT,
    MATCH_POINTS_UNIT,
    OBSERVATION_SIZE,
    RULE_POINTS_UNIT,
)

_HEART_POINTS, _RANKED_HEART_POINTS = 13, 104

# (4, 4, 1). The second axis runs over outcomes: which place gets the thing in question.
_ONE_PLACE = torch.eye(NUM_SEATS).unsqueeze(2)
_SURPLUS = _ONE_PLACE - 1 / NUM_SEATS
_WITHOUT_TOTALS = torch.ones(OBSERVATION_SIZE)
_WITHOUT_TOTALS[LAYOUT["totals"]] = 0


class Prices(NamedTuple):
    """Changes in the win chance, as multiples of `stake`."""

    hearts: Tensor  # (4, B): that place takes a few more hearts than its share.
    queen: Tensor  # (4, B): it takes the queen; zero once she is taken.
    moon: Tensor  # (4, B): it shoots the moon; zero where it cannot.
    so_far: Tensor  # (1, B): from the start of the hand until now.
    chance: Tensor  # (1, B): the win chance itself, at the start of the hand.
    stake: Tensor  # (1, B): how far a hand typically moves it.


def inputs_of(known: Known) -> tuple[Tensor, Tensor]:
    """(B, width) for the match, and (B, priced facts) by which to multiply those of a card."""
    observation, rules = observation_of(known), known.constants.rules
    pairs = zip(prices_of(observation), prices_of(observation * _WITHOUT_TOTALS), strict=True)
    prices = Prices._make(price - at_zero for price, at_zero in pairs)
    places = {
        "self": torch.eye(NUM_SEATS, 1),
        "winner": known.winning_place.T,
        "receiver": (known.direction * known.is_passing).T,
        "threat": known.took_penalty.T,  # The moon has a price only for a seat that can shoot it.
    }
    picked = torch.stack(
        [(getattr(prices, what) * places[who]).sum(0) for _, what, who in PRICED_FACTS]
    )
    bonuses = torch.tensor([[rules.jack_points], [rules.no_tricks_points]])
    parts = [*prices, picked, prices.chance * 0 + bonuses * known.constants.point_share]
    match = torch.cat(parts).clamp(-LARGEST_PRICE, LARGEST_PRICE).T
    return match, match[:, PICKED:BONUSES]


def prices_of(observation: Tensor) -> Prices:
    """From (B, 532) observations."""

    def part(name: str) -> Tensor:
        return observation[:, LAYOUT[name]].T.contiguous()

    def is_untaken(card: int) -> Tensor:
        is_played = observation[:, LAYOUT["played"]][:, card::NUM_CARDS].sum(1)
        return 1 - is_played + observation[:, LAYOUT["trick"].start + card]

    *_, is_ranked, adds, subtracts, jack, _, queen, limit = part("rules").unbind(0)
    all_hearts = _HEART_POINTS + is_ranked * (_RANKED_HEART_POINTS - _HEART_POINTS)
    point = 1 / (all_hearts + queen * RULE_POINTS_UNIT)
    queen, jack = queen * RULE_POINTS_UNIT * point, jack * RULE_POINTS_UNIT * point
    limit = limit * MATCH_POINTS_UNIT * point
    totals, points, took = part("totals") * limit, part("points"), part("took_penalty")
    chance, stake = chance_and_stake(totals, limit)

    left = 1 + jack - points.sum(0)
    queen_left = queen * is_untaken(QUEEN_OF_SPADES)
    hearts_left = (left - queen_left - jack * is_untaken(JACK_OF_DIAMONDS)).clamp(min=0)
    # Scores are whole numbers, so even a finished hand keeps a little doubt, which stands for ties.
    least_doubt = point.square() / 8
    hearts_doubt = least_doubt + HAND_VARIANCE * hearts_left.square()
    doubt = hearts_doubt + queen_left.square() * (NUM_SEATS - 1) / NUM_SEATS**2

    room = limit - point / 2
    expected = (totals + points + left / NUM_SEATS).unsqueeze(1)
    after_moon = totals.unsqueeze(1) + adds * (1 - _ONE_PLACE) - subtracts * _ONE_PLACE
    now = _rough_chance(expected, doubt, room)
    hearts = _rough_chance(expected + _SURPLUS * hearts_left.clamp(max=SOME_HEARTS), doubt, room)
    queens = _rough_chance(expected + _SURPLUS * queen_left, hearts_doubt, room)
    moons = _rough_chance(after_moon, least_doubt, room)
    can_shoot = (adds + subtracts) * (1 + took - took.sum(0)).clamp(min=0)
    changes = hearts - now, queens - now, (moons - now) * can_shoot, now - chance
    hearts, queens, moons, so_far = (change / stake for change in changes)
    return Prices(hearts, queens, moons, so_far, chance, stake)


def chance_and_stake(totals: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
    """(1, B) each: the first place's chance at (4, B) totals, and how far a hand moves it."""
    expected, doubt = totals.unsqueeze(1) + 1 / NUM_SEATS, torch.full_like(limit, HAND_VARIANCE)
    chance = _rough_chance(expected, doubt, limit)
    swings = _rough_chance(expected + _SURPLUS.to(totals.device) / 2, doubt / 4, limit) - chance
    return chance, 1.5 * swings.square().mean(0, keepdim=True).sqrt() + LEAST_STAKE


def _rough_chance(totals: Tensor, doubt: Tensor, limit: Tensor) -> Tensor:
    """The first place's chance if the hand ends on `totals`, give or take the variance `doubt`."""

    def is_lowest(variance: Tensor) -> Tensor:
        leads = (totals[:1] - totals[1:]) / (LEAD_SOFTNESS * variance.sqrt())
        return (1 + leads.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp().sum(0)).reciprocal()

    room = limit - totals.amax(0)
    excess = -room / (SOFTNESS * doubt.sqrt())
    ends_now = excess.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).sigmoid()
    hands_to_come = 1 + room.clamp(min=0) / WORST_PACE
    later = is_lowest(doubt + HAND_VARIANCE * hands_to_come)
    return later + ends_now * (is_lowest(doubt) - later)
