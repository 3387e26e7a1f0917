"""The facts about each card, as tensors of (B, 52).

A fact of several numbers is a list of such tensors. Only those of legal cards mean anything.
"""

from torch import Tensor

from kafa.agents.architectures.tensor_sets import (
    ALL_HEARTS,
    HEIGHTS,
    ONE_CARD,
    PENALTY_CARDS,
    QUEEN,
    SAME_SUIT,
    SUIT_OF,
    count,
    count_above,
    count_below,
    none,
    some,
)
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.input_layout import NEIGHBOUR_STEPS
from kafa.envs.cards import NUM_SEATS, QUEEN_OF_SPADES, SPADES


def card_facts(known: Known) -> dict[str, Tensor | list[Tensor]]:
    return {**_standing(known), **_effect(known)}


def _standing(known: Known) -> dict[str, Tensor | list[Tensor]]:
    """Where a card stands in its suit."""
    hand, unseen, legal = known.hand, known.unseen, known.legal
    higher, lower = count_above(unseen), count_below(unseen)
    held_above, held_below = count_above(hand), count_below(hand)
    others_held = held_above + held_below
    return {
        "height": legal * HEIGHTS,
        "points": legal * known.constants.points,
        "is_heart": legal * ALL_HEARTS,
        "is_spade": legal * SUIT_OF[:, SPADES],
        "is_queen": legal * QUEEN,
        "is_bonus": legal * known.constants.bonus,
        "catches_queen": count_below((unseen + known.trick) * QUEEN),
        "was_received": known.received,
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
        "queen_unseen_in_suit": (unseen * QUEEN) @ SAME_SUIT,
        "queen_held_in_suit": (hand * QUEEN) @ SAME_SUIT,
    }


def _effect(known: Known) -> dict[str, Tensor]:
    """What a card does to the trick."""
    points, later = known.constants.points, known.later
    passes = known.legal * known.is_passing
    plays = known.legal - passes
    leads = plays * none(known.trick_size)
    overtakes, ducks = plays * known.above_winner, plays * known.below_winner
    wins = leads + overtakes
    loses = plays - wins

    has_penalty = some(count(known.trick * PENALTY_CARDS) + PENALTY_CARDS)
    we_threaten = known.moon_threat[:, :1]
    goes_to_threat = wins * we_threaten + loses * count(known.moon_threat * known.winning_place)
    later_voids = none(known.possible @ SAME_SUIT) * known.plays_later  # (B, rivals, 52)
    may_hold_queen = known.possible[:, :, QUEEN_OF_SPADES].unsqueeze(2)
    return {
        "passes": passes,
        "leads": leads,
        "ducks": ducks,
        "overtakes": overtakes,
        "discards": loses - ducks,
        "is_highest_duck": ducks * none(count_above(known.hand * known.below_winner)),
        "is_lowest_overtake": overtakes * none(count_below(known.hand * known.above_winner)),
        "is_last_to_play": plays * none(NUM_SEATS - 1 - known.trick_size),
        "wins_for_certain": wins * none(count_above(later)),
        "later_above": wins * count_above(later) * ONE_CARD,
        "later_below": wins * count_below(later) * ONE_CARD,
        "later_voids": wins * later_voids.sum(1) / 2,
        "later_void_may_hold_queen": wins * some((later_voids * may_hold_queen).sum(1)),
        "points_at_stake": wins * (count(known.trick * points) + points),
        "takes_penalty": wins * has_penalty,
        "points_given": loses * points,
        "feeds_moon": loses * PENALTY_CARDS * goes_to_threat,
        "stops_moon": has_penalty * count(known.moon_threat) * (plays - goes_to_threat),
    }
