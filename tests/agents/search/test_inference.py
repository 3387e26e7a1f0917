import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.search.hidden_model import beliefs_about, sample_tables
from kafa.agents.search.inference import infer, likely_deals
from kafa.envs import Game
from kafa.envs.engine.hand import has_real_choice
from kafa.envs.engine.rng import derive, uniform
from kafa.envs.engine.table import TABLE, info_states_of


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
def test_a_weight_follows_from_the_chances_of_the_rivals_choices(
    look, models, rules, direction, plays
):
    table, moves = after_plays(look.policy, 3, plays, rules, pass_direction=direction)
    ratios = np.ones(2)
    for view, card in moves[-20:]:
        if view.seat == table["turn"][0] or view.is_passing:
            continue
        if has_real_choice(view.info_states()[0]):
            strong = look.rollout_policy.probabilities(view).astype(float) ** (1 / 0.6)
            chances = strong[card] / strong.sum(), look.opponent_model.probabilities(view)[card]
            ratios *= (np.array(chances) + 0.01) / 0.4
    weights, styles = infer(models.players.judges, table)
    assert weights == pytest.approx(1 + 10 * (ratios**0.7).sum(), 1e-3)
    assert styles == ratios.argmax()


@pytest.mark.parametrize(("rivals", "style"), [("pretrained", 0), ("heuristic", 1)])
def test_it_tells_the_rivals_style_from_their_choices(models, rivals, style):
    agent = load_agent(rivals)
    tables = np.concatenate([after_plays(agent, key, 26)[0] for key in range(30)], dtype=TABLE)
    assert (infer(models.players.judges, tables)[1] == style).mean() > 0.8


@pytest.mark.parametrize("proposals", [1, 4, 12])
def test_resampling_keeps_what_judging_every_choice_would(look, models, proposals):
    table, _ = after_plays(look.policy, 3, 26)
    beliefs = beliefs_about(models.hidden, info_states_of(table, np.zeros(1, np.int64)))
    judges = models.players.judges._replace(proposals=proposals)
    proposed = sample_tables(beliefs, 5, 0, 80 * proposals)
    weights, styles = infer(judges, proposed)
    waits = -np.log1p([-uniform(derive(key, -200)) for key in proposed["key"]])
    rows = (waits / weights).reshape(80, -1).argmin(1) + proposals * np.arange(80)
    tables, found = likely_deals(judges, beliefs, 5, 0, 80)
    assert (tables["key"].tolist(), found.tolist()) == (
        proposed["key"][rows].tolist(),
        styles[rows].tolist(),
    )


def share_of_cards_found(models, agent):
    """Of the rivals' cards, in the model's own deals and in the resampled ones."""
    found, hidden = np.zeros(2), 0
    for key in range(60):
        table, _ = after_plays(agent, key, 26)
        beliefs = beliefs_about(models.hidden, info_states_of(table, np.zeros(1, np.int64)))
        cards = table["hands"] & ~beliefs.root["hands"]
        resampled, _ = likely_deals(models.players.judges, beliefs, key, 0, 64)
        both = sample_tables(beliefs, key, 0, 64), resampled
        found += [np.bitwise_count(deals["hands"] & cards).sum() for deals in both]
        hidden += 64 * np.bitwise_count(cards).sum()
    return found / hidden


def test_it_finds_more_cards_where_the_rivals_play_well(look, models):
    before, after = share_of_cards_found(models, look.policy)
    assert after > before + 0.01


@pytest.mark.parametrize("style", ["heuristic", "duck"])
def test_other_styles_do_not_mislead_it(models, style):
    before, after = share_of_cards_found(models, load_agent(style))
    assert after > before - 0.01
