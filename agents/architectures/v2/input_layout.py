"""What v2 appends to v1's facts. Like those, it is part of the policy format.

A suit gets its history. The match gets the `Prices`, the prices of `PRICED_FACTS`, and the rules.
A card gets each of `PRICED_FACTS`.
"""

from kafa.agents.architectures.input_records import width_before
from kafa.agents.architectures.v1.input_layout import CARD_FACTS
from kafa.envs.encoding.observation import LAYOUT

# The cards passed and received, who played each card, and when.
HISTORY = slice(LAYOUT["passed"].start, LAYOUT["play_order"].stop)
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

# The formula of the prices. Points are in units of a hand's penalty points.
HAND_VARIANCE = 0.075  # Of one seat's score.
WORST_PACE = 0.42  # What the highest total gains in a hand.
SOFTNESS = 0.6  # Makes a logistic curve about as steep as a normal one.
LEAD_SOFTNESS = 0.86  # The same for a difference of two scores. Fitted to `win_chances`.
LARGEST_EXPONENT = 20
SOME_HEARTS = 0.15
LEAST_STAKE = 0.03  # Keeps a match that is as good as decided from looking important.
