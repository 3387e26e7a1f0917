"""The kernels that choose what is said of a move: its plan, what it costs now, and what it buys.

They give codes and whole numbers, and purposes.toml has the words. purpose_rules.py says what is
true of the cards; here the rollouts, if there are any, strike out what they belie and add the plan.
A hint tells the first code that is left, and a review the first that the move played lacks.
"""

import math
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.heuristic.counting import HIGH_SPADES
from kafa.agents.purpose_rules import (
    LONG_HAND,
    TEN,
    Code,
    Codes,
    gains_of,
    loses,
    natural_card,
    only_scorer,
    pass_gains_of,
    plans_of,
    pot_with,
    when,
    wins,
)
from kafa.agents.search.candidates import Moves
from kafa.envs.cards import NUM_CARDS, QUEEN_OF_SPADES, Card, CardSet
from kafa.envs.engine.bitboards import (
    ALL_HEARTS,
    PENALTY_CARDS,
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    only,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.scoring import points_in, sweeper
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    InfoState,
    InfoStates,
    seat_after,
    unseen_cards,
)

CLAUSE = np.dtype(
    [(name, "<i8") for name in ("code", "cards", "other", "suit", "who", "n", "m", "s", "digits")]
)
"""A sentence, and what fills each of its blanks. purposes.toml explains them."""
MAX_CLAUSES = 4
Clauses: TypeAlias = Any

Figure = IntEnum(
    "Figure",
    """loses_match wins_match shoots_moon rival_shoots_moon takes_queen pays_for_queen takes_jack
    takes_trick own_points rival_points win_chance margin takes_points
    trick_points leader_takes_queen score""",
    start=0,
)
Forecasts: TypeAlias = NDArray[np.float64]
"""By move and `Figure`: the share of the deals in which an event comes, or the mean of a number."""
NO_FORECASTS = np.full((1, len(Figure)), np.nan)
"""For one move without rollouts. No comparison with its figures holds."""
NO_CAUSE = -1

RARE = 0.1
"""A moon that comes off less often is never spoken of. A plan must gain as much."""
_POSSIBLE, _LIKELY, _NEARLY_SURE = 0.25, 0.5, 0.85
_NO_POINTS = 0.05  # A smaller difference is shown as none.


def _set_of(names: str) -> Codes:
    return sum(1 << Code[name] for name in names.split())


_OWN_MOON, _AT_THE_LIMIT = _set_of("shoot_moon try_moon"), _set_of("end_match spare")
_AGAINST_A_MOON = _set_of("stop_moon block_moon guard_moon hinder_moon")
_NEED_NO_GAIN = _AT_THE_LIMIT | _AGAINST_A_MOON | _set_of("allow_moon")
_SHEDS = _set_of("discard_high discard_winner lead_high pay_now shed_high win_anyway")
_STAYS_LOW = _set_of("give_up_lead lead_low offer_lead play_low")
_HIGH_OR_LOW = _SHEDS | _STAYS_LOW | _set_of("win_safely win_first_trick")
_NAME_THE_WINNER = _set_of("duck duck_high play_low")
_AVOID_THE_TRICK = _STAYS_LOW | _NAME_THE_WINNER | _set_of("drop_queen keep_queen stay_under_queen")
_NAME_A_SUIT = _set_of("pass_suit pass_shorten pass_keep_low pass_spare")
_TOO_WEAK = _set_of(
    "all_alike discard offer_lead shorten_suit pass_shorten pass_keep_low pass_spare"
)
"""To tell two moves apart."""


