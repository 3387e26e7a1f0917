"""`compare` of two folders of seeds. scripts/seed_study.py has the full simulation."""

import csv
import io
import json
import math
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import ttest_ind

from kafa.agents.nets.model import PolicyNet
from kafa.agents.nets.policy_file import save_policy
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.eval import Estimate, compare, evaluate, to_csv, to_html, to_json
from kafa.eval.statistics import SeedsAndDeals
from seed_study import share_missed, simulate


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    seeds = {"a": (0, 2, 10), "b": (3, 4), "one": (5,), "spot": (6, 7)}
    for name in seeds:
        for seed in seeds[name]:
            torch.manual_seed(seed)
            path = folder / name / f"seed-{seed}" / "policy.safetensors"
            save_policy(PolicyNet(), path, "spot" if name == "spot" else "maca-kizi")
    return folder


@pytest.fixture(autouse=True)
def folder(runs, monkeypatch):
    monkeypatch.chdir(runs)


def test_each_seed_has_the_margin_of_its_own_evaluation(kafa):
    status, printed, _ = kafa("compare", "a", "new=b", "--vs", "duck", "--deals", 20, "--json", "r")
    result = json.loads(Path("r").read_text())
    a, b = result["agents"]
    alone = [evaluate(f"a/seed-{seed}", "duck", deals=20).margin.value for seed in (0, 2, 10)]
    assert (status, a["name"], b["name"], a["seeds"]) == (0, "a", "new", pytest.approx(alone))
    assert result["difference"] == pytest.approx(np.mean(alone) - np.mean(b["seeds"]))
    assert f"Difference: {result['difference']:+.2f}" in printed
    assert "b/seed-4" in printed
    again = json.loads(kafa(*shlex.split(result["command"])[1:], "--json", "-")[1])
    assert again["difference_ci95"] == result["difference_ci95"]


def test_every_output_has_each_seed():
    result = compare("a", "b", "duck", Rules(match_points=30), matches=3)
    names = [run.name for agent in result.agents for run in agent.runs]
    assert [row["agent"] for row in csv.DictReader(io.StringIO(to_csv(result)))] == [
        "a",
        "b",
        *names,
    ]
    assert all(name in to_html(result) for name in names)
    wins = [np.mean([run.win_rate.value for run in agent.runs]) for agent in result.agents]
    assert result.lead.value == pytest.approx(wins[0] - wins[1])


@pytest.mark.parametrize("sides", [("one", "one"), ("a", "one"), ("a", "b/seed-3")], ids=str)
def test_one_seed_cannot_compare_algorithms(sides):
    result = to_json(compare(*sides, "duck", deals=5))
    assert (result["difference_ci95"], result["significant"]) == ([None, None], False)
    assert result["verdict"].startswith("One seed cannot tell an algorithm from its luck")


def test_two_runs_are_compared_as_runs_and_a_fixed_agent_as_it_is(kafa):
    assert "one seed a side" in kafa("compare", "a/seed-0", "b/seed-3", "--deals", 5)[1]
    result = compare("heuristic", "a", "duck", deals=100)
    assert to_json(result)["verdict"].startswith("heuristic is better than a by")


def test_the_default_rules_are_those_of_the_seeds():
    assert compare("spot", "spot", "duck", deals=2).setup.rules.name == "spot"


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        ("spot", {}, "a/seed-0 was trained under maca-kizi rules and spot/seed-6 under spot"),
        ("b", {"until_decided": True}, "Leave out --until-decided"),
        ("unfinished", {}, "unfinished/seed-0"),
    ],
)
def test_seeds_that_cannot_be_compared_say_why(b, options, message):
    Path("unfinished/seed-0").mkdir(parents=True, exist_ok=True)
    with pytest.raises(BadInput, match=message):
        compare("a", b, **options)


def test_with_no_luck_in_the_deals_the_interval_is_welchs():
    a, b = np.array([1.0, 1.4, 0.7, 1.1]), np.array([0.2, 1.0, 0.1, 0.9])
    exact = Estimate(*[a.mean() - b.mean()] * 3)
    found = SeedsAndDeals(exact, 1000, [(4, a.var(ddof=1)), (4, b.var(ddof=1))], 0).estimate()
    assert (found.low, found.high) == pytest.approx(
        ttest_ind(a, b, equal_var=False).confidence_interval()
    )


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_holds_the_truth(seeds):
    missed = [share_missed((seeds, seeds), skill, 100, 200) for skill in ("0.1", "0.5")]
    assert np.mean(missed) <= 0.06


def test_the_seeds_that_would_settle_it_do_so_about_four_times_in_five():
    measured = SeedsAndDeals(Estimate(0.7, 0.5, 0.9), 300, [(3, 0.25), (3, 0.25)], 0.004)
    seeds, deals = measured.size_to_settle()
    random = np.random.default_rng(0)
    trials = [simulate(random, (seeds, seeds), "0.5", deals, 0.7) for _ in range(100)]
    assert 0.7 <= np.mean([each.is_significant for each in trials]) <= 0.95
    assert measured._replace(over_deals=Estimate(0, -0.2, 0.2)).size_to_settle() is None
    assert measured._replace(seeds=[(1, math.inf)]).size_to_settle() is None
