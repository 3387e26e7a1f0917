"""Features of each legal card: layout, numba form and torch form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kafa.agents.nets.features.layout import ONE_CARD, Summary, height_of, record_of
from kafa.envs.cards import HEARTS, NUM_SEATS, QUEEN_OF_SPADES, SPADES, Card
from kafa.envs.engine.bitboards import (
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    holds,
    only,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.jit import inline_kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import NO_SEAT, PASSING, InfoState, cards_in_trick, may_hold, seat_after

if TYPE_CHECKING:
    from torch import Tensor

    from kafa.agents.nets.features.tensors import InfoTensors

NEIGHBOUR_STEPS = 4

CARD_FEATURES = record_of(
    # Where the card stands in its suit:
    height=1,  # -1 for a two, up to 1 for an ace.
    points=1,
    is_heart=1,
    is_spade=1,
    is_queen=1,
    is_bonus=1,
    catches_queen=1,  # A or K of spades, while a rival has the queen or she lies in the trick.
    was_received=1,
    unseen_above=1,
    unseen_below=1,
    unseen_above_at_most=NEIGHBOUR_STEPS,  # 0, 1, 2...
    unseen_below_at_most=NEIGHBOUR_STEPS,
    unseen_share_below=1,
    held_above=1,
    held_below=1,
    is_our_highest=1,
    is_our_lowest=1,
    empties_suit=1,
    leaves_one=1,
    queen_unseen_in_suit=1,
    queen_held_in_suit=1,
    # What it does to the trick:
    passes=1,
    leads=1,
    ducks=1,
    overtakes=1,
    discards=1,
    is_highest_duck=1,
    is_lowest_overtake=1,
    is_last_to_play=1,
    # Of a card that leads or overtakes:
    wins_for_certain=1,
    later_above=1,  # Higher cards that later seats may hold.
    later_below=1,
    later_voids=1,
    later_void_may_hold_queen=1,
    points_at_stake=1,
    takes_penalty=1,
    # Of a card that ducks or discards:
    points_given=1,
    feeds_moon=1,  # It gives points to the seat that threatens the moon.
    stops_moon=1,  # The trick holds points and, for now, goes to another seat than that one.
)


# The numba form. `out` is one card's record, and starts as zeros.


@inline_kernel
def write_card(info: InfoState, summary: Summary, card: Card, out: Any) -> None:
    _write_standing(info, summary, card, out)
    _write_effect(info, summary, card, out)


@lean_kernel
def _write_standing(info: InfoState, summary: Summary, card: Card, out: Any) -> None:
    """Where a card stands in its suit."""
    suit = suit_cards(suit_of(card))
    out.height = height_of(card)
    out.points = points_in(info.rules, only(card)) * summary.one_point
    out.is_heart = suit_of(card) == HEARTS
    out.is_spade = suit_of(card) == SPADES
    out.is_queen = card == QUEEN_OF_SPADES
    out.is_bonus = holds(summary.bonus, card)
    out.catches_queen = below(card) & (summary.unseen | info.trick) & QUEEN != 0
    out.was_received = holds(summary.received, card)

    higher, lower = count(summary.unseen & above(card)), count(summary.unseen & below(card))
    out.unseen_above, out.unseen_below = higher * ONE_CARD, lower * ONE_CARD
    for step in range(NEIGHBOUR_STEPS):
        out.unseen_above_at_most[step] = higher <= step
        out.unseen_below_at_most[step] = lower <= step
    out.unseen_share_below = lower / max(higher + lower, 1)
    out.held_above = count(summary.hand & above(card)) * ONE_CARD
    out.held_below = count(summary.hand & below(card)) * ONE_CARD
    out.is_our_highest = not summary.hand & above(card)
    out.is_our_lowest = not summary.hand & below(card)
    out.empties_suit = count(summary.hand & suit) == 1
    out.leaves_one = count(summary.hand & suit) == 2
    out.queen_unseen_in_suit = summary.unseen & suit & QUEEN != 0
    out.queen_held_in_suit = summary.hand & suit & QUEEN != 0


@lean_kernel
def _write_effect(info: InfoState, summary: Summary, card: Card, out: Any) -> None:
    """What a card does to the trick."""
    if info.phase == PASSING:
        out.passes = 1
        return
    if not info.trick:
        out.leads = 1
    elif holds(above(info.winning_card), card):
        out.overtakes = 1
        out.is_lowest_overtake = not summary.hand & above(info.winning_card) & below(card)
    elif holds(below(info.winning_card), card):
        out.ducks = 1
        out.is_highest_duck = not summary.hand & below(info.winning_card) & above(card)
    else:
        out.discards = 1
    out.is_last_to_play = cards_in_trick(info) == NUM_SEATS - 1

    trick = info.trick | only(card)
    has_penalty = trick & PENALTY_CARDS != 0
    winner = info.turn if out.leads or out.overtakes else info.winning_seat
    threat = summary.moon_threat
    out.stops_moon = has_penalty and threat != NO_SEAT and winner != threat
    if out.ducks or out.discards:
        out.points_given = out.points
        out.feeds_moon = holds(PENALTY_CARDS, card) and winner == threat
        return
    out.wins_for_certain = not summary.later & above(card)
    out.later_above = count(summary.later & above(card)) * ONE_CARD
    out.later_below = count(summary.later & below(card)) * ONE_CARD
    for place in range(1, NUM_SEATS - cards_in_trick(info)):
        possible = may_hold(info, seat_after(info.turn, place))
        if not possible & suit_cards(suit_of(card)):
            out.later_voids += 0.5
            if possible & QUEEN:
                out.later_void_may_hold_queen = 1
    out.points_at_stake = points_in(info.rules, trick) * summary.one_point
    out.takes_penalty = has_penalty


# The torch form. It imports torch when it is called, since play must not.
# Each feature is (B, 52), or a list of those if it has several columns.


def card_features(info: InfoTensors) -> Tensor:
    """(B, 52, width). Only the rows of legal cards mean anything."""
    import torch

    features = {**_standing(info), **_effect(info)}
    in_order = [features[name] for name in CARD_FEATURES.names or ()]
    columns = [part if isinstance(part, list) else [part] for part in in_order]
    return torch.stack([column for part in columns for column in part], 1).transpose(1, 2)


def _standing(info: InfoTensors) -> dict[str, Tensor | list[Tensor]]:
    """Where a card stands in its suit."""
    from kafa.agents.nets.features.tensors import (
        HEARTS_MASK,
        HEIGHTS,
        QUEEN_MASK,
        SAME_SUIT,
        SUIT_OF,
        count_above,
        count_below,
        none,
    )

    hand, unseen, legal = info.hand, info.unseen, info.legal
    higher, lower = count_above(unseen), count_below(unseen)
    held_above, held_below = count_above(hand), count_below(hand)
    others_held = held_above + held_below
    return {
        "height": legal * HEIGHTS,
        "points": legal * info.points,
        "is_heart": legal * HEARTS_MASK,
        "is_spade": legal * SUIT_OF[:, SPADES],
        "is_queen": legal * QUEEN_MASK,
        "is_bonus": legal * info.bonus,
        "catches_queen": count_below((unseen + info.trick) * QUEEN_MASK),
        "was_received": info.received,
        "unseen_above": higher * ONE_CARD,
        "unseen_below": lower * ONE_CARD,
        "unseen_above_at_most": [(higher < step + 1).float() for step in range(NEIGHBOUR_STEPS)],
        "unseen_below_at_most": [(lower < step + 1).float() for step in range(NEIGHBOUR_STEPS)],
        "unseen_share_below": lower / (higher + lower).clamp(min=1),
        "held_above": held_above * ONE_CARD,
        "held_below": held_below * ONE_CARD,
        "is_our_highest": none(held_above),
        "is_our_lowest": none(held_below),
        "empties_suit": none(others_held),
        "leaves_one": none((others_held - 1).abs()),
        "queen_unseen_in_suit": (unseen * QUEEN_MASK) @ SAME_SUIT,
        "queen_held_in_suit": (hand * QUEEN_MASK) @ SAME_SUIT,
    }


def _effect(info: InfoTensors) -> dict[str, Tensor]:
    """What a card does to the trick."""
    from kafa.agents.nets.features.tensors import (
        PENALTY_MASK,
        SAME_SUIT,
        count_above,
        count_below,
        none,
        size_of,
        some,
    )

    points, later = info.points, info.later
    passes = info.legal * info.is_passing
    plays = info.legal - passes
    leads = plays * none(info.trick_size)
    overtakes, ducks = plays * info.above_winner, plays * info.below_winner
    wins = leads + overtakes
    loses = plays - wins

    has_penalty = some(size_of(info.trick * PENALTY_MASK) + PENALTY_MASK)
    we_threaten = info.moon_threat[:, :1]
    goes_to_threat = wins * we_threaten + loses * size_of(info.moon_threat * info.winning_place)
    later_voids = none(info.possible @ SAME_SUIT) * info.plays_later  # (B, rivals, 52)
    may_hold_queen = info.possible[:, :, QUEEN_OF_SPADES].unsqueeze(2)
    return {
        "passes": passes,
        "leads": leads,
        "ducks": ducks,
        "overtakes": overtakes,
        "discards": loses - ducks,
        "is_highest_duck": ducks * none(count_above(info.hand * info.below_winner)),
        "is_lowest_overtake": overtakes * none(count_below(info.hand * info.above_winner)),
        "is_last_to_play": plays * none(NUM_SEATS - 1 - info.trick_size),
        "wins_for_certain": wins * none(count_above(later)),
        "later_above": wins * count_above(later) * ONE_CARD,
        "later_below": wins * count_below(later) * ONE_CARD,
        "later_voids": wins * later_voids.sum(1) / 2,
        "later_void_may_hold_queen": wins * some((later_voids * may_hold_queen).sum(1)),
        "points_at_stake": wins * (size_of(info.trick * points) + points),
        "takes_penalty": wins * has_penalty,
        "points_given": loses * points,
        "feeds_moon": loses * PENALTY_MASK * goes_to_threat,
        "stops_moon": has_penalty * size_of(info.moon_threat) * (plays - goes_to_threat),
    }
