"""Measures how far the benchmark's intervals can be trusted, for docs/benchmark.md.

    python scripts/interval_study.py [coverage] [equals] [pairing]

Runs are drawn from one large population of played deals, whose own figures are then the truth.
tests/eval/test_coverage.py checks a small part of the same.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from kafa.agents import load_agent
from kafa.envs import Rules
from kafa.eval import compare, evaluate, to_json
from kafa.eval.comparison import ComparisonRun
from kafa.eval.evaluation import EvaluationRun
from kafa.eval.referee import Outcome, Referee
from kafa.eval.statistics import Moments
from kafa.eval.tally import Side, Tally
from kafa.eval.tournament import TournamentRun

RUNS = 1000


class Slips:
    """Plays as `usual`, but asks `other` for a `share` of its moves. Any `salt` is as strong."""

    def __init__(self, usual, other, share, rules="maca-kizi", salt=0):
        self.usual, self.other = load_agent(usual, rules), load_agent(other, rules)
        self.share, self.salt, self.name = share, salt, f"{usual} with {share:.1%} {other}"
        self.moves = self.changed = 0

    def __deepcopy__(self, memo):
        """It has no memory, so all its seats may share it, and its counts."""
        return self

    def act_batch(self, info_states, keys):
        cards = self.usual.act_batch(info_states, keys)
        slips = (keys >> 8 + 16 * self.salt) % 1000 < 1000 * self.share
        if slips.any():
            others = self.other.act_batch(info_states[slips], keys[slips])
            self.changed += np.count_nonzero(others != cards[slips])
            cards[slips] = others
        self.moves += len(cards)
        return cards


class Population:
    """The counts of each deal of a large run, from which short runs are drawn."""

    def __init__(self, run):
        self.job, self.kind = replace(run.job, batch=run.job.deals), type(run)
        self.random, referee = np.random.default_rng(0), Referee(self.job)
        referee.warm_up()
        (self.task,) = self.kind(self.job).tasks(referee)
        self.outcome = referee.play(self.task)
        whole = self.add_deals(self.kind(self.job), np.arange(self.job.deals))
        self.truth = {key: value for key, value, _ in intervals_in(to_json(whole.result()))}

    def add_deals(self, run, rows):
        counts = [each[rows] for each in self.outcome.counts]
        tallies = [
            Tally(Moments(each), [*map(Side, lineup)])
            for each, lineup in zip(counts, self.task.lineups, strict=True)
        ]
        run.add(self.task, Outcome(tallies, counts))
        return run

    def draw_rows(self, deals, first=0):
        """Deals drawn at random, whose pass directions cycle as in a run."""
        rounds = self.random.integers(self.job.deals // 4, size=deals)
        return 4 * rounds + np.arange(first, first + deals) % 4

    def draw(self, deals):
        return self.add_deals(self.kind(self.job), self.draw_rows(deals)).result()

    def coverage(self, deals, runs):
        """For each figure, the share of the intervals shown that hold the truth."""
        shown, held = Counter(), Counter()
        for _ in range(runs):
            for key, _, (low, high) in intervals_in(to_json(self.draw(deals))):
                if low is not None and key in self.truth:
                    shown[key] += 1
                    held[key] += low - 1e-9 <= self.truth[key] <= high + 1e-9
        return {key: held[key] / shown[key] for key in shown if shown[key] > runs / 2}

    def share_significant(self, deals, runs):
        return np.mean([self.draw(deals).lead.is_significant for _ in range(runs)])

    def share_decided(self, most, runs):
        """As `share_significant`, for comparisons that look often and find nothing negligible."""

        def is_ever_decided():
            run = self.add_deals(self.kind(replace(self.job, negligible=1e-9)), self.draw_rows(2))
            while (deals := run.deals_finished) < most and not run.is_decided:
                self.add_deals(run, self.draw_rows(max(deals // 8, 1), deals))
            return run.is_decided

        return np.mean([is_ever_decided() for _ in range(runs)])


def intervals_in(values, path=()):
    """Every (path, value, interval) in a result's JSON."""
    for key, value in values.items():
        if key.endswith("_ci95"):
            name = key.removesuffix("_ci95")
            yield (*path, name), values.get(name, values.get(f"{name}_per_hand")), value
        elif isinstance(value, dict) and key != "score_counts":
            yield from intervals_in(value, (*path, key))
        elif key in ("agents", "pairs"):
            for number, entry in enumerate(value):
                yield from intervals_in(entry, (*path, key, number))
        elif key == "ranking":  # Places change from run to run, and so does who is next.
            for entry, behind in zip(value, [*value[1:], {"name": ""}], strict=True):
                for place, *figures in intervals_in(entry, (key, entry["name"])):
                    yield (*place, behind["name"]) if "lead_over_next" in place else place, *figures