@large_kernel
def write_clauses(
    root: InfoStates,
    moves: Moves,
    forecasts: Forecasts,
    slot: int,
    cause: int,
    clauses: Clauses,
) -> None:
    """What is said of the move in `slot`. `clauses` come as zeros, and those left over stay so.

    A review has one other move, the one played, and its `cause` is the `Figure` that it shows.
    A hint has `NO_CAUSE`.
    """
    info, move, own = root[0], moves[slot], forecasts[slot]
    played = 0 if cause == NO_CAUSE else moves[1 - slot]
    other = forecasts[1 - slot if played else slot]
    plans = _plans(info, moves, forecasts, slot, played)
    if played:
        plans = _plans_for(cause, plans)
    plan, is_pass = plans & -plans, info.phase == PASSING
    if info.rules.moon != MOON_NONE and sweeper(info) == info.turn:
        _say(clauses, info, Code.moon_made.value, move)
    elif plan & _OWN_MOON:
        _say(clauses, info, Code.pass_for_moon.value if is_pass else lowest(plan), move)
        _say_moon(clauses, info, move, played, own, other)
        return
    elif plan & _AT_THE_LIMIT:
        _say(clauses, info, lowest(plan), move).who = seat_after(info.winning_seat, -info.turn)
    elif plan == when(Code.hinder_moon, True):
        clause, worst = _say(clauses, info, lowest(plan), move), _likeliest_moon(forecasts, slot)
        clause.m = percent(own[Figure.rival_shoots_moon])
        clause.n, clause.other = percent(forecasts[worst, Figure.rival_shoots_moon]), moves[worst]
    elif plan:
        _say(clauses, info, lowest(plan), move).m = percent(own[Figure.rival_shoots_moon])
    if is_pass:
        _say_pass(clauses, info, move, played)
        return
    _say_cost(clauses, info, lowest(move), own)
    if not plan & _NEED_NO_GAIN:
        _say_gain(clauses, info, moves, forecasts, slot, played, cause)


@kernel
def percent(share: float) -> int:
    return int(share * 100 + 0.5) if share >= 0 else 0


@large_kernel
def _say(clauses: Clauses, info: InfoState, code: int, cards: CardSet) -> Any:
    """Add a clause, with the blanks that most sentences need, and give it back."""
    place = 0
    while clauses[place].cards:
        place += 1
    clause, scorer = clauses[place], only_scorer(info)
    clause.code, clause.cards, clause.suit = code, cards, suit_of(lowest(cards))
    clause.other = only(info.winning_card) if info.trick else 0
    clause.who = 0 if scorer == NO_SEAT else seat_after(scorer, -info.turn)
    clause.n = pot_with(info, lowest(cards))
    clause.s = clause.n != 1
    return clause


@large_kernel
def _plans(
    info: InfoState, moves: Moves, forecasts: Forecasts, slot: int, played: CardSet
) -> Codes:
    """The cards suggest some plans. Rollouts must bear those out, and may show others."""
    moon, rival_moon = (
        forecasts[slot, Figure.shoots_moon],
        forecasts[slot, Figure.rival_shoots_moon],
    )
    plans = plans_of(info, moves[slot], not math.isnan(moon))
    if math.isnan(moon) or sweeper(info) != NO_SEAT:
        return plans
    if played:
        plans &= ~plans_of(info, played, True)
    lets, stops = _changes(forecasts, slot, Figure.rival_shoots_moon, RARE)
    helps_moon = _changes(forecasts, slot, Figure.shoots_moon, RARE / 2)[0]
    harms_moon = _changes(forecasts, slot, Figure.shoots_moon, RARE)[1]
    ends_well = _changes(forecasts, slot, Figure.wins_match, RARE)[0]
    saves = _changes(forecasts, slot, Figure.loses_match, RARE)[1]
    stake = points_in(info.rules, PENALTY_CARDS)
    costs_points = _changes(forecasts, slot, Figure.margin, RARE * stake)[1]
    stops, is_threat = stops and not lets, only_scorer(info) != NO_SEAT
    heart = _slot_of(info, moves, highest(info.legal & ALL_HEARTS or info.legal), slot)
    is_guard = forecasts[heart, Figure.rival_shoots_moon] - rival_moon >= RARE
    plans &= (
        when(Code.end_match, ends_well)
        | when(Code.spare, saves)
        | when(Code.allow_moon, rival_moon >= RARE and not stops)
        | when(Code.stop_moon, stops and rival_moon < RARE)
        | when(Code.block_moon, stops and forecasts[slot, Figure.takes_points] >= _POSSIBLE)
        | when(Code.guard_moon, stops and is_guard)
    )
    is_tried = moon >= (RARE if helps_moon else _POSSIBLE) and not harms_moon
    plans |= when(Code.shoot_moon, moon >= _LIKELY) | when(Code.try_moon, is_tried)
    plans |= when(Code.hinder_moon, stops)
    plans |= when(Code.risk_moon, lets and is_threat and rival_moon >= _POSSIBLE)
    if not played:
        plans |= when(Code.suffer_moon, rival_moon >= _LIKELY)
        plans |= when(Code.watch_moon, rival_moon >= _POSSIBLE)
    plans |= when(Code.win_match, ends_well) | when(Code.save_match, saves)
    return plans | when(Code.play_for_match, costs_points)


