from dataclasses import replace

import numpy as np
import pytest

from helpers import DATA, cards
from kafa.agents.base import BuiltInAgent
from kafa.agents.pretrained import pretrained_path
from kafa.agents.search.inference import likely_deals
from kafa.agents.search.lookahead import LookAhead
from kafa.configs.errors import BadInput
from kafa.envs import Game, View
from kafa.envs.cards import cards_in, to_card_set
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.position import read_position
from kafa.envs.rollout import play_out
from kafa.envs.rules import Rules


def test_a_deal_depends_on_its_info_state_key_and_number_alone(look, info_states):
    moves, _ = look.likely_moves(info_states, 2)
    keys = np.arange(len(info_states))
    together = look.roll_out(info_states, moves, keys, 4)
    for row in (0, 4, 7):
        alone = look.roll_out(info_states[[row]], moves[[row], 1:], keys[[row]], 2, first_deal=2)
        assert (alone.endings[0, 0] == together.endings[row, 1, 2:]).all()
    other = look.roll_out(info_states, moves, keys + 100, 4)
    assert (other.scores != together.scores).any()
    assert set(together.scores[moves != 0].sum(2).flat) <= {26, 78}


def test_a_rollout_is_the_policy_playing_on_in_that_deal(look):
    game = Game(key=2, pass_direction="across")
    for _ in range(6):
        game.move(look.policy.act(game.view()))
    info_states, keys = game.view().info_states(), np.array([9])
    moves, _ = look.likely_moves(info_states, 3)
    outcomes = look.roll_out(info_states, moves, keys, 1)

    (table,), _ = likely_deals(look.beliefs(info_states), look.rival_policies, keys, 1)
    deal = [cards_in(hand) for hand in table["hands"] | table["passed"]]
    replay, chosen = Game(deal=deal, pass_direction="across"), list(cards_in(moves[0, 2]))
    replay.tables["key"] = table["key"]  # It picks among equivalent cards.
    for _ in play_out(replay.tables, np.zeros((1, 4), np.int64), [0], only_choices=True):
        view = replay.view()
        replay.move(chosen.pop() if view.seat == 2 and chosen else look.rollout_policy.act(view))
    assert outcomes.scores[0, 2, 0].tolist() == replay.table["points"].tolist()
    assert outcomes.trick_taker[0, 2, 0] == replay.table["players"][4]
    assert replay.table["taken"][outcomes.queen_taker[0, 2, 0]] >> cards("QS")[0] & 1


def test_the_opponent_model_plays_only_the_rivals_that_it_explains_best(look):
    game = Game(key=5, pass_direction="hold")
    for _ in range(13):
        game.move(look.policy.act(game.view()))
    info_states, seats = game.view().info_states(), []

    class Noted(BuiltInAgent):
        def act_batch(self, info_states, keys):
            seats.extend(info_states["turn"].tolist())
            return look.opponent_model.act_batch(info_states, keys)

    moves, first = look.likely_moves(info_states, 2)[0], np.zeros(1, np.int64)
    noted = replace(look, opponent_model=Noted())
    noted.play_moves(info_states, moves, game.tables, first, styles=first)
    assert not seats
    noted.play_moves(info_states, moves, game.tables, first, styles=first + 1)
    assert set(seats) == {0, 1, 2, 3} - {game.view().seat}


def test_a_users_policy_plays_every_seat_of_the_rollouts():
    look = LookAhead.load(policy=pretrained_path("maca-kizi", "pretrained-v1"))
    assert look.policy is look.rollout_policy is look.opponent_model


def test_the_first_likely_move_is_the_policys_own(look, info_states):
    moves, priors = look.likely_moves(info_states, 5)
    own = look.policy.act_batch(info_states, np.zeros(len(info_states), np.int64))
    assert (moves[:, 0] >> own & 1).all()
    assert ((moves != 0) == (priors > 0)).all()
    assert [len(cards_in(move)) for move in set(moves[0])] == [3] * 5


@pytest.mark.parametrize(
    ("rules", "card", "same"),
    [
        ("maca-kizi", "2H", "2H 3H"),
        ("spot", "2H", "2H"),
        ("maca-kizi", "JS", "JS KS"),
        ("maca-kizi", "QS", "QS"),
        ("maca-kizi", "TD", "TD JD QD"),
        ("omnibus", "TD", "TD QD"),
        ("maca-kizi", "4D", "4D"),
    ],
)
def test_touching_cards_of_equal_cost_are_equivalent(rules, card, same):
    hand = tuple(sorted(cards("2H 3H 5H JS QS KS TD JD QD 4D 6D 7D 8D")))
    view = View(1, hand, hand, (), (), ((0, 0),), "hold", (0,) * 4, Rules.load(rules))
    assert equivalent_cards(view.info_states()[0], cards(card)[0]) == to_card_set(cards(same))


def test_outcomes_in_the_one_deal_that_fits(look):
    info_states = read_position(DATA / "endings" / "maca-kizi-match-05.json").info_states()
    moves = 1 << np.array([cards("2S 8H")])
    outcomes = look.roll_out(info_states, moves, np.array([0]), 1)
    assert outcomes.totals()[0, :, 0].tolist() == [[99, 116, 101, 100], [99, 116, 98, 103]]
    assert outcomes.points().ravel().tolist() == [2, 2]
    assert outcomes.margins().ravel().tolist() == [6, 6]
    assert outcomes.win_chances().ravel().tolist() == [1, 0]
    assert outcomes.loses_match().ravel().tolist() == [False, True]
    assert outcomes.values()[0, 0] > outcomes.values()[0, 1]


def test_an_illegal_move_is_refused(look, info_states):
    with pytest.raises(BadInput, match="all of them legal"):
        look.roll_out(info_states[-1:], ~info_states["legal"][-1:, None], np.array([0]), 1)
