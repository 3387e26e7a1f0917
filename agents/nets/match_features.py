"""Features of the match: how each outcome of the hand changes the chance of winning."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kafa.agents.nets.features import CARD_FEATURES
from kafa.agents.nets.layout import width_before
from kafa.agents.nets.tensors import Known, observation_of
from kafa.envs.cards import JACK_OF_DIAMONDS, NUM_CARDS, NUM_SEATS, QUEEN_OF_SPADES
from kafa.envs.engine.bitboards import ALL_CARDS, ALL_HEARTS, PENALTY_CARDS, QUEEN, count
from kafa.envs.engine.jit import inline_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import MOON_ADD, MOON_NONE, PASSING, InfoState, InfoStates, seat_after
from kafa.envs.observation import LAYOUT, MATCH_POINTS_UNIT, OBSERVATION_SIZE, RULE_POINTS_UNIT

# The prices that v2 reads. Like v1's features, they are part of the policy format.
#
# The match gets the `Prices`, the prices of `PRICED_FEATURES`, and the two bonuses that rules may
# have.
# A card gets each of `PRICED_FEATURES`. A price is given less what it would be at totals of zero,
# so a
# lone hand has no prices, and what is learnt for the match leaves its play alone.

LARGEST_PRICE = 4.0

# Each is one more input of a card: that fact, times the price of that outcome for that seat.
PRICED_FEATURES = (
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
PRICED_COLUMNS = [width_before(CARD_FEATURES, fact) for fact, _, _ in PRICED_FEATURES]

# Where each part lies in what the match gets.
OF_HEARTS, OF_QUEEN, OF_MOON, SO_FAR, CHANCE, STAKE, PICKED = 0, 4, 8, 12, 13, 14, 15
BONUSES = PICKED + len(PRICED_FEATURES)
MATCH_INPUTS = BONUSES + 2

# The formula of the prices. Points are in units of a hand's penalty points.
HAND_VARIANCE = 0.075  # Of one seat's score.
WORST_PACE = 0.42  # What the highest total gains in a hand.
SOFTNESS = 0.6  # Makes a logistic curve about as steep as a normal one.
LEAD_SOFTNESS = 0.86  # The same for a difference of two scores. Fitted to `win_chances`.
LARGEST_EXPONENT = 20
SOME_HEARTS = 0.15
LEAST_STAKE = 0.03  # Keeps a match that is as good as decided from looking important.


# The prices, for play and training. A test holds them to the tensor form.

Floats: TypeAlias = NDArray[np.float32]
Outcomes: TypeAlias = NDArray[np.float64]
"""A column for each way that the hand may end: the totals by place, then the rows named here."""
_DOUBT, _LIMIT, _ITS_CHANCE = range(NUM_SEATS, NUM_SEATS + 3)
# The first twelve columns are those of the prices. Two spare ones fill the last vector.
_NOW, _AT_START, _SWUNG, _NUM_OUTCOMES = 12, 13, 14, 20
OUTCOMES_SHAPE = _ITS_CHANCE + 1, _NUM_OUTCOMES

_COLUMNS = np.array(PRICED_COLUMNS)
_WHAT = np.array([("hearts", "queen", "moon").index(what) for _, what, _ in PRICED_FEATURES])
_WHO = np.array(
    [("self", "winner", "receiver", "threat").index(who) for *_, who in PRICED_FEATURES]
)


def match_features_of(info_states: InfoStates, card_features: Floats) -> tuple[Floats, Floats]:
    """(B, width) for the match, and (C, width) for the legal cards, whose v1 features are given."""
    match = np.zeros((len(info_states), MATCH_INPUTS), np.float32)
    cards = np.zeros((len(card_features), len(PRICED_FEATURES)), np.float32)
    scratch = np.zeros(PICKED, np.float32), np.ones(OUTCOMES_SHAPE)
    _write_inputs(info_states, card_features, match, cards, *scratch)
    return match, cards


@lean_kernel
def _write_inputs(
    info_states: InfoStates,
    card_features: Floats,
    match: Floats,
    cards: Floats,
    at_zero: Floats,
    outcomes: Outcomes,
) -> None:
    """The last two are scratch space."""
    first = 0
    for row in range(len(info_states)):
        write_match_features(
            info_states[row], card_features[first:], match[row], cards[first:], at_zero, outcomes
        )
        first += count(info_states[row].legal)


@inline_kernel
def write_match_features(
    info: InfoState,
    card_features: Floats,
    match: Floats,
    cards: Floats,
    at_zero: Floats,
    outcomes: Outcomes,
) -> None:
    """One info state's inputs. `match` is all zeros, and `outcomes` began as all ones."""
    whole_hand = points_in(info.rules, PENALTY_CARDS)
    match[BONUSES] = info.rules.jack_points / whole_hand
    match[BONUSES + 1] = info.rules.no_tricks_points / whole_hand
    if info.totals[0] | info.totals[1] | info.totals[2] | info.totals[3]:
        _write_prices(info, True, outcomes, match)
        _write_prices(info, False, outcomes, at_zero)
        for place in range(PICKED):
            match[place] -= at_zero[place]
        _pick_prices(info, match)
    for place in range(len(match)):
        match[place] = min(max(match[place], -LARGEST_PRICE), LARGEST_PRICE)
    for card in range(count(info.legal)):
        for place in range(len(_COLUMNS)):
            cards[card, place] = card_features[card, _COLUMNS[place]] * match[PICKED + place]


