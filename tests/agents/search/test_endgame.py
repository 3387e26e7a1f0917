"""Endings whose answer holds in every deal that fits, however anyone plays on."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from helpers import DATA, cards, random_views
from kafa.agents import load_agent
from kafa.agents.search.candidates import likely_moves
from kafa.agents.search.endgame import is_endgame, play_endgame
from kafa.agents.search.hidden_model import beliefs_about
from kafa.agents.search.lookahead import Outcomes
from kafa.envs import GameBatch
from kafa.envs.engine.sampling import count_deals
from kafa.envs.position import read_position

RIGHT_CARDS = {
    "maca-kizi-match-01": "QH KH",
    "maca-kizi-match-03": "QS",
    "maca-kizi-match-05": "2S",
    "maca-kizi-match-07": "4C",
    "maca-kizi-points-05": "5C",
    "maca-kizi-points-07": "3D",
    "spot-match-01": "TH",
    "spot-match-03": "4D",
    "spot-match-05": "5H",
    "spot-points-02": "4S",
    "spot-points-04": "3C",
    "spot-points-06": "2D",
    "spot-points-08": "AH",
}


@cache
def expert(rules):
    return load_agent("expert@1", rules)


def every_result(view, card):
    """For every deal and every legal way to play on after `card`: the deal, and the scores."""
    games, _ = GameBatch.every_deal(view)
    deals = np.arange(len(games))
    games.step(np.full(len(games), card))
    while not games.is_over.all():
        rows, next_cards = np.nonzero(games.action_mask)
        games, deals = games[rows], deals[rows]
        games.step(next_cards)
    return deals, games.points


def late_views(seeds):
    for seed in seeds:
        for view in random_views(seed=seed):
            if (
                len(view.plays) >= 40
                and len(view.legal) > 1
                and count_deals(view.info_states()) < 40
            ):
                yield view


@pytest.mark.parametrize("name", RIGHT_CARDS)
def test_it_plays_the_proven_card(name):
    view = read_position(DATA / "endings" / f"{name}.json")
    assert expert(view.rules).act(view) in cards(RIGHT_CARDS[name])


def test_all_of_the_last_three_tricks_are_endgames():
    views = [view for seed in range(5) for view in random_views(seed=seed)]
    small = np.array([is_endgame(view.info_states()) for view in views])
    played = np.array([len(view.plays) for view in views])
    assert small[played >= 40].all()
    assert not small[played < 16].any()


def test_it_never_plays_a_card_that_scores_more_in_every_deal():
    proven = 0
    for view in late_views(range(25)):
        lows, highs = {}, {}
        for card in view.legal:
            deals, points = every_result(view, card)
            starts, own = np.unique(deals, return_index=True)[1], points[:, view.seat]
            lows[card], highs[card] = (
                np.minimum.reduceat(own, starts),
                np.maximum.reduceat(own, starts),
            )
        wrong = [card for card in lows if any((high < lows[card]).all() for high in highs.values())]
        if wrong:
            proven += 1
            assert expert(view.rules).act(view) not in wrong
    assert proven >= 5


def test_it_never_loses_the_match_while_another_card_leaves_a_hope(models):
    proven = by_search_alone = 0
    chance = np.random.default_rng(0)
    for view in late_views(range(25)):
        results = {card: every_result(view, card)[1] for card in view.legal}
        for totals in chance.integers(75, 100, (6, 4)):
            ends = {card: totals + points for card, points in results.items()}
            wrong = [
                card
                for card, end in ends.items()
                if ((end.max(1) >= 100) & (end[:, view.seat] > end.min(1))).all()
            ]
            if 0 < len(wrong) < len(view.legal):
                late = replace(view, totals=tuple(totals.tolist()))
                assert expert(view.rules).act(late) not in wrong
                root = late.info_states()
                moves, _ = likely_moves(models.players.policy, root)
                endgame = play_endgame(models.players, beliefs_about(models.hidden, root), moves, 0)
                proven += 1
                by_search_alone += Outcomes(root, moves, endgame.endings).loses_match().all()
    assert proven >= 10
    assert by_search_alone >= 1
