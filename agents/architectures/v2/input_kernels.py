"""Appends v2's inputs to v1's facts, for play and training. A test holds it to the tensor form."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.v1.input_layout import Facts
from kafa.agents.architectures.v2.input_layout import (
    HAND_VARIANCE,
    HISTORY,
    LARGEST_EXPONENT,
    LARGEST_PRICE,
    LEAD_SOFTNESS,
    LEAST_STAKE,
    PRICED_COLUMNS,
    PRICED_FACTS,
    SOFTNESS,
    SOME_HEARTS,
    WORST_PACE,
)
from kafa.envs.cards import NUM_SEATS, NUM_SUITS
from kafa.envs.encoding.observation import LAYOUT, OBSERVATION_SIZE, write_observation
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

# Where each part lies in what the match gets.
_HEARTS, _QUEEN, _MOON, _SO_FAR, _CHANCE, _STAKE, _PICKED = 0, 4, 8, 12, 13, 14, 15
_RULES = _PICKED + len(PRICED_FACTS)
_SEEN_RULES, _SEEN_HISTORY = LAYOUT["rules"].start, HISTORY.start

_COLUMNS = np.array(PRICED_COLUMNS)
_WHAT = np.array([("hearts", "queen", "moon").index(what) for _, what, _ in PRICED_FACTS])
_WHO = np.array([("self", "winner", "receiver", "threat").index(who) for *_, who in PRICED_FACTS])

EXTRA_INPUTS = (
    (HISTORY.stop - HISTORY.start) // NUM_SUITS,
    _RULES + OBSERVATION_SIZE - _SEEN_RULES,
    len(PRICED_FACTS),
)
"""Of a suit, the match and a card."""


def widened(sights: Sights, facts: Facts) -> Facts:
    """`facts` are those of `sights`, with each record as a vector."""
    narrow = facts.suits, facts.match, facts.cards
    suits, match, cards = (
        np.empty((*part.shape[:-1], part.shape[-1] + more), np.float32)
        for part, more in zip(narrow, EXTRA_INPUTS, strict=True)
    )
    scratch = np.empty(OBSERVATION_SIZE, np.float32), np.ones((_ITS_CHANCE + 1, _NUM_OUTCOMES))
    _widen(sights, *narrow, suits, match, cards, *scratch)
    return facts._replace(suits=suits, match=match, cards=cards)


@lean_kernel
def _widen(
    sights: Sights,
    suit_facts: Floats,
    match_facts: Floats,
    card_facts: Floats,
    suits: Floats,
    match: Floats,
    cards: Floats,
    seen: Floats,
    outcomes: Outcomes,
) -> None:
    """The last two are scratch space."""
    first_card = 0
    for row in range(len(sights)):
        sight = sights[row]
        write_observation(sight, sight.turn, seen)
        for suit in range(NUM_SUITS):
            _copy(suit_facts[row, suit], suits[row, suit])
            history = suits[row, suit, suit_facts.shape[2] :]
            for place in range(EXTRA_INPUTS[0]):
                history[place] = seen[_SEEN_HISTORY + place * NUM_SUITS + (suit & 3)]

        _copy(match_facts[row], match[row])
        extras = match[row, match_facts.shape[1] :]
        _write_prices(sight, outcomes, extras)
        _pick_prices(sight, extras)
        _copy(seen[_SEEN_RULES:], extras[_RULES:])
        for place in range(len(extras)):
            extras[place] = min(max(extras[place], -LARGEST_PRICE), LARGEST_PRICE)

        for card in range(first_card, first_card + count(sight.legal)):
            _copy(card_facts[card], cards[card])
            priced = cards[card, card_facts.shape[1] :]
            for place in range(len(_COLUMNS)):
                priced[place] = card_facts[card, _COLUMNS[place]] * extras[_PICKED + place]
        first_card += count(sight.legal)


@lean_kernel
def _copy(facts: Floats, out: Floats) -> None:
    for place in range(len(facts)):
        out[place] = facts[place]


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
        out[_PICKED + fact] = price


@lean_kernel
def _write_prices(sight: Sight, outcomes: Outcomes, out: Floats) -> None:
    """As `prices_of`."""
    _write_outcomes(sight, outcomes)
    _write_chances(outcomes)
    chances = outcomes[_ITS_CHANCE]
    chance, now, swings, takers = chances[_AT_START], chances[_NOW], 0.0, 0
    for place in range(NUM_SEATS):
        swings += (chances[_SWUNG + place] - chance) ** 2
        takers |= int(sight.taken[seat_after(sight.turn, place)] & PENALTY_CARDS != 0) << place
    stake = 1.5 * math.sqrt(swings / NUM_SEATS) + LEAST_STAKE
    for price in range(_SO_FAR):
        out[price] = (chances[price] - now) / stake
    for place in range(NUM_SEATS):
        out[_MOON + place] *= (sight.rules.moon != MOON_NONE) & (takers & ~(1 << place) == 0)
    out[_SO_FAR], out[_CHANCE], out[_STAKE] = (now - chance) / stake, chance, stake


@lean_kernel
def _write_outcomes(sight: Sight, outcomes: Outcomes) -> None:
    rules, untaken = sight.rules, ALL_CARDS
    for seat in range(NUM_SEATS):
        untaken &= ~sight.taken[seat]
    point = 1 / points_in(rules, PENALTY_CARDS)
    left = points_in(rules, untaken) * point
    queen_left = points_in(rules, untaken & QUEEN) * point
    hearts_left = points_in(rules, untaken & ALL_HEARTS) * point
    for place in range(NUM_SEATS):
        seat, ends = seat_after(sight.turn, place), outcomes[place]
        total = sight.totals[seat] * point
        ends[_AT_START] = at_start = total + 1 / NUM_SEATS
        ends[_NOW] = expected = total + sight.points[seat] * point + left / NUM_SEATS
        for taker in range(NUM_SEATS):
            surplus = (taker == place) - 1 / NUM_SEATS
            ends[_HEARTS + taker] = expected + surplus * min(hearts_left, SOME_HEARTS)
            ends[_QUEEN + taker] = expected + surplus * queen_left
            ends[_MOON + taker] = total + (rules.moon == MOON_ADD) - (taker == place)
            ends[_SWUNG + taker] = at_start + surplus / 2

    doubts, least_doubt = outcomes[_DOUBT], point**2 / 8
    hearts_doubt = least_doubt + HAND_VARIANCE * hearts_left**2
    doubts[_AT_START] = HAND_VARIANCE
    doubts[_NOW] = hearts_doubt + queen_left**2 * (NUM_SEATS - 1) / NUM_SEATS**2
    for taker in range(NUM_SEATS):
        doubts[_HEARTS + taker], doubts[_QUEEN + taker] = doubts[_NOW], hearts_doubt
        doubts[_MOON + taker], doubts[_SWUNG + taker] = least_doubt, HAND_VARIANCE / 4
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
