"""Every name that a release offered is still there, under the path that it had then."""

from importlib import import_module
from importlib.metadata import entry_points

import gymnasium
import numpy as np
import pettingzoo
import pytest

# From the README, the docs, the examples, the `__init__` files and agents/baselines.py at 518a502.
RELEASED = {
    "kafa": "__version__",
    "kafa.agents": "Agent BatchAgent RankingAgent load_agent",
    "kafa.agents.base": "BuiltInAgent",
    "kafa.agents.baselines": "DuckAgent RandomAgent",
    "kafa.agents.danger": "most_dangerous safest_lead",
    "kafa.agents.facts": "CARD_FACTS MATCH_FACTS SUIT_FACTS TABLE_FACTS",
    "kafa.agents.gym_factories": "make_env make_vector_env",
    "kafa.agents.heuristic": """HeuristicAgent ShooterAgent has_moon_hand
        lead_a_heart_to_stop_the_moon cash_the_jack lead_a_queen_that_must_lose smoke_out_the_queen
        make_a_void_for_the_queen take_a_heart_to_stop_the_moon drop_the_queen take_the_jack
        duck_as_high_as_possible win_without_the_queen discard_against_the_moon discard_the_queen
        discard_high_spades""",
    "kafa.agents.moon": "moon_choice",
    "kafa.agents.network": "PolicyNetwork",
    "kafa.agents.passing": """pass_an_unguarded_queen pass_unguarded_high_spades pass_costly_hearts
        empty_a_suit keep_small_spades""",
    "kafa.cli.main": "main",
    "kafa.envs": """LAYOUT OBSERVATION_SIZE STATE_LAYOUT BatchEnv BatchStep Game IllegalAction
        ResetNeeded Rules View decode_observation hearts_v0""",
    "kafa.envs.cards": "NUM_SEATS QUEEN_OF_SPADES Card card_name parse_card",
    "kafa.envs.cardsets": """ALL_HEARTS QUEEN above below count highest lowest nth_card suit_cards
        suit_of""",
    "kafa.envs.engine": "apply_card legal_cards",
    "kafa.envs.hearts_v0": "HeartsEnv env raw_env",
    "kafa.envs.hidden": "HiddenCards",
    "kafa.envs.kernels": "kernel",
    "kafa.envs.position": "parse_position position_of read_position",
    "kafa.envs.randomness": "Keys pick",
    "kafa.envs.scoring": "points_in",
    "kafa.envs.table": "PASSING Cards Sight Tables cards_in_trick",
    "kafa.eval": """AgentResult Estimate Evaluation RunFailed RunInterrupted Standing Tournament
        benchmark_deal evaluate run_tournament to_csv to_html to_json""",
    "kafa.eval.arena": "measure_margin",
    "kafa.eval.replay": "replay_file",
    "kafa.export": "export_policy",
    "kafa.train": "Recipe TrainingResult train",
}

BATCHED_AGENT = """
import numpy as np

from kafa.agents.base import BuiltInAgent
from kafa.envs.cardsets import count, nth_card
from kafa.envs.kernels import kernel
from kafa.envs.randomness import Keys, pick
from kafa.envs.table import Cards, Tables


class Mine(BuiltInAgent):
    def act_batch(self, sights: Tables, draws: Keys) -> Cards:
        return any_cards(sights, draws)


@kernel
def any_cards(sights, draws):
    cards = np.empty(len(sights), np.int64)
    for row in range(len(sights)):
        cards[row] = nth_card(sights[row].legal, pick(draws[row], count(sights[row].legal)))
    return cards
"""


@pytest.mark.parametrize("path", RELEASED)
def test_released_names_import(path):
    module = import_module(path)
    assert [name for name in RELEASED[path].split() if not hasattr(module, name)] == []


def test_a_path_that_never_existed_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        import_module("kafa.envs.no_such_module")


def test_the_registered_entry_points_work():
    import_module("kafa.envs")
    assert gymnasium.make("kafa/Hearts-v0").reset(seed=0)[0]["observation"].shape == (532,)
    masks = gymnasium.make_vec("kafa/Hearts-v0", 2).reset(seed=0)[0]["action_mask"]
    assert np.shape(masks) == (2, 52)
    assert pettingzoo.make("aec", "kafa/hearts-v0").possible_agents[0] == "player_0"
    (script,) = entry_points(group="console_scripts", name="kafa")
    assert script.load() is import_module("kafa.cli.main").main


def test_an_agent_written_after_the_released_baselines_plays_as_they_do(tmp_path):
    from kafa.agents import load_agent
    from kafa.eval.arena import measure_margin

    (tmp_path / "mine.py").write_text(BATCHED_AGENT)
    mine, ours = (
        measure_margin(load_agent(name), load_agent("duck"), deals=20, seed=0)
        for name in (f"{tmp_path / 'mine.py'}:Mine", "random")
    )
    assert mine == ours
    assert mine.value < 0
