"""The prices, for play and training. A test holds them to the tensor form."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.v2.prices.layout import (
    BONUSES,
    CHANCE,
    HAND_VARIANCE,
    LARGEST_EXPONENT,
    LARGEST_PRICE,
    LEAD_SOFTNESS,
    LEAST_STAKE,
    MATCH_INPUTS,
    OF_HEARTS,
    OF_MOON,
    OF_QUEEN,
    PICKED,
    PRICED_COLUMNS,
    PRICED_FACTS,
    SO_FAR,
    SOFTNESS,
    SOME_HEARTS,
    STAKE,
    WORST_PACE,
)
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.cardsets import ALL_CARDS, ALL_HEARTS, PENALTY_CARDS, QUEEN, count
from kafa.envs.engine.kernels import inline_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import MOON_ADD, MOON_NONE, PASSING, Sight, Sights, seat_after

Floats: TypeAlias = NDArray[np.float32]
Outcomes: TypeAlias = NDArray[np.float64]
"""A column for each way that the hand may end: the totals by place, then the rows named here."""
_DOUBT, _LIMIT, _ITS_CHANCE = range(NUM_SEATS, NUM_SEATS + 3)
# The first twelve columns are those of the prices. Two spare ones fill the last vector.
_NOW, _AT_START, _SWUNG, _NUM_OUTCOMES = 12, 13, 14, 20
OUTCOMES_SHAPE = _ITS_CHANCE + 1, _NUM_OUTCOMES

_COLUMNS = np.array(PRICED_COLUMNS)
_WHAT = np.array([("hearts", "queen", "moon").index(what) for _, what, _ in PRICED_FACTS])
_WHO = np.array([("self", "winner", "receiver", "threat").index(who) for *_, who in PRICED_FACTS])


def inputs_of(sights: Sights, card_facts: Floats) -> tuple[Floats, Floats]:
    """(B, width) for the match, and (C, width) for the legal cards, whose v1 facts are given."""
    match = np.zeros((len(sights), MATCH_INPUTS), np.float32)
    cards = np.zeros((len(card_facts), len(PRICED_FACTS)), np.float32)
    scratch = np.zeros(PICKED, np.float32), np.ones(OUTCOMES_SHAPE)
    _write_inputs(sights, card_facts, match, cards, *scratch)
    return match, cards


@lean_kernel
def _write_inputs(
    sights: Sights,
    card_facts: Floats,
    match: Floats,
    cards: Floats,
    at_zero: Floats,
    outcomes: Outcomes,
) -> None:
    """The last two are scratch space."""
    first = 0
    for row in range(len(sights)):
        write_inputs(sights[row], card_facts[first:], match[row], cards[first:], at_zero, outcomes)
        first += count(sights[row].legal)


@inline_kernel
def write_inputs(
    sight: Sight,
    card_facts: Floats,
    match: Floats,
    cards: Floats,
    at_zero: Floats,
    outcomes: Outcomes,
) -> None:
    """One sight's inputs. `match` is all zeros, and `outcomes` began as all ones."""
    whole_hand = points_in(sight.rules, PENALTY_CARDS)
    match[BONUSES] = sight.rules.jack_points / whole_hand
    match[BONUSES + 1] = sight.rules.no_tricks_points / whole_hand
    if sight.totals[0] | sight.totals[1] | sight.totals[2] | sight.totals[3]:
        _write_prices(sight, True, outcomes, match)
        _write_prices(sight, False, outcomes, at_zero)
        for place in range(PICKED):
            match[place] -= at_zero[place]
        _pick_prices(sight, match)
    for place in range(len(match)):
        match[place] = min(max(match[place], -LARGEST_PRICE), LARGEST_PRICE)
    for card in range(count(sight.legal)):
        for place in range(len(_COLUMNS)):
            cards[card, place] = card_facts[card, _COLUMNS[place]] * match[PICKED + place]


@lean_kernel
def _pick_prices(sight: Sight, out: Floats) -> None:
    for fact in range(len(_WHO)):
        price = 0.0
        for place in range(NUM_SEATS):
            seat = seat_after(sight.turn, place)
            is_meant = (
                place == 0,
                (sight.trick != 0) & (seat == sight.winning_seat),
                (sight.phase == PASSING) & (place == sight.direction),
                sight.taken[seat] & PENALTY_CARDS != 0,
            )
            price += out[_WHAT[fact] * NUM_SEATS + place] * is_meant[_WHO[fact]]
        out[PICKED + fact] = price


