"""What the cards alone say of a move, as kernels. clauses.py chooses from it what to tell.

Each rule adds its code to a set, as a bit, where its sentence in purposes.toml is true of the move.
"""

from enum import IntEnum
from typing import TypeAlias

from kafa.agents.heuristic.counting import (
    HIGH_SPADES,
    all_should_follow,
    cards_behind,
    is_clean_trick,
    is_last,
    prizes,
    queen_is_out,
)
from kafa.envs.cards import NUM_SEATS, Card, CardSet, Seat, parse_card
from kafa.envs.engine.bitboards import (
    ALL_CARDS,
    ALL_HEARTS,
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.scoring import is_decided, points_in, totals_after
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    InfoState,
    cards_in_trick,
    seat_after,
    unseen_cards,
)

# Plans, plays and passes, each from the most telling to the least. Then come those that are in no
# set, and last the reasons, which begin in the order of clauses.py's `Figure`.
Code = IntEnum(
    "Code",
    """shoot_moon end_match spare allow_moon stop_moon block_moon guard_moon hinder_moon try_moon
    win_match save_match risk_moon suffer_moon watch_moon play_for_match
    only_card nothing_at_stake all_alike hold_queen_for_moon hold_queen_for_leader
    hold_queen_to_gain hold_queen take_jack drop_queen queen_anyway duck_high duck keep_queen
    stay_under_queen win_safely win_first_trick win_anyway play_low lead_queen smoke_queen
    give_up_lead keep_exit discard_high_spade discard_high discard_heart empty_suit lead_low
    lead_high pay_now shed_high discard_winner take_lead avoid_points shed_higher keep_low
    shorten_suit offer_lead keep_lead discard
    pass_queen pass_high_spades pass_suit pass_heart pass_high pass_opening pass_shorten
    pass_keep_low pass_spare
    pass_for_moon moon_made moon_odds moon_odds_against win_trick lose_trick take_points
    likely_points risk_points risk_discards plays_best plays_better play same_as
    loses_match wins_match shoots_moon rival_shoots_moon takes_queen pays_for_queen takes_jack
    takes_trick own_points rival_points win_chance margin same close close_in_match ahead""",
    start=0,
)
Codes: TypeAlias = int

TEN = parse_card("TC")
"""The lowest id of a high card."""
_HIGH_CARDS = ALL_CARDS & -(1 << TEN)
_ACE_OF_HEARTS = 1 << parse_card("AH")
_SHORT_SUIT = 2
LONG_HAND = 6  # With fewer cards, it is too late to gain by running out of a suit.
_THREAT = 0.15  # The share of a hand's points at which their only taker may be shooting the moon.
# Where `pretrained`, playing to win the points, goes on to shoot the moon more often than not: with
# cards that beat such a share of those out in their suits, or with such a share of the points.
_MOON_STRENGTH, _MOON_SHARE = 0.8, 0.7
_MOON_HIGH_CARDS = 5  # Kept by a pass of three low ones.


@kernel
def when(code: Code, is_true: bool) -> Codes:
    return int(is_true) << code.value


@kernel
def natural_card(info: InfoState, card: Card) -> Card:
    """Of the cards that are equivalent to this one, that which a player would choose."""
    same = equivalent_cards(info, card)
    return lowest(same) if _aims_low(info, card) else highest(same)


@kernel
def natural_move(info: InfoState, move: CardSet) -> CardSet:
    return move if info.phase == PASSING else only(natural_card(info, lowest(move)))


