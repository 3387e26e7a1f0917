"""How the heuristic weighs one card against another, by the rule set's points."""

import math

from kafa.agents.heuristic.counting import cards_out, own_hand
from kafa.envs.cards import Card, CardSet, parse_card
from kafa.envs.engine.cardsets import (
    above,
    below,
    count,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import Sight

MIDDLE_HEART = 1 << parse_card("8H")


@kernel
def danger(sight: Sight, out: CardSet, card: Card) -> float:
    """How likely a card is to win a trick some day, weighed by what the card itself costs.

    Each lower card of its suit in our hand puts that day off by a round, which draws three
    of the cards out.
    """
    rivals = count(out & suit_cards(suit_of(card)))
    beaten = count(out & below(card))
    guards = count(own_hand(sight) & below(card))
    chance = beaten / (rivals + 1 + 3 * guards)
    return chance * (1 + relative_cost(sight, card))


@kernel
def relative_cost(sight: Sight, card: Card) -> float:
    """A card's points, as a share of what two middling hearts cost."""
    return points_in(sight.rules, only(card)) / (2 * points_in(sight.rules, MIDDLE_HEART))


@kernel
def most_dangerous(sight: Sight, cards: CardSet) -> CardSet:
    out, worst, worst_danger = cards_out(sight), 0, -math.inf
    while cards:
        card = lowest(cards)
        level = danger(sight, out, card)
        if level >= worst_danger:
            worst, worst_danger = only(card), level
        cards = without_lowest(cards)
    return worst


@kernel
def safest_lead(sight: Sight, cards: CardSet) -> CardSet:
    """The card with the smallest share of its suit's outstanding cards below it."""
    out, best, best_risk = cards_out(sight), 0, math.inf
    while cards:
        card = lowest(cards)
        risk = (count(out & below(card)) + 0.5) / (count(out & above(card)) + 0.5)
        if risk < best_risk:
            best, best_risk = only(card), risk
        cards = without_lowest(cards)
    return best