@kernel
def _plans_for(cause: int, plans: Codes) -> Codes:
    """A review tells the plan that its figure shows."""
    if cause == Figure.rival_shoots_moon.value:
        return plans & _AGAINST_A_MOON | when(Code.hinder_moon, True)
    plans &= ~_AGAINST_A_MOON
    plans |= when(Code.try_moon, cause == Figure.shoots_moon.value)
    plans |= when(Code.win_match, cause == Figure.wins_match.value)
    return plans | when(Code.save_match, cause == Figure.loses_match.value)


@kernel
def _slot_of(info: InfoState, moves: Moves, card: Card, otherwise: int) -> int:
    """Of the move that plays as `card` does."""
    for slot in range(len(moves)):
        if moves[slot] & equivalent_cards(info, card):
            return slot
    return otherwise


@kernel
def _likeliest_moon(forecasts: Forecasts, slot: int) -> int:
    """The move, of those that are worse, after which a rival most often shoots the moon."""
    worst, moons = slot, forecasts[:, Figure.rival_shoots_moon]
    for move in range(len(forecasts)):
        is_worse = forecasts[move, Figure.score] < forecasts[slot, Figure.score]
        worst = move if is_worse and moons[move] > moons[worst] else worst
    return worst


@kernel
def _changes(forecasts: Forecasts, slot: int, figure: Figure, least: float) -> tuple[bool, bool]:
    """Whether the move has so much more of a figure, and so much less, than some worse move."""
    is_more = is_less = False
    for worse in range(len(forecasts)):
        if forecasts[worse, Figure.score] < forecasts[slot, Figure.score]:
            gap = forecasts[slot, figure] - forecasts[worse, figure]
            is_more, is_less = is_more or gap >= least, is_less or gap <= -least
    return is_more, is_less


@large_kernel
def _say_moon(
    clauses: Clauses,
    info: InfoState,
    move: CardSet,
    played: CardSet,
    own: Forecasts,
    other: Forecasts,
) -> None:
    """Its odds, and what the card does for it. The usual reasons would be the wrong way round."""
    card, moon, takes = lowest(move), own[Figure.shoots_moon], own[Figure.takes_trick]
    is_likelier = moon - other[Figure.shoots_moon] >= RARE / 2
    if not math.isnan(moon):
        odds = _say(
            clauses, info, (Code.moon_odds_against if is_likelier else Code.moon_odds).value, move
        )
        odds.m, odds.n, odds.other = percent(moon), percent(other[Figure.shoots_moon]), played
    if info.phase != PASSING:
        if pot_with(info, card):
            _say_cost(clauses, info, card, own)
        elif loses(info, card) or (takes <= _POSSIBLE and not loses(info, lowest(info.legal))):
            _say(clauses, info, Code.lose_trick.value, move)
        else:
            _say(clauses, info, Code.win_trick.value, move).m = (
                100 if math.isnan(takes) else percent(takes)
            )
    if played and not is_likelier:
        _say(clauses, info, Code.plays_better.value, move).other = played