@large_kernel
def plans_of(info: InfoState, move: CardSet, has_rollouts: bool) -> Codes:
    """For the match and the moon. Without rollouts, a rival with a few points is no threat."""
    card, scorer, has_moon = lowest(move), only_scorer(info), info.rules.moon != MOON_NONE
    if info.phase == PASSING:
        is_strong = count(info.hands[info.turn] & _HIGH_CARDS) >= _MOON_HIGH_CARDS
        return when(Code.shoot_moon, has_moon and is_strong and not move & _HIGH_CARDS)
    if count(info.legal) == 1 or is_decided(info):
        return 0
    is_beaten, is_sure, ducks = loses(info, card), wins(info, card), _losers(info)
    has_points, winner, plans = (info.trick | move) & PENALTY_CARDS != 0, info.winning_seat, 0

    # Points that would take the trick's winner to the limit are kept back, or handed over.
    if ducks and not _reaches_limit(info, winner, 0):
        ends, lead = (
            is_beaten and _reaches_limit(info, winner, info.trick | move),
            _lead(info, winner),
        )
        could_end = _reaches_limit(info, winner, info.trick | ducks & QUEEN) or _reaches_limit(
            info, winner, info.trick | only(highest(ducks & ALL_HEARTS or ducks))
        )
        plans |= when(Code.end_match, lead > 0 and ends and points_in(info.rules, move) > 0)
        plans |= when(Code.spare, lead < 0 and could_end and not ends)

    taken = (info.taken[0] | info.taken[1] | info.taken[2] | info.taken[3]) & PENALTY_CARDS
    share = points_in(info.rules, taken) / points_in(info.rules, PENALTY_CARDS)
    if not has_moon or (taken and scorer == NO_SEAT):
        return plans
    if scorer == info.turn or not taken:
        keeps_points = is_beaten and not has_points and info.legal & PENALTY_CARDS != 0
        fits = keeps_points or (is_sure and (has_points or taken != 0))
        is_going = share >= _MOON_SHARE or _strength(info) >= _MOON_STRENGTH
        return plans | when(Code.shoot_moon, is_going and fits)

    may_take = seat_after(scorer, -info.turn) < NUM_SEATS - cards_in_trick(info) or scorer == winner
    # Their own moon takes their points back, and is all that can keep the match going.
    if _reaches_limit(info, scorer, 0) and _lead(info, scorer) < 0:
        return plans | when(Code.allow_moon, is_beaten and (may_take or not has_points))
    if share < _THREAT and not has_rollouts:
        return plans
    hearts, could_duck = ducks & ALL_HEARTS, ducks != 0 or not info.trick
    is_strong = not is_beaten and _is_top(info, card) and (is_sure or card >= TEN)
    is_kept = hearts != 0 and card != highest(hearts) and _is_high(info, highest(hearts))
    plans |= when(Code.block_moon, is_strong and has_points and may_take and could_duck)
    plans |= when(Code.stop_moon, is_beaten and holds(ALL_HEARTS, card) and not may_take)
    return plans | when(Code.guard_moon, is_beaten and may_take and move != QUEEN and is_kept)


@large_kernel
def gains_of(info: InfoState, card: Card, is_costly: bool) -> Codes:
    """What playing a card buys. It `is_costly` if it may well take points now."""
    suit, out, kept = (
        suit_cards(suit_of(card)),
        unseen_cards(info),
        info.hands[info.turn] & ~only(card),
    )
    same, ducks, higher = equivalent_cards(info, card), _losers(info), out & above(card)
    is_beaten, is_sure = loses(info, card), wins(info, card)
    is_high, is_low = _is_high(info, card), _aims_low(info, card)
    queen = QUEEN if info.rules.queen_points else 0
    is_queen, is_under_queen = only(card) == queen, higher & queen != 0
    sheds = _is_top(info, card) and out & below(card) != 0 and not is_low and not is_queen
    discards = is_beaten and suit_of(card) != suit_of(info.winning_card)
    to_follow = 0 if discards else NUM_SEATS - 1 - cards_in_trick(info)
    wants_void = count(out & suit) > to_follow and kept & (PENALTY_CARDS | _HIGH_CARDS) != 0
    spare = kept & below(lowest(same))

    gains = when(Code.only_card, count(info.legal) == 1) | when(
        Code.nothing_at_stake, is_decided(info)
    )
    gains |= when(Code.drop_queen, is_queen and is_beaten)
    gains |= when(Code.empty_suit, wants_void and not kept & suit)
    gains |= when(Code.shorten_suit, wants_void and 0 < count(kept & suit) <= _SHORT_SUIT)
    gains |= when(Code.keep_low, not is_queen and spare != 0 and out & above(lowest(spare)) != 0)
    if discards:
        gains |= when(Code.discard_high_spade, holds(HIGH_SPADES, card) and queen_is_out(info))
        gains |= when(Code.discard_high, is_high) | when(Code.discard_winner, sheds)
        return gains | when(Code.discard_heart, holds(ALL_HEARTS, card)) | when(Code.discard, True)
    if is_beaten:
        is_highest = card == highest(ducks) and ducks != same
        return gains | when(Code.duck_high, is_highest) | when(Code.duck, True)

    is_clean = not is_costly and not pot_with(info, card)
    gains |= when(Code.take_jack, (info.trick | only(card) * is_sure) & prizes(info) != 0)
    gains |= when(Code.pay_now, sheds and is_costly and _has_a_loser(kept, out))
    gains |= when(Code.shed_high, sheds and not is_costly and (is_high or info.trick != 0))
    if info.trick:
        has_catcher = kept & HIGH_SPADES != 0 and not is_last(info)
        gains |= when(Code.keep_queen, kept & suit & queen != 0 and not ducks)
        gains |= when(Code.stay_under_queen, is_under_queen and has_catcher)
        gains |= when(Code.win_safely, is_high and is_clean and is_last(info))
        gains |= when(
            Code.win_first_trick, is_high and is_clean and not is_low and is_clean_trick(info)
        )
        gains |= when(Code.win_anyway, sheds and wins(info, lowest(info.legal)))
        return gains | when(Code.play_low, is_low) | when(Code.take_lead, is_sure and is_clean)
    is_safe = is_clean and all_should_follow(info, suit_of(card)) and not out & suit & queen
    gains |= when(Code.lead_queen, is_queen and higher != 0)
    gains |= when(Code.smoke_queen, is_under_queen and count(kept) >= LONG_HAND - 1)
    gains |= when(Code.give_up_lead, is_low and not out & below(card))
    gains |= when(Code.lead_low, is_low and count(higher) > count(out & below(card)))
    gains |= when(Code.lead_high, is_high and sheds and is_safe)
    return gains | when(Code.offer_lead, is_low) | when(Code.keep_lead, not higher)


