"""Win-chance deltas, the features with which a policy plays for the match.

A network learns little from the totals themselves, and much from how each outcome of the hand
would change its chance of winning the match. The chances come from a rough formula that runs in
any graph and under any rules, and the network learns to correct it. Each delta is given less its
value at totals of zero, so that what is learnt for matches leaves the play of a lone hand alone.

Points are in units of a hand's penalty points.
"""

import math
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kafa.agents.nets.features.cards import CARD_FEATURES
from kafa.agents.nets.features.layout import Floats, first_column, record_of, width_of
from kafa.agents.nets.features.tensors import (
    HEARTS_MASK,
    QUEEN_MASK,
    InfoTensors,
    none,
    size_of,
    steps,
)
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import ALL_CARDS, ALL_HEARTS, PENALTY_CARDS, QUEEN, count
from kafa.envs.engine.jit import inline_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    MOON_ADD,
    MOON_CHOOSE,
    MOON_NONE,
    PASSING,
    InfoState,
    InfoStates,
    seat_after,
)

# Each is one more feature of a card: that card feature, times the delta of that outcome (taking
# some hearts, taking the queen, shooting the moon) for that seat.
PRODUCTS = (
    ("points_given", "hearts", "winner"),
    ("points_given", "queen", "winner"),
    ("ducks", "hearts", "winner"),
    ("points_at_stake", "hearts", "self"),
    ("wins_for_certain", "hearts", "self"),
    ("is_spade", "queen", "self"),
    ("height", "moon", "self"),
    ("is_queen", "queen", "receiver"),
    ("height", "hearts", "receiver"),
    ("feeds_moon", "moon", "threat"),
    ("stops_moon", "moon", "threat"),
)
CARD_DELTAS = record_of(**{f"{name}_x_{who}_{what}": 1 for name, what, who in PRODUCTS})

# The deltas are multiples of `win_scale`.
MATCH_DELTAS = record_of(
    hearts_delta=NUM_SEATS,  # That place takes a few more hearts than its share.
    queen_delta=NUM_SEATS,  # It takes the queen; zero once she is taken.
    moon_delta=NUM_SEATS,  # It shoots the moon; zero where it cannot.
    delta_so_far=1,  # From the start of the hand until now.
    win_chance=1,  # At the start of the hand.
    win_scale=1,  # How far a hand typically moves it.
    card_deltas=len(PRODUCTS),  # The delta in each of `PRODUCTS`.
    jack_points=1,
    no_tricks_points=1,
)
_HEARTS, _QUEEN, _MOON, _SO_FAR, _CHANCE, _SCALE, _FOR_CARDS, _JACK, _NO_TRICKS = (
    first_column(MATCH_DELTAS, name) for name in MATCH_DELTAS.names or ()
)
LARGEST_DELTA = 4.0

# The formula takes final totals to be normal, and its normal curves to be logistic.
HAND_VARIANCE = 0.075  # Of one seat's score.
WORST_PACE = 0.42  # What the highest total gains in a hand.
SOFTNESS = 0.6  # Makes a logistic curve about as steep as a normal one.
LEAD_SOFTNESS = 0.86  # The same for a difference of two scores. Fitted to `win_chances`.
LARGEST_EXPONENT = 20
SOME_HEARTS = 0.15
LEAST_SCALE = 0.03  # Keeps a match that is as good as decided from looking important.

# The outcomes that it is asked about: the twelve of the deltas, then the hand as it stands, the
# hand at its start, and each place taking half a hand more than its share.
_NOW, _AT_START, _SWUNG = 12, 13, 14

_COLUMNS = np.array([first_column(CARD_FEATURES, name) for name, _, _ in PRODUCTS])
_WHAT = np.array([("hearts", "queen", "moon").index(what) for _, what, _ in PRODUCTS])
_WHO = np.array([("self", "winner", "receiver", "threat").index(who) for *_, who in PRODUCTS])


# The numba form.

Outcomes: TypeAlias = NDArray[np.float64]
"""A column for each outcome: the totals by place, then the three rows named below."""
_VARIANCE, _LIMIT, _WIN = range(NUM_SEATS, NUM_SEATS + 3)
_NUM_OUTCOMES = 20  # Two spare ones fill the processor's last vector.


def deltas_of(info_states: InfoStates, card_features: Floats) -> tuple[Floats, Floats]:
    """(B, width) for the match, and (C, width) for the legal cards, whose features are given."""
    match = np.zeros((len(info_states), width_of(MATCH_DELTAS)), np.float32)
    cards = np.zeros((len(card_features), len(PRODUCTS)), np.float32)
    scratch = np.zeros(_FOR_CARDS, np.float32), np.ones((_WIN + 1, _NUM_OUTCOMES))
    _write_all(info_states, card_features, match, cards, *scratch)
    return match, cards


