"""How often each printed interval holds the truth, by drawing runs from one large pool of deals.

`python tests/eval/test_coverage.py [RUNS]` makes the full study that docs/benchmark.md quotes.
"""

import math
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.envs import Rules
from kafa.eval import evaluate, to_json
from kafa.eval.api import plan_comparison, plan_evaluation, plan_tournament
from kafa.eval.comparison.results import is_decided
from kafa.eval.run.failures import MoveNote
from kafa.eval.run.host import Host
from kafa.eval.run.jobs import Share
from kafa.eval.statistics import Moments


class Slips:
    """Plays as `usual`, but asks `other` for a `share` of its moves. Any `salt` is as strong."""

    def __init__(self, usual, other, share, salt=0, rules="maca-kizi"):
        self.usual, self.other = load_agent(usual, rules), load_agent(other, rules)
        self.share, self.salt, self.name = share, salt, f"{usual}+{share:.0%} {other}"
        self.act = self.usual.act
        self.act_batch = self._act_batch

    def _act_batch(self, sights, draws):
        slips = (draws >> 8 + 16 * self.salt) % 1000 < 1000 * self.share
        return np.where(
            slips, *(each.act_batch(sights, draws) for each in (self.other, self.usual))
        )


class Pool:
    """The counts of each deal of a large run, whose own figures stand for the truth."""

    def __init__(self, run):
        def keep_rows(moments, rows, begin=Moments.__init__):
            begin(moments, rows)
            moments.rows = rows

        self.run, self.random = run, np.random.default_rng(0)
        job = replace(run.job, batch=run.job.deals)
        with mock.patch.object(Moments, "__init__", keep_rows):
            (self.sums,) = Host(job, MoveNote(job), batched_agents=run.loaded).play(Share())
        self.truth = {key: value for key, value, _ in self.intervals(self.sums)}

    def draw(self, deals, first=0):
        """The sums of so many deals, whose pass directions cycle as in a run."""
        rounds = self.random.integers(self.run.job.deals // 4, size=deals)
        rows, sums = 4 * rounds + np.arange(first, first + deals) % 4, self.sums
        pairs, entrants = (
            [replace(each, moments=Moments(each.moments.rows[rows])) for each in tallies]
            for tallies in (sums.pairs, sums.entrants)
        )
        standings = sums.standings and Moments(sums.standings.rows[rows])
        return replace(sums, pairs=pairs, entrants=entrants, standings=standings)

    def intervals(self, sums):
        return list(intervals_in(to_json(self.run.summarise(self.run.job, sums, None))))

    def coverage(self, deals, runs):
        """For each figure, the share of the intervals shown that hold the truth."""
        shown, held = Counter(), Counter()
        for _ in range(runs):
            for key, _, (low, high) in self.intervals(self.draw(deals)):
                if low is not None and key in self.truth:
                    shown[key] += 1
                    held[key] += low - 1e-9 <= self.truth[key] <= high + 1e-9
        return {key: held[key] / shown[key] for key in shown if shown[key] > runs / 2}

    def until_decided(self, most):
        """The comparison where it stops, with looks as frequent as an outside agent's batches."""
        job, sums = self.run.job, self.draw(2)
        while sums.deals < most and not is_decided(job, sums):
            more = self.draw(min(max(sums.deals // 8, 2), 256), sums.deals)
            sums.standings.add(more.standings)
            for tally, added in zip(sums.pairs, more.pairs, strict=True):
                tally.moments.add(added.moments)
        return self.run.summarise(job, sums, None)


def intervals_in(values, path=()):
    """Every (path, value, interval) in a result's JSON."""
    for key, value in values.items():
        if key == "ranking":  # Places change from run to run, and so does who is next.
            for entry, behind in zip(value, [*value[1:], {"name": ""}], strict=True):
                for place, *figures in intervals_in(entry, (key, entry["name"])):
                    yield (*place[:2], behind["name"] * ("lead" in place[2]), *place[2:]), *figures
        elif key in ("agents", "pairs"):
            for number, entry in enumerate(value):
                yield from intervals_in(entry, (*path, key, number))
        elif isinstance(value, dict):
            yield from intervals_in(value, (*path, key))
        elif key.endswith("_ci95"):
            name = key.removesuffix("_ci95")
            yield (*path, name), values.get(name, values.get(f"{name}_per_hand")), value


def evaluation(a, b, rules="maca-kizi", **options):
    return Pool(plan_evaluation([a, b], rules, None, **options))


def comparison(a, b, field, rules="maca-kizi", until_decided=False, **options):
    return Pool(plan_comparison([a, b, field], rules, until_decided, None, 0, **options))


def equals(rules="maca-kizi", share=0.05):
    return [Slips("heuristic", "random", share, salt, rules) for salt in (0, 1)]


@pytest.mark.parametrize(
    "make_pool",
    [
        lambda: evaluation("heuristic", "duck", deals=4000),
        lambda: evaluation("duck", "duck", deals=4000),
        lambda: evaluation("duck", "random", Rules.load("spot", match_points=100), matches=800),
        lambda: comparison(Slips("duck", "random", 0.01), "duck", "random", deals=4000),
    ],
    ids=["hands", "self-play", "matches", "comparison"],
)
def test_every_interval_covers_the_truth_or_is_unknown(make_pool):
    pool = make_pool()
    for deals in (12, 40):
        coverage = pool.coverage(deals, runs=200)
        assert len(coverage) >= 3
        assert {key: share for key, share in coverage.items() if share < 0.92} == {}


def test_looking_again_and_again_seldom_calls_equal_agents_different():
    pool = comparison(*equals(share=0.3), "duck", until_decided=True, deals=8000)
    assert sum(pool.until_decided(300).lead.is_significant for _ in range(100)) <= 6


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
    results = [evaluate("random", "random", seed=seed, **{unit: 2}) for seed in range(100, 130)]
    assert not any(result.lead.is_significant for result in results)
    assert min(result.lead.half_width for result in results) > 0


def study(runs):
    pairs = [
        ("heuristic", "duck", "1v3"),
        ("heuristic", "heuristic", "1v3"),
        ("random", "random", "1v3"),
        ("pretrained", "random", "1v3"),
        ("pretrained", "heuristic", "2v2"),
        ("shooter", "duck", "all"),
    ]
    lowest = defaultdict(list)
    for rules in ("maca-kizi", "spot"):
        for size in ({"deals": 8000}, {"matches": 800}):
            slips = [Slips("heuristic", "random", share, rules=rules) for share in (0.005, 0.05)]
            pools = [evaluation(a, b, rules, seating=seats, **size) for a, b, seats in pairs]
            pools += [comparison(a, "heuristic", "duck", rules, **size) for a in slips]
            pools.append(Pool(plan_tournament(["heuristic", "duck", "random"], rules, **size)))
            for pool in pools:
                names = [entrant.name for entrant in pool.run.job.entrants]
                for deals in (10, 12, 30, 100):
                    for key, share in pool.coverage(deals, runs).items():
                        lowest[*size, deals].append((round(share, 3), rules, names, str(key)))
    for (unit, deals), found in lowest.items():
        middle = np.median([each[0] for each in found])
        print(
            f"{deals} {unit}: {len(found)} figures, median {middle}", *sorted(found)[:3], sep="\n  "
        )


def study_equals(runs):
    for rules in ("maca-kizi", "spot"):
        for size in ({"deals": 20_000}, {"matches": 2000}):
            for share in (0.02, 0.5):
                pool = comparison(*equals(rules, share), "heuristic", rules, **size)
                # Either of the two is as likely to be A, so that the pool's own luck cancels.
                rows = pool.sums.standings.rows
                pool.sums.standings.rows = np.concatenate([rows[::2], rows[::2, ::-1]])
                job, summarise = pool.run.job, pool.run.summarise
                fixed = {
                    deals: np.mean(
                        [
                            summarise(job, pool.draw(deals), None).lead.is_significant
                            for _ in range(runs)
                        ]
                    ).item()
                    for deals in (2, 10, 30, 100, 300)
                }
                pool.run.job = replace(job, negligible=1e-9)
                stopped = np.mean(
                    [pool.until_decided(2000).lead.is_significant for _ in range(runs)]
                )
                print(rules, *size, share, "called different:", fixed, "until decided:", stopped)


if __name__ == "__main__":
    for part in (study_equals, study):
        part(int(sys.argv[1]) if sys.argv[1:] else 1000)