@kernel
def _is_costly(info: InfoState, card: Card, own: Forecasts) -> bool:
    """Whether the card may well take points on this trick."""
    if not math.isnan(own[Figure.takes_points]):
        return bool(own[Figure.takes_points] >= _POSSIBLE)
    can_win = info.trick != 0 or unseen_cards(info) & below(card) != 0 or wins(info, card)
    return pot_with(info, card) > 0 and not loses(info, card) and can_win


@large_kernel
def _say_cost(clauses: Clauses, info: InfoState, card: Card, own: Forecasts) -> None:
    risk = own[Figure.takes_points]
    if _is_costly(info, card, own):
        code = Code.risk_points if math.isnan(risk) else Code.likely_points
        code = Code.take_points if wins(info, card) else code
        code = code if pot_with(info, card) else Code.risk_discards
        _say(clauses, info, code.value, only(card)).m = percent(risk)


@large_kernel
def _say_gain(
    clauses: Clauses,
    info: InfoState,
    moves: Moves,
    forecasts: Forecasts,
    slot: int,
    played: CardSet,
    cause: int,
) -> None:
    card, own, other = lowest(moves[slot]), forecasts[slot], forecasts[1 - slot if played else slot]
    gains, is_alike = _gains(info, card, own), len(forecasts) > 1 or not loses(info, card)
    is_doomed = card == QUEEN_OF_SPADES and info.rules.queen_points > 0
    for move in range(len(forecasts)):
        is_doomed &= forecasts[move, Figure.takes_queen] >= _NEARLY_SURE
        for figure in (Figure.score, Figure.margin):
            is_alike &= abs(forecasts[move, figure] - own[figure]) < _NO_POINTS
    gains |= when(Code.all_alike, is_alike) | when(Code.queen_anyway, is_doomed)
    last = Code.play if math.isnan(own[Figure.score]) else Code.plays_best
    if played:
        gains, last = _gains_over(info, card, gains, lowest(played), own, other), Code.plays_better
        gains &= ~when(Code.discard_heart, cause != Figure.own_points.value)
        gains *= cause != Figure.rival_points.value
    dropping = _slot_of(info, moves, QUEEN_OF_SPADES, slot)
    if dropping != slot and info.rules.queen_points > 0 and loses(info, QUEEN_OF_SPADES):
        gains |= _reasons_to_hold_queen(own, forecasts[dropping])
    gain, suit = gains & -gains, suit_cards(suit_of(card))
    clause, out = (
        _say(clauses, info, lowest(gain) if gain else last.value, only(card)),
        unseen_cards(info),
    )
    clause.n, clause.m = count(out & above(card)), count(out & suit)
    if gain == when(Code.shorten_suit, True):
        clause.n = count(info.hands[info.turn] & suit) - 1
    elif gain == when(Code.avoid_points, True):
        clause.m, clause.n = percent(own[Figure.takes_points]), percent(other[Figure.takes_points])
    if not gain & _NAME_THE_WINNER:
        clause.other = played
    if gain & _HIGH_OR_LOW and natural_card(info, card) != card:
        _say(clauses, info, Code.same_as.value, only(card)).other = only(natural_card(info, card))


@kernel
def _reasons_to_hold_queen(own: Forecasts, dropping: Forecasts) -> Codes:
    """Any player would drop her, so that is the question that a hint must answer."""
    moon = dropping[Figure.rival_shoots_moon]
    helps_moon = moon >= RARE and moon - own[Figure.rival_shoots_moon] >= RARE / 2
    spares_leader = own[Figure.leader_takes_queen] - dropping[Figure.leader_takes_queen] >= RARE
    reasons = when(Code.hold_queen_for_moon, helps_moon) | when(Code.hold_queen, True)
    reasons |= when(Code.hold_queen_to_gain, own[Figure.score] - dropping[Figure.score] >= 1)
    return reasons | when(Code.hold_queen_for_leader, spares_leader)


