"""How the heuristic follows suit, and what it discards when it cannot."""

from kafa.agents.heuristic.counting import (
    HIGH_SPADES,
    all_should_follow,
    avoiding,
    bottom,
    cards_behind,
    is_clean_trick,
    is_last,
    prizes,
    queen_is_out,
    top,
    unbeatable,
)
from kafa.agents.heuristic.leading import queen_catchers
from kafa.envs.cards import CardSet
from kafa.envs.engine.cardsets import QUEEN, above, below, suit_of
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import Sight

# Following suit


@kernel
def drop_the_queen(sight: Sight) -> CardSet:
    """Under A♠ or K♠."""
    return sight.legal & QUEEN & below(sight.winning_card)


@kernel
def take_the_jack(sight: Sight) -> CardSet:
    """Under a jack bonus, win a trick that J♦ makes worth having."""
    higher = sight.legal & above(sight.winning_card)
    own_jack = unbeatable(higher & prizes(sight), cards_behind(sight))
    if not (sight.trick & prizes(sight) or own_jack):
        return 0
    is_worth_it = points_in(sight.rules, sight.trick | own_jack) < 0
    return (own_jack or top(higher)) if is_worth_it else 0


@kernel
def duck_as_high_as_possible(sight: Sight) -> CardSet:
    """The highest card that still loses."""
    return top(avoiding(sight.legal, prizes(sight)) & below(sight.winning_card))


@kernel
def win_without_the_queen(sight: Sight) -> CardSet:
    """Spend a high card on a trick that looks cheap or is ours anyway; otherwise play low."""
    cards = avoiding(avoiding(sight.legal, QUEEN), prizes(sight))
    suit, behind = suit_of(sight.winning_card), cards_behind(sight)
    if behind & QUEEN:
        cards = avoiding(cards, queen_catchers(sight))
    if is_last(sight) or is_clean_trick(sight) or unbeatable(cards, behind) == cards:
        return top(cards)
    is_cheap = points_in(sight.rules, sight.trick) <= 0 and all_should_follow(sight, suit)
    return top(cards) if is_cheap else bottom(cards)


# Discarding


@kernel
def discard_the_queen(sight: Sight) -> CardSet:
    return sight.legal & QUEEN if sight.rules.queen_points > 0 else 0


@kernel
def discard_high_spades(sight: Sight) -> CardSet:
    """A♠ and K♠, while Q♠ is out."""
    return top(sight.legal & HIGH_SPADES) if queen_is_out(sight) else 0
