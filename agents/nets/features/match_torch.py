"""The torch form of match.py's win-chance deltas.

Totals are (4 places, outcomes, B): torch is quickest with the batch axis last.
"""

import torch
from torch import Tensor

from kafa.agents.nets.features.cards import CARD_FEATURES
from kafa.agents.nets.features.layout import width_of
from kafa.agents.nets.features.match import (
    AT_START,
    COLUMNS,
    FOR_CARDS,
    HAND_VARIANCE,
    JACK_COLUMN,
    LARGEST_DELTA,
    LARGEST_EXPONENT,
    LEAD_SOFTNESS,
    LEAST_SCALE,
    MOON,
    NOW,
    SOFTNESS,
    SOME_HEARTS,
    SWUNG,
    WHAT,
    WHO,
    WORST_PACE,
)
from kafa.agents.nets.features.tensors import (
    HEARTS_MASK,
    QUEEN_MASK,
    InfoTensors,
    none,
    size_of,
    steps,
)
from kafa.envs.cards import NUM_SEATS

_TAKER = torch.eye(NUM_SEATS).unsqueeze(2)
_SURPLUS = _TAKER - 1 / NUM_SEATS
_WITH_AND_WITHOUT = torch.tensor([[1.0], [0.0]])
_PRODUCT_DELTAS = torch.eye(NOW).unflatten(0, (-1, NUM_SEATS))[WHAT].flatten(0, 1)
_PRODUCT_PLACES = torch.eye(4 * NUM_SEATS).unflatten(0, (-1, NUM_SEATS))[WHO].flatten(0, 1)
_PRODUCT_COLUMNS = torch.eye(width_of(CARD_FEATURES))[:, COLUMNS]


def delta_features(info: InfoTensors, card_features: Tensor) -> tuple[Tensor, Tensor]:
    """(B, width) for the match, and (B, n, width) for the n cards whose features are given."""
    with_totals, at_zero = _deltas(info).unbind(1)
    deltas = with_totals - at_zero
    own = info.is_passing * 0 + torch.eye(1, NUM_SEATS)
    # The moon has a delta only for a seat that can shoot it, so any taker may stand for the threat.
    places = [own, info.winning_place, info.direction * info.is_passing, info.took_penalty]
    picked = (_PRODUCT_DELTAS @ deltas[:NOW]) * (_PRODUCT_PLACES @ torch.cat(places, 1).T)
    for_cards = picked.unflatten(0, (-1, NUM_SEATS)).sum(1)
    bonuses = torch.cat([info.rules.jack_points, info.rules.no_tricks_points], 1) / info.hand_points
    match = torch.cat([deltas.T, for_cards.T, bonuses], 1).clamp(-LARGEST_DELTA, LARGEST_DELTA)
    return match, (card_features @ _PRODUCT_COLUMNS) * match[:, None, FOR_CARDS:JACK_COLUMN]


def _deltas(info: InfoTensors) -> Tensor:
    """(columns up to `card_deltas`, 2, B): with the totals, and at totals of zero."""
    taker, surplus = _TAKER.unsqueeze(3), _SURPLUS.unsqueeze(3)
    rules, point = info.rules, 1 / info.hand_points.T
    untaken = (1 - info.taken.sum(1)) * info.points
    left, hearts_left, queen_left = (
        size_of(cards).T for cards in (untaken, untaken * HEARTS_MASK, untaken * QUEEN_MASK)
    )
    whole_totals = info.totals.T[:, None, None] * _WITH_AND_WITHOUT
    added = whole_totals + (1 - taker) * info.hand_points.T
    would_lose = (added.amax(0) >= info.match_points.T) & (added.amin(0) < whole_totals[:, 0])
    moon_adds = rules.moon_adds.T * (1 - rules.moon_subtracts.T * would_lose.float())

    totals = whole_totals * point
    at_start = totals + 1 / NUM_SEATS
    now = totals + info.points_taken.T[:, None, None] + left / NUM_SEATS
    least = point.square() / 8
    of_hearts = least + HAND_VARIANCE * hearts_left.square()
    of_all = of_hearts + queen_left.square() * (NUM_SEATS - 1) / NUM_SEATS**2
    outcomes = [  # The totals, and their variance.
        (now + surplus * hearts_left.clamp(max=SOME_HEARTS), of_all),
        (now + surplus * queen_left, of_hearts),
        (totals + moon_adds - taker, least),
        (now, of_all),
        (at_start, point * 0 + HAND_VARIANCE),
        (at_start + surplus / 2, point * 0 + HAND_VARIANCE / 4),
    ]
    variances = torch.stack([each for ends, each in outcomes for _ in range(ends.shape[1])])
    half_points = (steps(len(variances)) <= NOW).float()[:, None, None] / 2
    limits = (info.match_points.T - half_points) * point
    chances = _win_chance(torch.cat([ends for ends, _ in outcomes], 1), variances, limits)

    chance_now, chance = chances[NOW:AT_START], chances[AT_START:SWUNG]
    scale = _scale_of(chances[SWUNG:] - chance)
    can_shoot = info.has_moon * none(size_of(info.took_penalty) - info.took_penalty)
    changes = [
        chances[:MOON] - chance_now,
        (chances[MOON:NOW] - chance_now) * can_shoot.T.unsqueeze(1),
        chance_now - chance,
    ]
    return torch.cat([torch.cat(changes) / scale, chance, scale])


def win_chance_and_scale(totals: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
    """(1, B) each: the first place's chance at (4, B) totals, and how far a hand moves it."""
    at_start, variance = totals.unsqueeze(1) + 1 / NUM_SEATS, torch.full_like(limit, HAND_VARIANCE)
    chance = _win_chance(at_start, variance, limit)
    swung = _win_chance(at_start + _SURPLUS.to(totals.device) / 2, variance / 4, limit)
    return chance, _scale_of(swung - chance)


def _scale_of(swings: Tensor) -> Tensor:
    return 1.5 * swings.square().mean(0, keepdim=True).sqrt() + LEAST_SCALE


def _win_chance(totals: Tensor, variance: Tensor, limit: Tensor) -> Tensor:
    """The first place's chance of the match, if the hand ends on `totals` with this variance."""

    def is_lowest(variance: Tensor) -> Tensor:
        leads = (totals[:1] - totals[1:]) / (LEAD_SOFTNESS * variance.sqrt())
        return (1 + leads.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp().sum(0)).reciprocal()

    room = limit - totals.amax(0)
    excess = -room / (SOFTNESS * variance.sqrt())
    ends_now = excess.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).sigmoid()
    hands_to_come = 1 + room.clamp(min=0) / WORST_PACE
    later = is_lowest(variance + HAND_VARIANCE * hands_to_come)
    return later + ends_now * (is_lowest(variance) - later)