@lean_kernel
def _write_prices(sight: Sight, with_totals: bool, outcomes: Outcomes, out: Floats) -> None:
    """As `prices_of`."""
    _write_outcomes(sight, with_totals, outcomes)
    _write_chances(outcomes)
    chances = outcomes[_ITS_CHANCE]
    chance, now, swings, takers = chances[_AT_START], chances[_NOW], 0.0, 0
    for place in range(NUM_SEATS):
        swings += (chances[_SWUNG + place] - chance) ** 2
        takers |= int(sight.taken[seat_after(sight.turn, place)] & PENALTY_CARDS != 0) << place
    stake = 1.5 * math.sqrt(swings / NUM_SEATS) + LEAST_STAKE
    for price in range(SO_FAR):
        out[price] = (chances[price] - now) / stake
    for place in range(NUM_SEATS):
        out[OF_MOON + place] *= (sight.rules.moon != MOON_NONE) & (takers & ~(1 << place) == 0)
    out[SO_FAR], out[CHANCE], out[STAKE] = (now - chance) / stake, chance, stake


@lean_kernel
def _write_outcomes(sight: Sight, with_totals: bool, outcomes: Outcomes) -> None:
    rules, untaken = sight.rules, ALL_CARDS
    for seat in range(NUM_SEATS):
        untaken &= ~sight.taken[seat]
    point = 1 / points_in(rules, PENALTY_CARDS)
    left = points_in(rules, untaken) * point
    queen_left = points_in(rules, untaken & QUEEN) * point
    hearts_left = points_in(rules, untaken & ALL_HEARTS) * point
    for place in range(NUM_SEATS):
        seat, ends = seat_after(sight.turn, place), outcomes[place]
        total = sight.totals[seat] * point * with_totals
        ends[_AT_START] = at_start = total + 1 / NUM_SEATS
        ends[_NOW] = expected = total + sight.points[seat] * point + left / NUM_SEATS
        for taker in range(NUM_SEATS):
            surplus = (taker == place) - 1 / NUM_SEATS
            ends[OF_HEARTS + taker] = expected + surplus * min(hearts_left, SOME_HEARTS)
            ends[OF_QUEEN + taker] = expected + surplus * queen_left
            ends[OF_MOON + taker] = total + (rules.moon == MOON_ADD) - (taker == place)
            ends[_SWUNG + taker] = at_start + surplus / 2

    doubts, least_doubt = outcomes[_DOUBT], point**2 / 8
    hearts_doubt = least_doubt + HAND_VARIANCE * hearts_left**2
    doubts[_AT_START] = HAND_VARIANCE
    doubts[_NOW] = hearts_doubt + queen_left**2 * (NUM_SEATS - 1) / NUM_SEATS**2
    for taker in range(NUM_SEATS):
        doubts[OF_HEARTS + taker], doubts[OF_QUEEN + taker] = doubts[_NOW], hearts_doubt
        doubts[OF_MOON + taker], doubts[_SWUNG + taker] = least_doubt, HAND_VARIANCE / 4
    for outcome in range(_NUM_OUTCOMES):
        outcomes[_LIMIT, outcome] = (rules.match_points - (outcome <= _NOW) / 2) * point


@lean_kernel
def _write_chances(outcomes: Outcomes) -> None:
    """As `_rough_chance`. The loop calls no library and has no branch, so it is vectorised."""
    for one in range(outcomes.shape[1]):
        totals = outcomes[0, one], outcomes[1, one], outcomes[2, one], outcomes[3, one]
        doubt, room = outcomes[_DOUBT, one], outcomes[_LIMIT, one] - max(totals)
        later = _is_lowest(totals, doubt + HAND_VARIANCE * (1 + max(room, 0.0) / WORST_PACE))
        odds_of_more = _exp(room / (SOFTNESS * math.sqrt(doubt)))
        change = _is_lowest(totals, doubt) - later
        outcomes[_ITS_CHANCE, one] = later + change / (1 + odds_of_more)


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
