"""What a v2 policy's reader foretells, and the facts that follow. All are in the policy format.

A holding is one rival's cards of one suit. For each the reader gives the log-odds of its shape
(its length, with and without Q♠ in that rival's hand), and, if it is not empty, of its lowest
and its highest card. What the rules exclude has no chance. During the pass every fact is zero.
"""

from kafa.agents.architectures.input_records import NUM_RIVALS, record_of
from kafa.envs.cards import NUM_RANKS

LENGTHS = 6  # The last stands for that many cards or more.
WITH_QUEEN = LENGTHS  # Where each kind of output starts, after the lengths without her.
LOWEST = 2 * LENGTHS
HIGHEST = LOWEST + NUM_RANKS
NUM_OUTPUTS = HIGHEST + NUM_RANKS
LARGEST_ODDS = 20.0  # As a logarithm.

# Chances, but for the two counts.
HOLDING_BELIEFS = record_of(
    at_most=4,  # 0, 1, 2 or 3 cards.
    queen=1,
    queen_and_at_most=3,
    has_top=1,  # The highest unseen card.
    unseen_below=1,  # How many lie below its lowest card...
    unseen_above=1,  # ...and above its highest.
    must_overtake_our_lowest=1,
    can_overtake_our_highest=1,
)

CARD_BELIEFS = record_of(
    must_overtake=NUM_RIVALS,  # It has cards of the suit, and none is lower.
    can_overtake=NUM_RIVALS,
    # Were the card led:
    none_must_overtake=1,
    none_can_overtake=1,
    # Of a card that leads or overtakes, given the seats that play after it:
    wins_if_ducked=1,
    wins_anyway=1,
    voids=1,  # How many of them will discard...
    meets_queen=1,  # ...or can give it the queen.
    forces_queen=1,  # A spade below her, where she is bare.
    # `wins_if_ducked`, times:
    wins_discards=1,
    wins_queen=1,
    wins_points=1,
)