@large_kernel
def pass_gains_of(info: InfoState, card: Card, move: CardSet) -> Codes:
    """What one card of a pass buys."""
    rules, kept = info.rules, info.hands[info.turn] & ~move
    left, queen = kept & suit_cards(suit_of(card)), QUEEN if rules.queen_points else 0
    gains = when(Code.pass_queen, only(card) == queen) | when(Code.pass_suit, not left)
    gains |= when(Code.pass_high_spades, holds(HIGH_SPADES, card) and queen & ~kept != 0)
    gains |= when(Code.pass_heart, left & _ACE_OF_HEARTS != 0 and rules.moon != MOON_NONE)
    gains |= when(Code.pass_high, card >= TEN and not left & above(card))
    gains |= when(Code.pass_opening, card == 0 and not rules.lead_any_club)
    gains |= when(Code.pass_shorten, count(left) <= _SHORT_SUIT)
    return gains | when(Code.pass_keep_low, left & below(card) != 0) | when(Code.pass_spare, True)


# What a player can read from the table and their own cards.


@kernel
def pot_with(info: InfoState, card: Card) -> int:
    """What the trick's penalty cards cost, with this one."""
    return points_in(info.rules, (info.trick | only(card)) & PENALTY_CARDS)


@kernel
def loses(info: InfoState, card: Card) -> bool:
    """Whether the trick already holds a card that beats it."""
    return info.trick != 0 and not holds(above(info.winning_card), card)


@kernel
def wins(info: InfoState, card: Card) -> bool:
    """Whether it is sure to take the trick."""
    return not loses(info, card) and not cards_behind(info) & above(card)


@kernel
def _losers(info: InfoState) -> CardSet:
    return info.legal & ~above(info.winning_card) if info.trick else 0


@kernel
def _has_a_loser(cards: CardSet, out: CardSet) -> bool:
    """Whether most of what is `out` in its suit would beat one of the cards."""
    while cards and count(out & above(lowest(cards))) <= count(out & below(lowest(cards))):
        cards = without_lowest(cards)
    return cards != 0


@kernel
def _is_top(info: InfoState, card: Card) -> bool:
    """Whether it plays as the best card that we hold in its suit, Q♠ aside."""
    return not info.hands[info.turn] & above(card) & ~equivalent_cards(info, card) & ~QUEEN


@kernel
def _is_high(info: InfoState, card: Card) -> bool:
    """Our best card of a suit, 10 or more, while a rival could still play under it."""
    is_honour = highest(equivalent_cards(info, card)) >= TEN
    return is_honour and _is_top(info, card) and unseen_cards(info) & below(card) != 0


@kernel
def _aims_low(info: InfoState, card: Card) -> bool:
    """Whether it is our lowest of its suit, played in the hope that someone goes higher."""
    out, is_beatable = unseen_cards(info), not loses(info, card) and not wins(info, card)
    is_lowest = not info.hands[info.turn] & below(card) & ~equivalent_cards(info, card)
    is_small = count(out & above(card)) > count(out & below(card))
    return is_beatable and is_lowest and (is_small or not _is_high(info, card))


@kernel
def _strength(info: InfoState) -> float:
    """The share of its suit's outstanding cards that each of ours beats, on average."""
    out, cards, total = unseen_cards(info), info.hands[info.turn], 0.0
    while cards:
        rest = count(out & suit_cards(suit_of(lowest(cards))))
        total += count(out & below(lowest(cards))) / rest if rest else 1
        cards = without_lowest(cards)
    return total / count(info.hands[info.turn])


@kernel
def only_scorer(info: InfoState) -> Seat:
    """The one seat that has taken penalty cards, or `NO_SEAT`."""
    scorer = NO_SEAT
    for seat in range(NUM_SEATS):
        if info.taken[seat] & PENALTY_CARDS:
            if scorer != NO_SEAT:
                return NO_SEAT
            scorer = seat
    return scorer


@kernel
def _reaches_limit(info: InfoState, seat: Seat, cards: CardSet) -> bool:
    """Whether it would, if it took `cards` and no more."""
    score = info.points[seat] + points_in(info.rules, cards)
    total = totals_after(info.rules, info.totals, (score, score, score, score))[seat]
    return total >= info.rules.match_points


@kernel
def _lead(info: InfoState, but: Seat) -> int:
    """How far we are ahead of the better of the two rivals other than `but`."""
    best = 1 << 30
    for seat in range(NUM_SEATS):
        if seat != info.turn and seat != but:
            best = min(best, info.totals[seat] + info.points[seat])
    return best - int(info.totals[info.turn] + info.points[info.turn])
