"""Features of the table as a whole, and of the match totals: layout, numba form and torch form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kafa.agents.nets.features.layout import NUM_RIVALS, ONE_CARD, Summary, record_of
from kafa.envs.cards import HAND_SIZE, NUM_SEATS, PASS_SIZE, QUEEN_OF_SPADES
from kafa.envs.engine.bitboards import PENALTY_CARDS, QUEEN, above, count
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    InfoState,
    cards_in_trick,
    may_hold,
    seat_after,
)

if TYPE_CHECKING:
    from torch import Tensor

    from kafa.agents.nets.features.tensors import InfoTensors

MIDDLE_TRICK, LATE_TRICK = 6, 9

TABLE_FEATURES = record_of(
    cards_passed=PASS_SIZE,  # One-hot during the pass.
    direction=NUM_SEATS,  # One-hot: hold, left, across, right.
    progress=1,  # The share of the tricks that are done.
    first_trick=1,
    middle_trick=1,  # At least `MIDDLE_TRICK` tricks are done.
    late_trick=1,
    trick_size=NUM_SEATS,  # One-hot during play.
    winning_rival=NUM_RIVALS,
    trick_points=1,
    trick_has_penalty=1,
    trick_has_queen=1,
    unseen_above_winner=1,
    winner_is_safe=1,  # No later seat can hold a higher card.
    queen_held=1,
    queen_unseen=1,
    queen_passed=1,
    queen_received=1,
    queen_possible=NUM_RIVALS,
    queen_taken=NUM_SEATS,
    points=NUM_SEATS,
    took_penalty=NUM_SEATS,
    took_trick=NUM_SEATS,
    tricks_won=NUM_SEATS,
    moon_threat=NUM_SEATS,  # This seat alone has penalty cards, and the rules have a moon.
    moon_open=1,  # Nobody has any yet.
    moon_dead=1,
    hearts_broken=1,
    points_held=1,
    points_unseen=1,
    bonus_held=1,  # The jack of diamonds, where it scores.
    bonus_unseen=1,
)

MATCH_FEATURES = record_of(
    totals=NUM_SEATS,  # As a share of the match limit.
    lead=NUM_RIVALS,  # A rival's total minus ours, between -2 and 2 hands.
    near_limit=NUM_SEATS,  # Rises from 0 to 1 over the last hand's worth of points.
)


# The numba form. `out` is one record, and starts as zeros.


@lean_kernel
def write_table(info: InfoState, summary: Summary, out: Any) -> None:
    tricks_done = info.num_played // NUM_SEATS
    if info.phase == PASSING:
        out.cards_passed[min(count(summary.passed), len(out.cards_passed) - 1)] = 1
    else:
        out.trick_size[cards_in_trick(info)] = 1
        out.first_trick = tricks_done == 0
    out.direction[info.direction] = 1
    out.progress = tricks_done / HAND_SIZE
    out.middle_trick = tricks_done >= MIDDLE_TRICK
    out.late_trick = tricks_done >= LATE_TRICK
    if info.trick:
        out.trick_points = points_in(info.rules, info.trick) * summary.one_point
        out.trick_has_penalty = info.trick & PENALTY_CARDS != 0
        out.trick_has_queen = info.trick & QUEEN != 0
        out.unseen_above_winner = count(summary.unseen & above(info.winning_card)) * ONE_CARD
        out.winner_is_safe = not summary.later & above(info.winning_card)

    out.queen_held = summary.hand & QUEEN != 0
    out.queen_unseen = summary.unseen & QUEEN != 0
    out.queen_passed = summary.passed & QUEEN != 0
    out.queen_received = summary.received & QUEEN != 0
    for rival in range(NUM_RIVALS):
        is_winning = seat_after(info.turn, rival + 1) == info.winning_seat
        out.winning_rival[rival] = info.trick != 0 and is_winning
        out.queen_possible[rival] = may_hold(info, seat_after(info.turn, rival + 1)) & QUEEN != 0
    penalties_taken = 0
    for place in range(NUM_SEATS):
        seat = seat_after(info.turn, place)
        taken = info.taken[seat]
        penalties_taken |= taken & PENALTY_CARDS
        out.queen_taken[place] = taken & QUEEN != 0
        out.points[place] = info.points[seat] * summary.one_point
        out.took_penalty[place] = taken & PENALTY_CARDS != 0
        out.took_trick[place] = taken != 0
        out.tricks_won[place] = count(taken) / NUM_SEATS * ONE_CARD
        out.moon_threat[place] = seat == summary.moon_threat
    out.moon_open = info.rules.moon != MOON_NONE and not penalties_taken
    out.moon_dead = not out.moon_open and summary.moon_threat == NO_SEAT
    out.hearts_broken = info.hearts_broken or not info.rules.must_break_hearts
    out.points_held = points_in(info.rules, summary.hand & PENALTY_CARDS) * summary.one_point
    out.points_unseen = points_in(info.rules, summary.unseen & PENALTY_CARDS) * summary.one_point
    out.bonus_held = summary.hand & summary.bonus != 0
    out.bonus_unseen = summary.unseen & summary.bonus != 0


@lean_kernel
def write_match(info: InfoState, summary: Summary, out: Any) -> None:
    limit = info.rules.match_points
    for place in range(NUM_SEATS):
        total = info.totals[seat_after(info.turn, place)]
        out.totals[place] = total / limit
        out.near_limit[place] = min(max(1 - (limit - total) * summary.one_point, 0), 1)
        if place > 0:
            lead = (total - info.totals[info.turn]) * summary.one_point
            out.lead[place - 1] = min(max(lead, -2), 2)


# The torch form. It imports torch when it is called, since play must not.
# Each feature is (B, size).

_QUEEN = slice(QUEEN_OF_SPADES, QUEEN_OF_SPADES + 1)


def table_features(info: InfoTensors) -> Tensor:
    """(B, width)."""
    from kafa.agents.nets.features.tensors import PENALTY_MASK, join, none, one_hot, size_of, some

    tricks_done, is_playing = info.history.tricks_done, 1 - info.is_passing
    cards_passed = info.passed.sum(1).clamp(max=PASS_SIZE - 1)
    moon_open = none(size_of(info.took_penalty)) * info.has_moon
    penalties = info.points * PENALTY_MASK
    features = {
        "cards_passed": one_hot(cards_passed, PASS_SIZE) * info.is_passing,
        "direction": info.direction,
        "progress": tricks_done / HAND_SIZE,
        "first_trick": none(tricks_done) * is_playing,
        "middle_trick": (tricks_done >= MIDDLE_TRICK).float(),
        "late_trick": (tricks_done >= LATE_TRICK).float(),
        "trick_size": one_hot(info.trick_size, NUM_SEATS).flatten(1) * is_playing,
        "winning_rival": info.winning_place[:, 1:],
        "trick_points": size_of(info.trick * info.points),
        "trick_has_penalty": some(size_of(info.trick * PENALTY_MASK)),
        "trick_has_queen": info.trick[:, _QUEEN],
        "unseen_above_winner": size_of(info.unseen * info.above_winner) * ONE_CARD,
        "winner_is_safe": none(size_of(info.later * info.above_winner)) * some(info.trick_size),
        "queen_held": info.hand[:, _QUEEN],
        "queen_unseen": info.unseen[:, _QUEEN],
        "queen_passed": info.passed[:, _QUEEN],
        "queen_received": info.received[:, _QUEEN],
        "queen_possible": info.possible[:, :, QUEEN_OF_SPADES],
        "queen_taken": info.taken[:, :, QUEEN_OF_SPADES],
        "points": info.points_taken,
        "took_penalty": info.took_penalty,
        "took_trick": some(info.tricks_won),
        "tricks_won": info.tricks_won * ONE_CARD,
        "moon_threat": info.moon_threat,
        "moon_open": moon_open,
        "moon_dead": none(moon_open + size_of(info.moon_threat)),
        "hearts_broken": some(info.hearts_broken + 1 - info.rules.must_break_hearts),
        "points_held": size_of(info.hand * penalties),
        "points_unseen": size_of(info.unseen * penalties),
        "bonus_held": size_of(info.hand * info.bonus),
        "bonus_unseen": size_of(info.unseen * info.bonus),
    }
    return join(features, TABLE_FEATURES)


def match_features(info: InfoTensors) -> Tensor:
    """(B, width)."""
    from kafa.agents.nets.features.tensors import join

    totals, limit = info.totals, info.match_points
    features = {
        "totals": totals / limit,
        "lead": ((totals[:, 1:] - totals[:, :1]) / info.hand_points).clamp(-2, 2),
        "near_limit": (1 - (limit - totals) / info.hand_points).clamp(0, 1),
    }
    return join(features, MATCH_FEATURES)
