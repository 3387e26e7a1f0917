import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.search.inference import deal_weights, likely_deals
from kafa.envs import Game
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
    ratio = 1.0
    for view, card in moves[-24:]:
        if view.seat != table["turn"][0] and len(view.legal) > 1 and not view.is_passing:
            sharpened = look.rival_policy.probabilities(view).astype(float) ** (1 / 0.6)
            ratio *= (sharpened[card] / sharpened.sum() + 0.01) / 0.31
    assert deal_weights(look.rival_policy, table) == pytest.approx(1 + 0.55 * ratio**0.55, 1e-3)


def share_of_cards_found(look, agent):
    """Of the rivals' cards, in the model's own deals and in the resampled ones."""
    tables = np.concatenate([after_plays(agent, key, 26)[0] for key in range(60)])
    keys = np.arange(len(tables))
    beliefs = look.beliefs(InfoStates(info_states_of(tables, keys)))
    hidden = np.repeat(tables["hands"] & ~beliefs.info_states["hands"], 64, 0)
    return [
        np.bitwise_count(deals["hands"] & hidden).sum() / np.bitwise_count(hidden).sum()
        for deals in (beliefs.sample(keys, 64), likely_deals(beliefs, look.rival_policy, keys, 64))
    ]


def test_it_finds_more_cards_where_the_rivals_play_well(look):
    before, after = share_of_cards_found(look, look.policy)
    assert after > before + 0.01


@pytest.mark.parametrize("style", ["heuristic", "duck"])
def test_other_styles_do_not_mislead_it(look, style):
    before, after = share_of_cards_found(look, load_agent(style))
    assert after > before - 0.01
