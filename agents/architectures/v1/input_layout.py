"""The named facts that the policy network reads: about the table, each suit and each legal card.

All follow from the seat's observation. They are part of the policy format: a stored policy
only works with the facts, and the order, that it was trained on.

"By place" runs from the seat to act leftwards; "by rival" is the same without that seat.
Counts are divided by `COUNT_UNIT`, and points by a hand's penalty points.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import NUM_RIVALS, record_of
from kafa.envs.cards import NUM_RANKS, NUM_SEATS, PASS_SIZE

END_CARDS = 5
HELD_STEPS = 6
UNSEEN_STEPS = 8
NEIGHBOUR_STEPS = 4
MIDDLE_TRICK, LATE_TRICK = 6, 9


TABLE_FACTS = record_of(
    cards_passed=PASS_SIZE,  # One-hot during the pass.
    direction=NUM_SEATS,
    progress=1,
    first_trick=1,
    middle_trick=1,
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

MATCH_FACTS = record_of(
    totals=NUM_SEATS,  # As a share of the match limit.
    lead=NUM_RIVALS,  # A rival's total minus ours, between -2 and 2 hands.
    near_limit=NUM_SEATS,  # Rises from 0 to 1 over the last hand's worth of points.
)

SUIT_FACTS = record_of(
    held=NUM_RANKS,
    unseen=NUM_RANKS,
    holds_top=END_CARDS,  # Of the cards still to be played, the highest is ours, the second...
    holds_bottom=END_CARDS,
    held_count=1,
    held_more_than=HELD_STEPS,  # 0, 1, 2...
    unseen_count=1,
    unseen_more_than=UNSEEN_STEPS,
    void=NUM_RIVALS,
    played_count=NUM_RIVALS,
    played_height=NUM_RIVALS,  # The summed `height` of those cards.
    led_count=NUM_SEATS,
    discard_count=NUM_RIVALS,
    # Unseen cards that a careful rival would sooner have played, so probably lacks:
    ducked_past=NUM_RIVALS,  # between a card that it ducked with and the winning card,
    rose_past=NUM_RIVALS,  # below a winning card that it overtook,
    discarded_past=NUM_RIVALS,  # above a card that it discarded.
    passed_count=1,
    passed_unseen=1,
    passed_top=1,  # The highest unseen card is one that we passed.
    passed_bottom=1,
    received_count=1,
    received_held=1,
    received_height=1,
    is_led=1,
    is_hearts=1,
    is_spades=1,
    has_bonus=1,
)

CARD_FACTS = record_of(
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


class Facts(NamedTuple):
    """Facts for B sights with C legal cards between them, sight by sight and lowest id first."""

    table: NDArray[Any]  # (B,) TABLE_FACTS
    match: NDArray[Any]  # (B,) MATCH_FACTS
    suits: NDArray[Any]  # (B, 4) SUIT_FACTS
    cards: NDArray[Any]  # (C,) CARD_FACTS
    card_suits: NDArray[np.int64]  # (C,) sight * 4 + suit
    card_slots: NDArray[np.int64]  # (C,) sight * 13 + the card's place among the legal ones
