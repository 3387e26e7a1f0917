from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import ROOT, cards, random_views
from kafa.agents import load_agent
from kafa.agents.module_agent import NetworkAgent
from kafa.agents.search.expert import ExpertAgent
from kafa.agents.search.search import (
    best_slot,
    could_be_best,
    hash_of,
    leads_clearly,
    regularized_gains,
)
from kafa.configs.errors import BadInput
from kafa.envs import Game, View
from kafa.envs.dealer import deal_rows
from kafa.envs.engine.hand import has_real_choice
from kafa.envs.engine.table import info_states_of, new_tables
from kafa.envs.hidden import HiddenCards
from kafa.envs.position import read_position
from kafa.envs.rollout import apply_cards, ask_agent, play_out
from kafa.envs.rules import Rules
from kafa.train import load_network

ODD_RULES = Rules(
    passing=False,
    lead_any_club=True,
    must_break_hearts=False,
    jack_points=-10,
    no_tricks_points=-5,
    queen_points=0,
    moon="subtract",
    match_points=10,
)


def test_moving_hidden_cards_changes_neither_its_card_nor_its_figures(look):
    for view in list(random_views(seed=4))[1:50:12]:
        games = [HiddenCards(view).game(key) for key in (1, 2)]
        assert (games[0].table["hands"] != games[1].table["hands"]).any()
        first, second = (ExpertAgent(look, 7, 16).appraise(game.view()) for game in games)
        assert first == second
        assert first.options[0].cards[0] == ExpertAgent(look, 7, 16).act(games[1].view())


def test_a_batch_plays_as_its_rows_do_alone(look, roots):
    info_states = np.concatenate(roots, dtype=roots[0].dtype)
    keys = np.arange(len(info_states))
    together = ExpertAgent(look, deals=32).act_batch(info_states, keys)
    alone = ExpertAgent(look, seed=1, deals=32)
    assert together.tolist() == [
        alone.act_batch(info_states[[row]], keys[[row]])[0] for row in keys
    ]


def test_the_seed_chooses_the_deals(look):
    view = next(view for view in random_views() if len(view.plays) > 20 and len(view.legal) > 2)
    first, second = (ExpertAgent(look, seed, 16).appraise(view) for seed in (0, 1))
    assert first != second
    assert sorted(option.cards[0] for option in first.options) == list(view.legal)


def test_a_pass_is_chosen_whole_even_by_an_agent_that_forgot_it(look):
    game = Game(key=5, pass_direction="left")
    options = ExpertAgent(look, deals=16).appraise(game.view()).options
    assert {card for option in options for card in option.cards} == set(game.view().legal)
    for _ in range(3):
        game.move(ExpertAgent(look, deals=16).act(game.view()))
    assert game.view(0).passed == tuple(sorted(options[0].cards))


def test_it_completes_a_pass_that_someone_else_began(look):
    game = Game(key=5, pass_direction="left")
    game.move(int(look.policy.probabilities(game.view()).argsort()[-13]))
    options = ExpertAgent(look, deals=16).appraise(game.view()).options
    assert all(len(option.cards) == 2 for option in options)
    assert all(set(option.cards) <= set(game.view().legal) for option in options)


@pytest.mark.parametrize("rules", ["spot", "omnibus", ODD_RULES], ids=["spot", "omnibus", "odd"])
def test_it_plays_a_hand_under_other_rules(rules):
    expert, game = load_agent("expert@4", rules), Game(rules, key=1)
    while not game.is_over:
        view = game.view()
        game.move(expert.act(view) if view.seat == 0 else view.legal[-1])
    assert game.table["num_played"] == 52


def deals_rolled_out(look, view, deals):
    """With one proposal for each, a judge is asked about every deal."""
    sizes = []

    def logits(info_states):
        sizes.append(int((info_states["num_played"] == len(view.plays) - 1).sum()))
        return look.opponent_model.logits(info_states)

    judges = look.judges[0], SimpleNamespace(logits=logits)
    ExpertAgent(replace(look, judges=judges, proposals=1), deals=deals).act(view)
    return sum(sizes)


def after_a_rivals_choice(plays):
    """The judges then see that last choice once in each deal."""
    return [
        view
        for before, view in pairwise(random_views(seed=2))
        if len(view.plays) in plays
        and before.seat != view.seat
        and not before.is_passing
        and has_real_choice(before.info_states()[0])
    ]


def test_effort_goes_to_close_decisions(look):
    totals = [deals_rolled_out(look, view, 128) for view in after_a_rivals_choice(range(16, 28))]
    assert max(totals) <= 128
    assert any(0 < total < max(totals) for total in totals)


