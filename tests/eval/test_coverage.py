"""Intervals hold the truth as often as they say. scripts/interval_study.py has the full study."""

import math

import pytest

from interval_study import Slips, comparison, equal_agents, evaluation
from kafa.envs import Rules
from kafa.eval import evaluate


@pytest.mark.parametrize(
    "make_pool",
    [
        lambda: evaluation("heuristic", "duck", deals=2000),
        lambda: evaluation("duck", "duck", deals=2000),
        lambda: evaluation("duck", "random", Rules(match_points=30), matches=800),
        lambda: comparison(Slips("duck", "random", 0.01), "duck", "random", deals=2000),
    ],
    ids=["hands", "self-play", "short matches", "comparison"],
)
def test_every_interval_covers_the_truth_or_is_unknown(make_pool):
    pool = make_pool()
    for deals in (12, 40):
        coverage = pool.coverage(deals, runs=400)
        assert len(coverage) >= 3
        assert {key: share for key, share in coverage.items() if share < 0.92} == {}


def test_looking_again_and_again_seldom_calls_equal_agents_different():
    assert equal_agents(0.3, deals=2000).share_decided(300, runs=150) <= 0.06


def test_a_direction_with_one_deal_has_no_interval():
    directions = evaluate("random", "duck", deals=6).agents[0].penalty_by_direction
    assert directions["across"].half_width == directions["hold"].half_width == math.inf
    assert 0 < directions["left"].half_width < math.inf


def test_moons_that_have_not_come_yet_may_still_come():
    moons = evaluate("heuristic", "duck", deals=100, seed=2).agents[0].penalty_by_source["moons"]
    assert moons.value == 0
    assert moons.high > 0.23


@pytest.mark.parametrize("unit", ["deals", "matches"])
def test_two_deals_that_happen_to_agree_decide_nothing(unit):
    results = [evaluate("random", "random", seed=seed, **{unit: 2}) for seed in range(110, 125)]
    assert not any(result.lead.is_significant for result in results)
    assert min(result.lead.half_width for result in results) > 0