def evaluation(a, b, rules="maca-kizi", **options):
    return Population(EvaluationRun.plan([a, b], rules, **options))


def comparison(a, b, field, rules="maca-kizi", **options):
    return Population(ComparisonRun.plan([a, b, field], rules, positions=0, **options))


def equal_agents(share, rules="maca-kizi", **size):
    """A comparison of two agents that slip equally often, at different moves."""
    a, b = (Slips("heuristic", "random", share, rules, salt) for salt in (0, 1))
    population = comparison(a, b, "duck", rules, **size)
    # Either is as likely to be A, so that the population's own luck cancels.
    with_a, with_b = (counts[: population.job.deals // 2] for counts in population.outcome.counts)
    population.outcome.counts = [np.concatenate([with_a, with_b]), np.concatenate([with_b, with_a])]
    return population


def populations():
    for rules, size in product(("maca-kizi", "spot"), ({"deals": 4000}, {"matches": 400})):
        yield evaluation("heuristic", "duck", rules, **size)
        yield evaluation("heuristic", "heuristic", rules, **size)
        yield evaluation("pretrained-v1", "random", rules, **size)
        yield evaluation("shooter", "duck", rules, seating="2v2", **size)
        slips = Slips("heuristic", "random", 0.01, rules)
        yield comparison(slips, "heuristic", "duck", rules, **size)
    yield evaluation("duck", "random", Rules(match_points=30), matches=800)
    yield Population(TournamentRun.plan(["heuristic", "duck", "random"], "maca-kizi", deals=4000))


def coverage():
    found = defaultdict(list)
    for population in populations():
        job = population.job
        unit = "matches" if job.format.is_match else "deals"
        names = [job.format.rules.name, *(entrant.name for entrant in job.entrants)]
        for deals in (10, 30, 100):
            for key, share in population.coverage(deals, RUNS).items():
                found[unit, deals].append((share, f"{names} {key}"))
    for (unit, deals), figures in sorted(found.items()):
        median = np.median([share for share, _ in figures])
        print(f"{deals} {unit}: {len(figures)} figures, median {median:.1%}. The lowest:")
        for share, figure in sorted(figures)[:3]:
            print(f"  {share:.1%} {figure}")


def equals():
    for label, population in {
        "eval, deals": evaluation("random", "random", deals=20_000),
        "eval, matches": evaluation("random", "random", matches=4000),
        "compare, deals, 1% slips": equal_agents(0.01, deals=8000),
        "compare, deals, 50% slips": equal_agents(0.5, "spot", deals=4000),
        "compare, matches, 5% slips": equal_agents(0.05, matches=800),
    }.items():
        shares = [f"{n}: {population.share_significant(n, RUNS):.1%}" for n in (2, 10, 30, 100)]
        if population.kind is ComparisonRun:
            shares.append(
                f"until decided, up to 10,000: {population.share_decided(10_000, RUNS):.1%}"
            )
        print(f"Called different ({label}):", "; ".join(shares))


def pairing():
    for a, b, field in [
        (Slips("pretrained-v1", "pretrained-v1@1", 0.2), "pretrained-v1", "heuristic"),
        (Slips("duck", "heuristic", 0.155), "duck", "heuristic"),
        (Slips("duck", "random", 0.085), "duck", "heuristic"),
        (Slips("duck", "random", 0.017), "duck", "heuristic"),
    ]:
        paired = compare(a, b, field, deals=2000)
        changed, parted = a.changed / a.moves, paired.parted_hands / paired.shared_hands
        apart = [evaluate(each, field, deals=2000, seed=seed) for seed, each in enumerate((a, b))]
        gain = sum(each.margin.half_width**2 for each in apart) / paired.difference.half_width**2
        print(
            f"{a.name}, against {field}: differs in {changed:.1%} of moves and {parted:.0%} of "
            f"hands. Separate evaluations need {gain:.1f} times the deals."
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, equals, pairing)}
    for name in sys.argv[1:] or parts:
        parts[name]()
