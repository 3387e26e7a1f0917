from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import DATA, cards
from kafa.agents.pretrained import pretrained_path
from kafa.agents.search.candidates import likely_moves
from kafa.agents.search.hidden_model import beliefs_about
from kafa.agents.search.inference import likely_deals
from kafa.agents.search.lookahead import LookAhead
from kafa.agents.search.rollouts import play_moves
from kafa.configs.errors import BadInput
from kafa.envs import Game, View
from kafa.envs.cards import cards_in, to_card_set
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.position import read_position
from kafa.envs.rollout import play_out
from kafa.envs.rules import Rules


def test_a_deal_depends_on_its_info_state_key_and_number_alone(look, models, roots):
    for root in roots[:8:3]:
        moves = likely_moves(models.players.policy, root)[0][:2]
        together = look.roll_out(root, moves, 1, 8).endings
        assert (
            look.roll_out(root, moves[-1:], 1, 3, first_deal=5).endings == together[-1, 5:]
        ).all()
        assert (look.roll_out(root, moves, 2, 8).endings != together).any()
        assert set(together["scores"].sum(2).flat) <= {26, 78}


def test_a_rollout_is_the_policy_playing_on_in_that_deal(look, models):
    game = Game(key=2, pass_direction="across")
    for _ in range(6):
        game.move(look.policy.act(game.view()))
    root = game.view().info_states()
    moves, _ = likely_moves(models.players.policy, root)
    ending = look.roll_out(root, moves, 9, 1).endings[2, 0]

    (table,), _ = likely_deals(models.players.judges, beliefs_about(models.hidden, root), 9, 0, 1)
    deal = [cards_in(hand) for hand in table["hands"] | table["passed"]]
    replay, chosen = Game(deal=deal, pass_direction="across"), list(cards_in(moves[2]))
    replay.tables["key"] = table["key"]  # It picks among equivalent cards.
    for _ in play_out(replay.tables, np.zeros((1, 4), np.int64), [0], only_choices=True):
        view = replay.view()
        replay.move(chosen.pop() if view.seat == 2 and chosen else look.rollout_policy.act(view))
    assert ending["scores"].tolist() == replay.table["points"].tolist()
    assert ending["trick_taker"] == replay.table["players"][4]
    assert replay.table["taken"][ending["queen_taker"]] >> cards("QS")[0] & 1


@pytest.mark.parametrize(("style", "knows_rivals"), [(0, False), (1, False), (0, True)])
def test_the_opponent_model_plays_the_rivals_that_it_explains_best(look, style, knows_rivals):
    game = Game(key=5, pass_direction="hold")
    for _ in range(13):
        game.move(look.policy.act(game.view()))
    info_states, seats = game.view().info_states(), []

    def logits(info_states):
        seats.extend(info_states["turn"].tolist())
        return look.opponent_model.logits(info_states)

    noted = replace(look, opponent_model=SimpleNamespace(logits=logits), knows_rivals=knows_rivals)
    with noted.models_for(info_states) as models:
        moves, _ = likely_moves(models.players.policy, info_states)
        play_moves(models.players, info_states, moves, game.tables, np.array([style]))
    assert set(seats) == ({0, 1, 2, 3} - {game.view().seat} if style or knows_rivals else set())


def test_a_users_policy_plays_every_seat_of_the_rollouts():
    look = LookAhead.load(policy=pretrained_path("maca-kizi", "pretrained-v1"))
    assert look.policy is look.rollout_policy is look.opponent_model


def test_the_first_likely_move_is_the_policys_own(look, models, roots):
    for root in roots:
        moves, priors = likely_moves(models.players.policy, root)
        assert moves[0] >> look.policy.act_batch(root, np.zeros(1, np.int64))[0] & 1
        assert priors.min() > 0
        assert (np.diff(priors[1:]) <= 0).all()
    passes, _ = likely_moves(models.players.policy, roots[0])
    assert [len(cards_in(move)) for move in set(passes)] == [3] * 13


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
    moves = 1 << np.array(cards("2S 8H"))
    outcomes = look.roll_out(info_states, moves, 0, 1)
    assert outcomes.match().totals[:, 0].tolist() == [[99, 116, 101, 100], [99, 116, 98, 103]]
    assert outcomes.endings["scores"][..., outcomes.root["turn"][0]].ravel().tolist() == [2, 2]
    assert outcomes.margins().ravel().tolist() == [6, 6]
    assert outcomes.win_chances().ravel().tolist() == [1, 0]
    assert outcomes.loses_match().ravel().tolist() == [False, True]
    assert outcomes.values()[0, 0] > outcomes.values()[1, 0]


def test_an_illegal_move_is_refused(look, roots):
    for move in (~roots[-1]["legal"], 0 * roots[-1]["legal"], roots[-1]["legal"]):
        with pytest.raises(BadInput, match="must all be legal"):
            look.roll_out(roots[-1], move, 0, 1)
