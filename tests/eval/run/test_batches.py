"""Each kind of agent gets batches of the size that suits it."""

import json
from pathlib import Path

import numpy as np
import pytest

from kafa.agents.baselines import DuckAgent
from kafa.eval import compare, evaluate, run_tournament

BOT = """
import numpy as np

class Bot:
    own = None
    def act(self, view): ...
    def act_batch(self, sights, draws):
        with open("rows", "a") as file:
            print(len(sights), file=file)
        self.own = self.own or np.random.default_rng(0)
        is_legal = sights["legal"][:, None] >> np.arange(52) & 1
        return (is_legal * (1 + self.own.random(is_legal.shape))).argmax(axis=1)

def make():
    return Bot()
"""


class Counting(DuckAgent):
    def __init__(self):
        self.rows = []

    def act_batch(self, sights, draws):
        self.rows.append(len(sights))
        return super().act_batch(sights, draws)


@pytest.mark.parametrize(
    "run",
    [
        lambda agent: evaluate(agent, "random"),
        lambda agent: run_tournament(["random", "duck", agent]),
        lambda agent: compare("random", agent),
    ],
    ids=["eval", "tournament", "compare"],
)
def test_a_users_batched_agent_gets_large_batches(run):
    assert run(agent := Counting()).setup.deals == 1000
    assert np.mean(agent.rows) > 150


def test_a_factorys_batched_agent_gets_them_too_from_any_number_of_workers(
    kafa, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("bot.py").write_text(BOT)
    command = ["eval", "bot.py:make", "--deals", 300, "--json", "-"]
    one, two = (json.loads(kafa(*command, "--workers", count)[1]) for count in (1, 2))
    assert (one["deals"], one["margin_ci95"]) == (300, two["margin_ci95"])
    assert np.loadtxt("rows").mean() > 60


def test_a_slow_agent_reports_after_every_deal():
    agent, finished = Counting(), []
    agent.is_slow = True
    evaluate(agent, "duck", deals=5, on_progress=lambda deals, _: finished.append(deals))
    assert finished == [1, 2, 3, 4, 5]
