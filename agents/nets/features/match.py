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
from numpy.typing import NDArray

from kafa.agents.nets.features.cards import CARD_FEATURES
from kafa.agents.nets.features.layout import Floats, first_column, record_of
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import ALL_CARDS, ALL_HEARTS, PENALTY_CARDS, QUEEN, count
from kafa.envs.engine.jit import inline_kernel, large_kernel, lean_kernel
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
_HEARTS, _QUEEN, MOON, _SO_FAR, _CHANCE, _SCALE, FOR_CARDS, JACK_COLUMN, _NO_TRICKS = (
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
NOW, AT_START, SWUNG = 12, 13, 14

COLUMNS = np.array([first_column(CARD_FEATURES, name) for name, _, _ in PRODUCTS])
WHAT = np.array([("hearts", "queen", "moon").index(what) for _, what, _ in PRODUCTS])
WHO = np.array([("self", "winner", "receiver", "threat").index(who) for *_, who in PRODUCTS])


Outcomes: TypeAlias = NDArray[np.float64]
"""A column for each outcome: the totals by place, then the three rows named below."""
_VARIANCE, _LIMIT, _WIN = range(NUM_SEATS, NUM_SEATS + 3)
_NUM_OUTCOMES = 20  # Two spare ones fill the processor's last vector.


@large_kernel
def write_deltas(
    info_states: InfoStates, match: Floats, match_start: int, cards: Floats, card_start: int
) -> None:
    """Into the features of the match and of the legal cards, from these columns on."""
    at_zero, outcomes = np.zeros(FOR_CARDS, np.float32), np.ones((_WIN + 1, _NUM_OUTCOMES))
    _write_all(info_states, match, match_start, cards, card_start, at_zero, outcomes)


@lean_kernel
def _write_all(
    info_states: InfoStates,
    match: Floats,
    match_start: int,
    cards: Floats,
    card_start: int,
    at_zero: Floats,
    outcomes: Outcomes,
) -> None:
    first = 0
    for row in range(len(info_states)):
        info, out = info_states[row], match[row, match_start:]
        hand_points = points_in(info.rules, PENALTY_CARDS)
        out[JACK_COLUMN] = info.rules.jack_points / hand_points
        out[_NO_TRICKS] = info.rules.no_tricks_points / hand_points
        if info.totals[0] | info.totals[1] | info.totals[2] | info.totals[3]:
            _write_deltas(info, True, outcomes, out)
            _write_deltas(info, False, outcomes, at_zero)
            for column in range(FOR_CARDS):
                out[column] -= at_zero[column]
            _pick_for_cards(info, out)
        for column in range(len(out)):
            out[column] = min(max(out[column], -LARGEST_DELTA), LARGEST_DELTA)
        for card in range(first, first + count(info.legal)):
            for n in range(len(COLUMNS)):
                cards[card, card_start + n] = cards[card, COLUMNS[n]] * out[FOR_CARDS + n]
        first += count(info.legal)


@lean_kernel
def _pick_for_cards(info: InfoState, out: Floats) -> None:
    for n in range(len(WHO)):
        delta = 0.0
        for place in range(NUM_SEATS):
            seat = seat_after(info.turn, place)
            is_meant = (
                place == 0,
                (info.trick != 0) & (seat == info.winning_seat),
                (info.phase == PASSING) & (place == info.direction),
                info.taken[seat] & PENALTY_CARDS != 0,
            )
            delta += out[WHAT[n] * NUM_SEATS + place] * is_meant[WHO[n]]
        out[FOR_CARDS + n] = delta


@lean_kernel
def _write_deltas(info: InfoState, with_totals: bool, outcomes: Outcomes, out: Floats) -> None:
    _write_outcomes(info, with_totals, outcomes)
    _write_win_chances(outcomes)
    chances = outcomes[_WIN]
    chance, now, swings, takers = chances[AT_START], chances[NOW], 0.0, 0
    for place in range(NUM_SEATS):
        swings += (chances[SWUNG + place] - chance) ** 2
        takers |= int(info.taken[seat_after(info.turn, place)] & PENALTY_CARDS != 0) << place
    scale = 1.5 * math.sqrt(swings / NUM_SEATS) + LEAST_SCALE
    for outcome in range(NOW):
        out[outcome] = (chances[outcome] - now) / scale
    for place in range(NUM_SEATS):
        out[MOON + place] *= (info.rules.moon != MOON_NONE) & (takers & ~(1 << place) == 0)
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
        ends[AT_START] = at_start = total + 1 / NUM_SEATS
        ends[NOW] = expected = total + info.points[seat] * point + left / NUM_SEATS
        for taker in range(NUM_SEATS):
            surplus = (taker == place) - 1 / NUM_SEATS
            ends[_HEARTS + taker] = expected + surplus * min(hearts_left, SOME_HEARTS)
            ends[_QUEEN + taker] = expected + surplus * queen_left
            ends[MOON + taker] = total + (moon_adds >> taker & 1) - (taker == place)
            ends[SWUNG + taker] = at_start + surplus / 2

    # Scores are whole numbers, so even a finished hand keeps some variance, which stands for ties.
    variances, least = outcomes[_VARIANCE], point**2 / 8
    of_hearts = least + HAND_VARIANCE * hearts_left**2
    variances[AT_START] = HAND_VARIANCE
    variances[NOW] = of_hearts + queen_left**2 * (NUM_SEATS - 1) / NUM_SEATS**2
    for taker in range(NUM_SEATS):
        variances[_HEARTS + taker], variances[_QUEEN + taker] = variances[NOW], of_hearts
        variances[MOON + taker], variances[SWUNG + taker] = least, HAND_VARIANCE / 4
    for outcome in range(_NUM_OUTCOMES):
        outcomes[_LIMIT, outcome] = (rules.match_points - (outcome <= NOW) / 2) * point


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
    """The formula. The loop calls no library and has no branch, so it is vectorised."""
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
