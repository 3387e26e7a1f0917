"""The prices that v2 reads. Like v1's facts, they are part of the policy format.

The match gets the `Prices`, the prices of `PRICED_FACTS`, and the two bonuses that rules may have.
A card gets each of `PRICED_FACTS`. A price is given less what it would be at totals of zero, so a
lone hand has no prices, and what is learnt for the match leaves its play alone.
"""

from kafa.agents.architectures.input_records import width_before
from kafa.agents.architectures.v1.input_layout import CARD_FACTS

LARGEST_PRICE = 4.0

# Each is one more input of a card: that fact, times the price of that outcome for that seat.
PRICED_FACTS = (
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
PRICED_COLUMNS = [width_before(CARD_FACTS, fact) for fact, _, _ in PRICED_FACTS]

# Where each part lies in what the match gets.
OF_HEARTS, OF_QUEEN, OF_MOON, SO_FAR, CHANCE, STAKE, PICKED = 0, 4, 8, 12, 13, 14, 15
BONUSES = PICKED + len(PRICED_FACTS)
MATCH_INPUTS = BONUSES + 2

# The formula of the prices. Points are in units of a hand's penalty points.
HAND_VARIANCE = 0.075  # Of one seat's score.
WORST_PACE = 0.42  # What the highest total gains in a hand.
SOFTNESS = 0.6  # Makes a logistic curve about as steep as a normal one.
LEAD_SOFTNESS = 0.86  # The same for a difference of two scores. Fitted to `win_chances`.
LARGEST_EXPONENT = 20
SOME_HEARTS = 0.15
LEAST_STAKE = 0.03  # Keeps a match that is as good as decided from looking important.