@pytest.mark.parametrize(("plays", "deals", "most"), [(range(8), 512, 32), (range(8, 16), 64, 32)])
def test_the_first_tricks_get_a_share_of_the_deals(look, plays, deals, most):
    reached = [deals_rolled_out(look, view, deals) for view in after_a_rivals_choice(plays)]
    assert max(reached) in range(most // 2 + 1, most + 1)


def test_a_users_module_searches_as_the_same_network_does_compiled(look, roots):
    module = NetworkAgent(load_network(look.rollout_policy.path))
    own = replace(look, rollout_policy=module, judges=(module, look.judges[1]))
    for root in roots[4:8]:
        view = View.from_table(root[0], int(root["turn"][0]))
        assert ExpertAgent(own, deals=16).act(view) == ExpertAgent(look, deals=16).act(view)


@pytest.mark.parametrize("error", [BadInput("It broke."), KeyboardInterrupt()])
def test_what_a_users_policy_raises_comes_out_of_the_search(look, error):
    def logits(info_states):
        raise error

    broken = replace(look, rollout_policy=SimpleNamespace(logits=logits))
    with pytest.raises(type(error)) as raised:
        ExpertAgent(broken, deals=4).act(Game(pass_direction="left").view())
    assert raised.value is error


def test_a_table_and_its_view_have_one_hash():
    game, hashes = Game(key=3, is_match=True), set()
    while len(hashes) < 100:
        if game.is_hand_over:
            game.next_hand()
        key = hash_of(game.view().info_states())
        assert key == hash_of(info_states_of(game.tables, np.zeros(1, np.int64)))
        assert key not in hashes
        hashes.add(key)
        game.move(game.view().legal[0])


def test_a_clear_lead_is_three_standard_errors():
    noise = np.tile([5.0, -5.0], 13)  # Its mean has a standard error of 1.
    assert leads_clearly(np.stack([0 * noise, noise + 2.9, noise + 3.1])).tolist() == [0, 0, 1]


def test_the_policy_is_left_only_on_evidence():
    noise, priors = np.tile([5.0, -5.0], 512), np.array([0.9, 0.1])
    values = np.stack([0 * noise, noise + 0.6])
    assert regularized_gains(values[:, :8].copy(), priors, 8.0, np.ones(8)).argmax() == 0
    assert could_be_best(values[:, :64].copy(), priors, 1024).all()
    assert regularized_gains(values, priors, 1024.0, np.ones(1024)).argmax() == 1
    assert could_be_best(values + np.array([[0], [5]]), priors, 1024).tolist() == [False, True]


def test_a_card_that_the_policy_rules_out_can_still_be_chosen(look):
    info_states = read_position(ROOT / "examples" / "agents" / "position.json").info_states()
    moves, priors = 1 << np.array(cards("AS QS")), np.array([1, 1e-20])
    with look.models_for(info_states) as models:
        assert best_slot(models, info_states, moves, priors, 0, 64) == 1


def test_a_reason_names_the_queen(look):
    plays = tuple(zip((0, 1, 2, 3, 3), cards("2C 5C 9C AC 4S"), strict=True))
    hand = tuple(sorted(cards("3C 4C 6C 2D 3D 4D 5D 2H 3H 3S 2S AS")))
    view = View(0, hand, tuple(sorted(cards("2S 3S AS"))), (), (), plays, "hold", (0,) * 4, Rules())
    best, twin, worst = ExpertAgent(look, deals=64).appraise(view).options
    assert {*best.cards, *twin.cards} == set(cards("2S 3S"))
    assert (twin.loss, twin.reason.code) == (0, "same")
    assert worst.loss > worst.loss_ci95 > 0
    assert (worst.reason.code, worst.reason.against) == ("takes_queen", best.cards)
    assert worst.reason.value > 0.5 > worst.reason.other
    assert (best.reason.code, best.reason.against) == ("takes_queen", worst.cards)
    assert (best.reason.value, best.reason.other) == (worst.reason.other, worst.reason.value)


@pytest.mark.parametrize("setting", ["0", "-1", "0.5", "many", "100001", "9" * 5000, ""])
def test_a_bad_number_of_deals_is_refused(setting):
    with pytest.raises(BadInput, match="number of deals"):
        load_agent(f"expert@{setting}")


@pytest.mark.slow
def test_it_beats_its_own_policy(look):
    """Where it overrules `pretrained`, that policy plays both cards out in fresh deals."""
    tables = new_tables(Rules(), 100)
    rows = np.arange(len(tables))
    deal_rows(tables, rows + 1_000, np.zeros_like(rows), rows)
    seen = []
    for _, turn, _ in play_out(tables, np.zeros((len(rows), 4), np.int64), [0], skip_forced=True):
        played = tables["num_played"][turn]
        seen.append(info_states_of(tables, turn[(played >= 20) & (played < 32)]))
        apply_cards(tables, turn, ask_agent(look.policy, tables, turn, turn))
    seen = np.concatenate(seen, dtype=tables.dtype)
    keys = np.arange(len(seen))
    agents = look.policy, ExpertAgent(look, deals=32)
    choices = np.stack([agent.act_batch(seen, keys) for agent in agents], 1)
    rows = np.flatnonzero(choices[:, 0] != choices[:, 1])

    judge = replace(look, rollout_policy=look.policy, opponent_model=look.policy)
    margins = np.array(
        [
            judge.roll_out(seen[[row]], 1 << choices[row], 10**6 + row, 32).margins().mean(1)
            for row in rows
        ]
    )
    gains = margins[:, 1] - margins[:, 0]
    assert gains.mean() > 2 * gains.std() / len(gains) ** 0.5
