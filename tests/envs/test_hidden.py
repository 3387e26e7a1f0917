import random
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import cards, random_views
from kafa.envs import Game, IllegalAction, Rules
from kafa.envs.cards import HEARTS, QUEEN_OF_SPADES
from kafa.envs.hidden import HiddenCards

some_rules = st.builds(Rules, **{name: st.booleans() for name, on in Rules() if type(on) is bool})


def suit_heavy_views(rules, seed):
    """Random play on a deal close to one suit a seat, which reaches the rules' exceptions."""
    choices, deck = random.Random(seed), sorted(range(52), key=lambda card: card % 4)
    for _ in range(choices.randrange(12)):
        first, second = choices.sample(range(52), 2)
        deck[first], deck[second] = deck[second], deck[first]
    game = Game(rules, seed, deal=[deck[start : start + 13] for start in range(0, 52, 13)])
    while not game.is_over:
        yield game.view()
        game.move(choices.choice(game.view().legal))


@given(some_rules, st.integers(0, 10**6), st.sampled_from([random_views, suit_heavy_views]))
def test_a_sampled_game_replays_legally_to_the_same_view(rules, seed, views):
    for view in list(views(rules, seed))[seed % 5 :: 5]:
        hidden = HiddenCards(view)
        game = hidden.game(seed)
        assert game.view() == view
        assert view.is_passing or game.hands == hidden.hands(seed)


def every_deal_that_replays(view):
    """By brute force: the engine judges each way to share out the hidden cards."""
    played = [[card for player, card in view.plays if player == seat] for seat in range(4)]
    hidden = set(range(52)) - set(view.hand) - {card for _, card in view.plays}
    places = [seat for seat in range(4) if seat != view.seat for _ in range(13 - len(played[seat]))]
    for owners in set(permutations(places)):
        owned = list(zip(owners, sorted(hidden), strict=True))
        hands = [tuple(card for owner, card in owned if owner == seat) for seat in range(4)]
        hands[view.seat] = view.hand
        deal = [[*hand, *gone] for hand, gone in zip(hands, played, strict=True)]
        game = Game(view.rules, deal=deal)
        try:
            for _, card in view.plays:
                game.move(card)
        except IllegalAction:
            continue
        yield tuple(hands)


@pytest.mark.parametrize("seed", range(6))
def test_every_possible_deal_is_equally_likely(seed):
    view = list(random_views(Rules(passing=False), seed))[44]
    possible, hidden = set(every_deal_that_replays(view)), HiddenCards(view)
    drawn = Counter(tuple(hidden.hands(key)) for key in range(100 * len(possible)))
    assert set(drawn) == possible
    assert all(60 < times < 140 for times in drawn.values())


def test_passed_cards_stay_with_their_receiver():
    game = Game(pass_direction="right")
    while not game.view().received:
        game.move(game.view().legal[-1])
    view = game.view()
    for key in range(20):
        assert set(view.passed) <= set(HiddenCards(view).hands(key)[(view.seat + 3) % 4])


def test_a_penalty_card_on_the_first_trick_shows_a_hand_of_nothing_else():
    clubs, diamonds, hearts, spades = (list(range(suit, 52, 4)) for suit in range(4))
    game = Game(deal=[clubs, hearts, diamonds, spades], pass_direction="hold")
    for card in cards("2C 2H"):
        game.move(card)
    hands = [HiddenCards(game.view()).hands(key)[1] for key in range(20)]
    assert all(card % 4 == HEARTS or card == QUEEN_OF_SPADES for hand in hands for card in hand)
    assert len(set(hands)) > 1