@large_kernel
def _gains(info: InfoState, card: Card, own: Forecasts) -> Codes:
    takes, has_catcher = own[Figure.takes_trick], info.hands[info.turn] & HIGH_SPADES != 0
    belied = when(Code.play_low, takes >= _NEARLY_SURE) | when(
        Code.offer_lead, takes >= _NEARLY_SURE
    )
    belied |= when(Code.lead_low, takes >= _LIKELY) | when(Code.lead_queen, takes >= _LIKELY)
    belied |= when(Code.smoke_queen, has_catcher and own[Figure.takes_queen] >= _POSSIBLE)
    more = own[Figure.trick_points] - pot_with(info, card)
    belied |= when(Code.pay_now, more >= RARE * points_in(info.rules, PENALTY_CARDS))
    belied |= when(Code.discard_heart, own[Figure.rival_shoots_moon] >= _LIKELY)
    return gains_of(info, card, _is_costly(info, card, own)) & ~belied


@large_kernel
def _gains_over(
    info: InfoState, card: Card, gains: Codes, played: Card, own: Forecasts, other: Forecasts
) -> Codes:
    """Those of the `gains` that the card played lacks, and those that only a contrast shows."""
    theirs, is_higher = _gains(info, played, other), holds(below(card), played)
    saved = other[Figure.own_points] - own[Figure.own_points]
    if saved <= 0:  # Each gain is a way to score less.
        return 0
    is_last_of_suit = info.hands[info.turn] & suit_cards(suit_of(played)) == only(played)
    gains &= ~theirs & ~_TOO_WEAK & ~when(Code.keep_low, not is_higher)
    is_late = count(info.hands[info.turn]) < LONG_HAND
    gains &= ~when(Code.empty_suit, is_last_of_suit or is_late)
    gains &= ~when(Code.keep_low, info.hands[info.turn] & below(played) != 0)
    gains &= ~when(Code.discard_heart, saved > 2 * points_in(info.rules, only(card)))
    if played >= TEN or theirs & _SHEDS:
        gains &= ~_SHEDS
    if other[Figure.takes_trick] - own[Figure.takes_trick] < RARE:
        gains &= ~_STAYS_LOW
    if own[Figure.takes_trick] - other[Figure.takes_trick] < RARE:
        gains &= ~when(Code.pay_now, True)
    if other[Figure.takes_points] - own[Figure.takes_points] >= _POSSIBLE:
        keeps_queen = played == QUEEN_OF_SPADES and not loses(info, card)
        gains = gains & _AVOID_THE_TRICK | when(Code.keep_queen, keeps_queen)
        return gains | when(Code.avoid_points, True)
    is_exit = other[Figure.takes_trick] <= _POSSIBLE and own[Figure.takes_trick] >= _LIKELY
    gains |= when(Code.keep_exit, is_exit and not info.trick and not info.legal & below(played))
    ends_alike = loses(info, card) or wins(info, played)
    beats_more = unseen_cards(info) & below(card) & above(played) != 0
    return gains | when(Code.shed_higher, ends_alike and beats_more)


@large_kernel
def _say_pass(clauses: Clauses, info: InfoState, move: CardSet, played: CardSet) -> None:
    """Cards that go for one reason share a clause. A review names only those that were kept."""
    theirs, is_told = _TOO_WEAK if played else 0, False
    for card in range(NUM_CARDS):
        theirs |= pass_gains_of(info, card, played) if holds(played & ~move, card) else 0
    for code in range(Code.pass_queen.value, Code.pass_spare.value + 1):
        left = 0
        for card in range(NUM_CARDS):
            gains = pass_gains_of(info, card, move) & ~theirs if holds(move & ~played, card) else 0
            left |= only(card) if gains and lowest(gains) == code else 0
        while left:
            suit = suit_cards(suit_of(lowest(left)))
            cards = left & suit if holds(_NAME_A_SUIT, code) else left
            _say(clauses, info, code, cards).n = count(info.hands[info.turn] & ~move & suit)
            left, is_told = left & ~cards, True
    if not is_told:
        _say(clauses, info, Code.plays_better.value, move & ~played).other = played & ~move
