import random
from collections import Counter
from dataclasses import replace
from itertools import permutations
from math import factorial, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from helpers import cards, random_views
from kafa.configs.errors import BadInput
from kafa.envs import Game, GameBatch, IllegalAction, Rules
from kafa.envs.cards import HEARTS, QUEEN_OF_SPADES
from kafa.envs.engine.sampling import count_deals, list_deals, sample_deals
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
        assert_replays(hidden, seed)


def assert_replays(hidden, key):
    """The sampled game is one that the engine reaches by checked moves, from every seat's side."""
    (deal, moves), game = hidden.history(key), hidden.game(key)
    replayed = Game(game.rules, deal=deal, pass_direction=game.pass_direction)
    replayed.table["totals"] = game.totals
    for card in moves:
        replayed.move(card)
    assert [replayed.view(seat) for seat in range(4)] == [game.view(seat) for seat in range(4)]
    assert (replayed.points, replayed.is_over) == (game.points, game.is_over)


def test_samples_fit_the_view_of_every_seat_at_every_move_of_a_match():
    game, choices = Game("omnibus", 5, is_match=True), random.Random(0)
    weights = np.random.default_rng(0).random((4, 52))
    for move in range(130):
        for seat in range(4):
            view = game.view(seat)
            games = GameBatch.sample(view, 8, move, weights if move % 2 else None)
            assert all(games.view(index, seat) == view for index in range(8))
            assert len(view.plays) > 30 or len({tuple(games.hands(i)) for i in range(8)}) == 8
            assert_replays(HiddenCards(view), move)
        if game.is_hand_over:
            game.next_hand()
        else:
            game.move(choices.choice(game.view().legal))
    assert any(view.totals)


def test_a_pass_that_the_view_leaves_out_is_drawn():
    view = replace(list(random_views(seed=2, is_match=True))[20], passed=(), received=())
    assert_replays(HiddenCards(view), 0)
    assert replace(GameBatch.sample(view, 1).view(0), passed=(), received=()) == view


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


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_samples_and_lists_match_brute_force_on_small_endings(seed, is_weighted):
    view = list((random_views, suit_heavy_views)[seed == 3](Rules(passing=False), seed))[43]
    weights = np.random.default_rng(seed).uniform(0.3, 1, (4, 52)) if is_weighted else None
    exact = {
        deal: prod(weights[seat, card] for seat in range(4) for card in deal[seat])
        if is_weighted
        else 1
        for deal in every_deal_that_replays(view)
    }
    chances = np.array(list(exact.values())) / sum(exact.values())

    games, listed = GameBatch.every_deal(view, weights=weights)
    assert len(games) == len(exact) == HiddenCards(view).count()
    by_deal = {tuple(games.hands(index)): chance for index, chance in enumerate(listed)}
    assert [by_deal[deal] for deal in exact] == pytest.approx(chances)

    sampled = GameBatch.sample(view, 50_000, seed, weights)
    _, firsts, times = np.unique(
        sampled.tables["hands"], axis=0, return_index=True, return_counts=True
    )
    drawn = {tuple(sampled.hands(first)): n for first, n in zip(firsts, times, strict=True)}
    assert set(drawn) == set(exact)
    assert len(exact) == 1 or chisquare([drawn[deal] for deal in exact], chances * 50_000)[1] > 1e-3


def test_a_fresh_hand_has_every_deal_and_each_card_is_as_likely_with_each_rival():
    view = Game().view()
    assert HiddenCards(view).count() == pytest.approx(factorial(39) / factorial(13) ** 3, rel=1e-14)
    hands = sample_deals(view.info_states(), np.arange(20_000)[None])[0]
    shares = (hands[:, :, None] >> np.arange(52) & 1).mean(axis=0)
    hidden = np.delete(np.delete(shares, view.seat, axis=0), view.hand, axis=1)
    assert hidden == pytest.approx(1 / 3, abs=0.015)


def test_many_info_states_in_one_call_get_what_each_gets_alone():
    info_states = np.concatenate([view.info_states() for view in list(random_views(seed=1))[-9:]])
    weights = np.random.default_rng(0).random((9, 4, 52))
    keys = np.arange(45).reshape(9, 5)
    together, listed = sample_deals(info_states, keys, weights), list_deals(info_states, weights)
    assert np.array_equal(np.bincount(listed.rows), count_deals(info_states))
    for row in range(9):
        one = slice(row, row + 1)
        assert np.array_equal(
            together[one], sample_deals(info_states[one], keys[one], weights[one])
        )
        alone = list_deals(info_states[one], weights[one])
        assert np.array_equal(listed.hands[listed.rows == row], alone.hands)
        assert np.array_equal(listed.chances[listed.rows == row], alone.chances)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_a_weight_of_zero_rules_a_holder_out_at_any_scale(scale):
    view, weights = Game(pass_direction="left").view(), np.full((4, 52), scale)
    card = min(set(range(52)) - set(view.hand))
    weights[[1, 3], card] = 0
    games = GameBatch.sample(view, 100, weights=weights)
    assert all(card in games.hands(index)[2] for index in range(100))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones((52, 4)), r"shape \(4, 52\)"),
        ([[1], [1, 2]], r"shape \(4, 52\)"),
        (np.full((4, 52), "1"), "numbers"),
        (np.full((4, 52), np.nan), "not nan"),
        (-np.ones((4, 52)), "not -1.0"),
        (np.zeros((4, 52)), "weight of 0"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(BadInput, match=message):
        GameBatch.sample(Game().view(), 1, weights=weights)


def test_a_view_that_no_hand_leads_to_is_refused():
    view = list(random_views(Rules(passing=False), 1))[10]
    first, second, *rest = view.plays
    for changes in (
        {"plays": (second, first, *rest)},
        {"plays": (*view.plays, first)},
        {"plays": view.plays[:-1]},
        {"plays": tuple((1, card) for card in range(20))},
        {"hand": view.hand[1:], "legal": ()},
        {"passed": view.hand[:3]},
        {"pass_direction": "left", "plays": (), "hand": tuple(range(13)), "legal": ()},
    ):
        with pytest.raises(BadInput, match=r"No hand leads|cannot be dealt"):
            GameBatch.sample(replace(view, **changes), 4)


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
