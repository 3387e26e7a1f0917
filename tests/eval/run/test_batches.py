"""Each kind of agent gets batches of the size that suits it."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.baselines import DuckAgent
from kafa.eval import RunFailed, compare, evaluate, run_tournament

BOT = """
class Lowest:
    def act_observations(self, observation, action_mask):
        with open("rows", "a") as file:
            print(len(observation), file=file)
        return action_mask.argmax(axis=1)
"""


class OnInfoStates(DuckAgent):
    def __init__(self):
        self.rows = []

    def act_batch(self, info_states, keys):
        self.rows.append(len(info_states))
        return super().act_batch(info_states, keys)


class OnObservations:
    def __init__(self):
        self.rows, self.duck = [], DuckAgent()

    def act_observations(self, observation, action_mask):
        assert (observation.shape[1], observation.dtype) == (532, np.float32)
        assert (action_mask.shape, action_mask.dtype) == ((len(observation), 52), np.int8)
        self.rows.append(len(observation))
        return self.duck.act_observations(observation, action_mask)


@pytest.mark.parametrize("kind", [OnInfoStates, OnObservations])
@pytest.mark.parametrize(
    "run",
    [
        lambda agent: evaluate(agent, "random", deals=500).margin,
        lambda agent: run_tournament({"a": "random", "b": agent}, deals=500).pairs[0].margin,
        lambda agent: compare("random", agent, deals=500).difference,
    ],
    ids=["eval", "tournament", "compare"],
)
def test_a_users_batched_agent_gets_large_batches_and_scores_as_ours(run, kind):
    assert run(agent := kind()) == run("duck")
    assert np.mean(agent.rows) > 100


def test_a_factorys_agent_gets_the_same_batches_in_workers(kafa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(BOT)
    here = evaluate(load_agent("bot.py:Lowest"), "heuristic", deals=300)
    rows = sorted(np.loadtxt("rows"))
    Path("rows").unlink()
    printed = kafa("eval", "bot.py:Lowest", "--deals", 300, "--workers", 2, "--json", "-")[1]
    assert json.loads(printed)["margin"] == here.margin.value
    assert sorted(np.loadtxt("rows")) == rows
    assert np.mean(rows) > 60


def test_a_call_on_many_observations_has_one_move_timeout():
    class Hangs:
        def act_observations(self, observation, action_mask):
            time.sleep(10)  # Less than a timeout for each row.
            return action_mask.argmax(axis=1)

    with pytest.raises(RunFailed, match=r"'Hangs' failed in deal 0 .* move timeout of 0\.2 s"):
        evaluate(Hangs(), "duck", move_timeout=0.2)


def test_an_illegal_card_among_many_is_traced_to_its_deal():
    class LastIsWrong:
        def act_observations(self, observation, action_mask):
            return np.append(action_mask[:-1].argmax(axis=1), action_mask[-1].argmin())

    with pytest.raises(RunFailed, match=r"(?s)failed in deal 9 .*not hold that card.*Position: "):
        evaluate(LastIsWrong(), "duck", deals=10)


def test_a_search_reports_after_every_deal():
    agent, finished = DuckAgent(), []
    agent.is_slow = True
    evaluate(agent, "duck", deals=5, on_progress=lambda deals, _: finished.append(deals))
    assert finished == [1, 2, 3, 4, 5]
