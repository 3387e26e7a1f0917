import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.search.inference import infer, likely_deals
from kafa.envs import Game
from kafa.envs.engine.hand import has_real_choice
from kafa.envs.engine.table import InfoStates, info_states_of


def after_plays(agent, key, plays, rules="maca-kizi", **options):
    """The table after that many plays, and each move up to there as a view and a card."""
    game, moves = Game(rules, key=key, **options), []
    while len(game.view().plays) < plays:
        moves.append((game.view(), agent.act(game.view())))
        game.move(moves[-1][1])
    return game.tables.copy(), moves


@pytest.mark.parametrize("rules", ["maca-kizi", "omnibus"])
@pytest.mark.parametrize("direction", ["left", "hold"])
@pytest.mark.parametrize("plays", [0, 9, 38])
def test_a_weight_follows_from_the_chances_of_the_rivals_choices(look, rules, direction, plays):
    table, moves = after_plays(look.policy, 3, plays, rules, pass_direction=direction)
    ratios = np.ones(2)
    for view, card in moves[-20:]:
        if view.seat == table["turn"][0] or view.is_passing:
            continue
        if has_real_choice(view.info_states()[0]):
            strong = look.rollout_policy.probabilities(view).astype(float) ** (1 / 0.6)
            chances = strong[card] / strong.sum(), look.opponent_model.probabilities(view)[card]
            ratios *= (np.array(chances) + 0.01) / 0.4
    weights, styles = infer(look.rival_policies, table)
    assert weights == pytest.approx(1 + 10 * (ratios**0.7).sum(), 1e-3)
    assert styles == ratios.argmax()


@pytest.mark.parametrize(("rivals", "style"), [("pretrained", 0), ("heuristic", 1)])
def test_it_tells_the_rivals_style_from_their_choices(look, rivals, style):
    agent = load_agent(rivals)
    tables = np.concatenate([after_plays(agent, key, 26)[0] for key in range(30)])
    assert (infer(look.rival_policies, tables).styles == style).mean() > 0.8


def share_of_cards_found(look, agent):
    """Of the rivals' cards, in the model's own deals and in the resampled ones."""
    tables = np.concatenate([after_plays(agent, key, 26)[0] for key in range(60)])
    keys = np.arange(len(tables))
    beliefs = look.beliefs(InfoStates(info_states_of(tables, keys)))
    hidden = np.repeat(tables["hands"] & ~beliefs.info_states["hands"], 64, 0)
    resampled, _ = likely_deals(beliefs, look.rival_policies, keys, 64)
    return [
        np.bitwise_count(deals["hands"] & hidden).sum() / np.bitwise_count(hidden).sum()
        for deals in (beliefs.sample(keys, 64), resampled)
    ]


def test_it_finds_more_cards_where_the_rivals_play_well(look):
    before, after = share_of_cards_found(look, look.policy)
    assert after > before + 0.01


@pytest.mark.parametrize("style", ["heuristic", "duck"])
def test_other_styles_do_not_mislead_it(look, style):
    before, after = share_of_cards_found(look, load_agent(style))
    assert after > before - 0.01