@lean_kernel
def _write_all(
    info_states: InfoStates,
    card_features: Floats,
    match: Floats,
    cards: Floats,
    at_zero: Floats,
    outcomes: Outcomes,
) -> None:
    first = 0
    for row in range(len(info_states)):
        info, out = info_states[row], match[row]
        hand_points = points_in(info.rules, PENALTY_CARDS)
        out[_JACK] = info.rules.jack_points / hand_points
        out[_NO_TRICKS] = info.rules.no_tricks_points / hand_points
        if info.totals[0] | info.totals[1] | info.totals[2] | info.totals[3]:
            _write_deltas(info, True, outcomes, out)
            _write_deltas(info, False, outcomes, at_zero)
            for column in range(_FOR_CARDS):
                out[column] -= at_zero[column]
            _pick_for_cards(info, out)
        for column in range(len(out)):
            out[column] = min(max(out[column], -LARGEST_DELTA), LARGEST_DELTA)
        for card in range(first, first + count(info.legal)):
            for n in range(len(_COLUMNS)):
                cards[card, n] = card_features[card, _COLUMNS[n]] * out[_FOR_CARDS + n]
        first += count(info.legal)


@lean_kernel
def _pick_for_cards(info: InfoState, out: Floats) -> None:
    for n in range(len(_WHO)):
        delta = 0.0
        for place in range(NUM_SEATS):
            seat = seat_after(info.turn, place)
            is_meant = (
                place == 0,
                (info.trick != 0) & (seat == info.winning_seat),
                (info.phase == PASSING) & (place == info.direction),
                info.taken[seat] & PENALTY_CARDS != 0,
            )
            delta += out[_WHAT[n] * NUM_SEATS + place] * is_meant[_WHO[n]]
        out[_FOR_CARDS + n] = delta


@lean_kernel
def _write_deltas(info: InfoState, with_totals: bool, outcomes: Outcomes, out: Floats) -> None:
    _write_outcomes(info, with_totals, outcomes)
    _write_win_chances(outcomes)
    chances = outcomes[_WIN]
    chance, now, swings, takers = chances[_AT_START], chances[_NOW], 0.0, 0
    for place in range(NUM_SEATS):
        swings += (chances[_SWUNG + place] - chance) ** 2
        takers |= int(info.taken[seat_after(info.turn, place)] & PENALTY_CARDS != 0) << place
    scale = 1.5 * math.sqrt(swings / NUM_SEATS) + LEAST_SCALE
    for outcome in range(_NOW):
        out[outcome] = (chances[outcome] - now) / scale
    for place in range(NUM_SEATS):
        out[_MOON + place] *= (info.rules.moon != MOON_NONE) & (takers & ~(1 << place) == 0)
    out[_SO_FAR], out[_CHANCE], out[_SCALE] = (now - chance) / scale, chance, scale


@lean_kernel
def _write_outcomes(info: InfoState, with_totals: bool, outcomes: Outcomes) -> None:
    rules, untaken, moon_adds = info.rules, ALL_CARDS, 0
    for place in range(NUM_SEATS):
        untaken &= ~info.taken[place]
        moon_adds |= int(_moon_adds(info, with_totals, seat_after(info.turn, place))) << place
    point = 1 / points_in(rules, PENALTY_CARDS)
    left = points_in(rules, untaken) * point
    queen_left = points_in(rules, untaken & QUEEN) * point
    hearts_left = points_in(rules, untaken & ALL_HEARTS) * point
    for place in range(NUM_SEATS):
        seat, ends = seat_after(info.turn, place), outcomes[place]
        total = info.totals[seat] * point * with_totals
        ends[_AT_START] = at_start = total + 1 / NUM_SEATS
        ends[_NOW] = expected = total + info.points[seat] * point + left / NUM_SEATS
        for taker in range(NUM_SEATS):
            surplus = (taker == place) - 1 / NUM_SEATS
            ends[_HEARTS + taker] = expected + surplus * min(hearts_left, SOME_HEARTS)
            ends[_QUEEN + taker] = expected + surplus * queen_left
            ends[_MOON + taker] = total + (moon_adds >> taker & 1) - (taker == place)
            ends[_SWUNG + taker] = at_start + surplus / 2

    # Scores are whole numbers, so even a finished hand keeps some variance, which stands for ties.
    variances, least = outcomes[_VARIANCE], point**2 / 8
    of_hearts = least + HAND_VARIANCE * hearts_left**2
    variances[_AT_START] = HAND_VARIANCE
    variances[_NOW] = of_hearts + queen_left**2 * (NUM_SEATS - 1) / NUM_SEATS**2
    for taker in range(NUM_SEATS):
        variances[_HEARTS + taker], variances[_QUEEN + taker] = variances[_NOW], of_hearts
        variances[_MOON + taker], variances[_SWUNG + taker] = least, HAND_VARIANCE / 4
    for outcome in range(_NUM_OUTCOMES):
        outcomes[_LIMIT, outcome] = (rules.match_points - (outcome <= _NOW) / 2) * point


