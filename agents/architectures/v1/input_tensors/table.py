"""The facts about the table and the match, as tensors of (B, size)."""

from torch import Tensor

from kafa.agents.architectures.tensor_sets import (
    ONE_CARD,
    PENALTY_CARDS,
    count,
    none,
    one_hot,
    some,
)
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.input_layout import LATE_TRICK, MIDDLE_TRICK
from kafa.envs.cards import HAND_SIZE, NUM_SEATS, PASS_SIZE, QUEEN_OF_SPADES

_QUEEN = slice(QUEEN_OF_SPADES, QUEEN_OF_SPADES + 1)


def table_facts(known: Known) -> dict[str, Tensor]:
    constants, tricks_done = known.constants, known.history.tricks_done
    is_playing = 1 - known.is_passing
    cards_passed = known.passed.sum(1).clamp(max=PASS_SIZE - 1)
    moon_open = none(count(known.took_penalty)) * constants.has_moon
    breakers = count(known.played.sum(1) * constants.breakers)
    penalties = constants.points * PENALTY_CARDS
    return {
        "cards_passed": one_hot(cards_passed, PASS_SIZE) * known.is_passing,
        "direction": known.direction,
        "progress": tricks_done / HAND_SIZE,
        "first_trick": none(tricks_done) * is_playing,
        "middle_trick": (tricks_done >= MIDDLE_TRICK).float(),
        "late_trick": (tricks_done >= LATE_TRICK).float(),
        "trick_size": one_hot(known.trick_size, NUM_SEATS).flatten(1) * is_playing,
        "winning_rival": known.winning_place[:, 1:],
        "trick_points": count(known.trick * constants.points),
        "trick_has_penalty": some(count(known.trick * PENALTY_CARDS)),
        "trick_has_queen": known.trick[:, _QUEEN],
        "unseen_above_winner": count(known.unseen * known.above_winner) * ONE_CARD,
        "winner_is_safe": none(count(known.later * known.above_winner)) * some(known.trick_size),
        "queen_held": known.hand[:, _QUEEN],
        "queen_unseen": known.unseen[:, _QUEEN],
        "queen_passed": known.passed[:, _QUEEN],
        "queen_received": known.received[:, _QUEEN],
        "queen_possible": known.possible[:, :, QUEEN_OF_SPADES],
        "queen_taken": known.taken[:, :, QUEEN_OF_SPADES],
        "points": (known.taken * constants.points).sum(2),
        "took_penalty": known.took_penalty,
        "took_trick": some(known.tricks_won),
        "tricks_won": known.tricks_won * ONE_CARD,
        "moon_threat": known.moon_threat,
        "moon_open": moon_open,
        "moon_dead": none(moon_open + count(known.moon_threat)),
        "hearts_broken": some(breakers + float(not constants.rules.must_break_hearts)),
        "points_held": count(known.hand * penalties),
        "points_unseen": count(known.unseen * penalties),
        "bonus_held": count(known.hand * constants.bonus),
        "bonus_unseen": count(known.unseen * constants.bonus),
    }


def match_facts(known: Known) -> dict[str, Tensor]:
    limit, point_share = known.constants.rules.match_points, known.constants.point_share
    totals = known.totals
    return {
        "totals": totals / limit,
        "lead": ((totals[:, 1:] - totals[:, :1]) * point_share).clamp(-2, 2),
        "near_limit": (1 - (limit - totals) * point_share).clamp(0, 1),
    }