@lean_kernel
def _pick_prices(info: InfoState, out: Floats) -> None:
    for fact in range(len(_WHO)):
        price = 0.0
        for place in range(NUM_SEATS):
            seat = seat_after(info.turn, place)
            is_meant = (
                place == 0,
                (info.trick != 0) & (seat == info.winning_seat),
                (info.phase == PASSING) & (place == info.direction),
                info.taken[seat] & PENALTY_CARDS != 0,
            )
            price += out[_WHAT[fact] * NUM_SEATS + place] * is_meant[_WHO[fact]]
        out[PICKED + fact] = price


@lean_kernel
def _write_prices(info: InfoState, with_totals: bool, outcomes: Outcomes, out: Floats) -> None:
    """As `prices_of`."""
    _write_outcomes(info, with_totals, outcomes)
    _write_chances(outcomes)
    chances = outcomes[_ITS_CHANCE]
    chance, now, swings, takers = chances[_AT_START], chances[_NOW], 0.0, 0
    for place in range(NUM_SEATS):
        swings += (chances[_SWUNG + place] - chance) ** 2
        takers |= int(info.taken[seat_after(info.turn, place)] & PENALTY_CARDS != 0) << place
    stake = 1.5 * math.sqrt(swings / NUM_SEATS) + LEAST_STAKE
    for price in range(SO_FAR):
        out[price] = (chances[price] - now) / stake
    for place in range(NUM_SEATS):
        out[OF_MOON + place] *= (info.rules.moon != MOON_NONE) & (takers & ~(1 << place) == 0)
    out[SO_FAR], out[CHANCE], out[STAKE] = (now - chance) / stake, chance, stake


@lean_kernel
def _write_outcomes(info: InfoState, with_totals: bool, outcomes: Outcomes) -> None:
    rules, untaken = info.rules, ALL_CARDS
    for seat in range(NUM_SEATS):
        untaken &= ~info.taken[seat]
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


# What each outcome of the hand is worth to the seat to act, in chances of winning the match.
#
# A network learns little from the totals themselves, and much from their prices. These come from a
# rough formula that runs in any graph and under any rules; the network learns to correct it.
#
# Points are in units of a hand's penalty points. Tensors end in the batch axis, where torch is
# quickest, and those with an axis of 4 begin with it: the places, from the seat to act leftwards.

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


def match_tensors(known: Known) -> tuple[Tensor, Tensor]:
    """(B, width) for the match, and (B, priced features) by which to multiply those of a card."""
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
        [(getattr(prices, what) * places[who]).sum(0) for _, what, who in PRICED_FEATURES]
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