@inline_kernel
def _moon_adds(info: InfoState, with_totals: bool, shooter: int) -> bool:
    """A shooter with the choice adds to the others, unless that would lose it the match."""
    if info.rules.moon != MOON_CHOOSE:
        return info.rules.moon == MOON_ADD
    moon = points_in(info.rules, PENALTY_CARDS)
    own = best = worst = info.totals[shooter]
    for place in range(1, NUM_SEATS):
        total = info.totals[seat_after(shooter, place)] + moon
        best, worst = min(best, total), max(worst, total)
    return not (with_totals and worst >= info.rules.match_points and best < own)


@lean_kernel
def _write_win_chances(outcomes: Outcomes) -> None:
    """As `_win_chance`. The loop calls no library and has no branch, so it is vectorised."""
    for one in range(outcomes.shape[1]):
        totals = outcomes[0, one], outcomes[1, one], outcomes[2, one], outcomes[3, one]
        variance, room = outcomes[_VARIANCE, one], outcomes[_LIMIT, one] - max(totals)
        later = _is_lowest(totals, variance + HAND_VARIANCE * (1 + max(room, 0.0) / WORST_PACE))
        odds_of_more = _exp(room / (SOFTNESS * math.sqrt(variance)))
        change = _is_lowest(totals, variance) - later
        outcomes[_WIN, one] = later + change / (1 + odds_of_more)


@inline_kernel
def _is_lowest(totals: tuple[float, float, float, float], variance: float) -> float:
    own, left, across, right = totals
    scale = 1 / (LEAD_SOFTNESS * math.sqrt(variance))
    odds = _exp((own - left) * scale) + _exp((own - across) * scale) + _exp((own - right) * scale)
    return 1 / (1 + odds)


@inline_kernel
def _exp(power: float) -> float:
    """To five digits at the largest exponent, and better for smaller ones."""
    small = min(max(power, -LARGEST_EXPONENT), LARGEST_EXPONENT) / 2**8
    result = 1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24))))
    for _ in range(8):
        result *= result
    return result


# The torch form. Totals are (4 places, outcomes, B): torch is quickest with the batch axis last.

_TAKER = torch.eye(NUM_SEATS).unsqueeze(2)
_SURPLUS = _TAKER - 1 / NUM_SEATS
_WITH_AND_WITHOUT = torch.tensor([[1.0], [0.0]])
_PRODUCT_DELTAS = torch.eye(_NOW).unflatten(0, (-1, NUM_SEATS))[_WHAT].flatten(0, 1)
_PRODUCT_PLACES = torch.eye(4 * NUM_SEATS).unflatten(0, (-1, NUM_SEATS))[_WHO].flatten(0, 1)
_PRODUCT_COLUMNS = torch.eye(width_of(CARD_FEATURES))[:, _COLUMNS]


def delta_features(info: InfoTensors, card_features: Tensor) -> tuple[Tensor, Tensor]:
    """(B, width) for the match, and (B, n, width) for the n cards whose features are given."""
    with_totals, at_zero = _deltas(info).unbind(1)
    deltas = with_totals - at_zero
    own = info.is_passing * 0 + torch.eye(1, NUM_SEATS)
    # The moon has a delta only for a seat that can shoot it, so any taker may stand for the threat.
    places = [own, info.winning_place, info.direction * info.is_passing, info.took_penalty]
    picked = (_PRODUCT_DELTAS @ deltas[:_NOW]) * (_PRODUCT_PLACES @ torch.cat(places, 1).T)
    for_cards = picked.unflatten(0, (-1, NUM_SEATS)).sum(1)
    bonuses = torch.cat([info.rules.jack_points, info.rules.no_tricks_points], 1) / info.hand_points
    match = torch.cat([deltas.T, for_cards.T, bonuses], 1).clamp(-LARGEST_DELTA, LARGEST_DELTA)
    return match, (card_features @ _PRODUCT_COLUMNS) * match[:, None, _FOR_CARDS:_JACK]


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
    half_points = (steps(len(variances)) <= _NOW).float()[:, None, None] / 2
    limits = (info.match_points.T - half_points) * point
    chances = _win_chance(torch.cat([ends for ends, _ in outcomes], 1), variances, limits)

    chance_now, chance = chances[_NOW:_AT_START], chances[_AT_START:_SWUNG]
    scale = _scale_of(chances[_SWUNG:] - chance)
    can_shoot = info.has_moon * none(size_of(info.took_penalty) - info.took_penalty)
    changes = [
        chances[:_MOON] - chance_now,
        (chances[_MOON:_NOW] - chance_now) * can_shoot.T.unsqueeze(1),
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
