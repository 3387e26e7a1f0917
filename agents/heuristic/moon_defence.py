"""How the heuristic stops another seat from shooting the moon."""

from kafa.agents.heuristic.counting import (
    avoiding,
    bottom,
    cards_out,
    others_have_scored,
    prizes,
    top,
    unbeatable,
)
from kafa.envs.cards import NUM_SEATS, CardSet, Seat
from kafa.envs.engine.cardsets import ALL_HEARTS, PENALTY_CARDS, QUEEN, above, count
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import MOON_NONE, NO_SEAT, Sight, seat_after

THREATENING_CARDS = 4
"""A seat that has this many penalty cards, and all that have fallen, threatens the moon."""


@kernel
def moon_threat(sight: Sight) -> Seat:
    """The other seat that has all the points so far and threatens the rest, or `NO_SEAT`."""
    if sight.rules.moon == MOON_NONE:
        return NO_SEAT
    for steps in range(1, NUM_SEATS):
        seat = seat_after(sight.turn, steps)
        if count(sight.taken[seat] & PENALTY_CARDS) >= THREATENING_CARDS:
            return NO_SEAT if others_have_scored(sight, seat) else seat
    return NO_SEAT


@kernel
def lead_a_heart_to_stop_the_moon(sight: Sight) -> CardSet:
    if moon_threat(sight) == NO_SEAT:
        return 0
    return bottom(unbeatable(sight.legal & ALL_HEARTS, cards_out(sight)))


@kernel
def take_a_heart_to_stop_the_moon(sight: Sight) -> CardSet:
    """Win a trick with a heart in it, unless another seat is already taking it from the threat."""
    threat = moon_threat(sight)
    if threat == NO_SEAT or not sight.trick & ALL_HEARTS:
        return 0
    if sight.played[threat] & sight.trick and sight.winning_seat != threat:
        return 0
    return top(sight.legal & above(sight.winning_card) & ~QUEEN)


@kernel
def discard_against_the_moon(sight: Sight) -> CardSet:
    """Give a heart to any other seat, and keep the high cards that can win a trick later."""
    threat = moon_threat(sight)
    if threat == NO_SEAT:
        return 0
    if sight.played[threat] & sight.trick and sight.winning_seat != threat:
        return sight.legal & QUEEN or top(sight.legal & ALL_HEARTS)
    return sight.legal & QUEEN or bottom(avoiding(sight.legal, ALL_HEARTS | prizes(sight)))
