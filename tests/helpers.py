"""Small tools that tests in several folders share."""

import random
from pathlib import Path

from kafa.envs import Game
from kafa.envs.cards import parse_card

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"


def cards(text):
    """`"2C QS"` as `[0, 43]`."""
    return [parse_card(word) for word in text.split()]


def random_views(rules="maca-kizi", seed=0, *, is_match=False):
    """The view of the seat to act, at every move of one game of random play."""
    game, choices = Game(rules, seed, is_match=is_match), random.Random(seed)
    while not game.is_over:
        if game.is_hand_over:
            game.next_hand()
        view = game.view()
        yield view
        game.move(choices.choice(view.legal))
