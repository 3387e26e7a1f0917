"""Measures how far `kafa compare`'s interval over seeds can be trusted, for docs/benchmark.md.

    python scripts/seed_study.py [TRIALS]

A simulated run's margin in a deal is its algorithm's mean, plus its seed's own skill, plus the luck
of the deal: a part for all runs, a part for its algorithm's, and a part for it alone. The luck has
heavy tails, as a deal's has. tests/eval/test_seeds.py checks a small part of the same.
"""

import sys

import numpy as np

from kafa.envs import Rules
from kafa.eval.seeds import Group, over_seeds
from kafa.eval.statistics import Moments
from kafa.eval.tally import Standings, margin_swing

DEALS = 300
LUCK = (2.0, 1.0, 2.5)
"""The standard deviations of the three parts, in points."""
SKILLS = {
    "no spread": lambda random, side, size: np.zeros(size),
    "0.1": lambda random, side, size: random.normal(0, 0.1, size),
    "0.5": lambda random, side, size: random.normal(0, 0.5, size),
    "0.5 and 0.1": lambda random, side, size: random.normal(0, (0.5, 0.1)[side], size),
    "0.5, skewed": lambda random, side, size: 0.5 - random.exponential(0.5, size),
}
"""How a seed's skill is drawn, by its standard deviation."""


def simulate(random, seeds, skill, deals, difference=0.0):
    """The interval of one comparison, in which A is truly better by `difference`."""

    def luck(part, *shape):
        return LUCK[part] * random.laplace(0, 0.5**0.5, (deals, *shape))

    shared, margins = luck(0, 1), []
    for side, size in enumerate(seeds):
        mean = difference * (side == 0) + SKILLS[skill](random, side, size)
        margins.append(mean + shared + luck(1, 1) + luck(2, size))
    # As `side_by_side` lays them out: by run, side, and penalty, hands, wins and matches.
    counts = np.ones((deals, sum(seeds), 2, 4))
    counts[:, :, 1, 0] += np.hstack(margins)
    standings = Standings(Moments(counts), margin_swing(Rules()))
    groups = [Group(range(seeds[0]), 1.0), Group(range(seeds[0], sum(seeds)), -1.0)]
    return over_seeds(standings, groups, in_wins=False).estimate()


def share_missed(seeds, skill, deals, trials, difference=0.0):
    """How often the interval misses the truth. At a difference of 0, that is a false alarm."""
    random = np.random.default_rng([*seeds, deals, round(100 * difference)])
    found = (simulate(random, seeds, skill, deals, difference) for _ in range(trials))
    return np.mean([not each.low <= difference <= each.high for each in found])


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1500
    print("Equals called different / intervals that hold a true difference of 0.3")
    for seeds in [(3, 3), (5, 5), (10, 10), (3, 10)]:
        shares = [
            f"{skill}: {share_missed(seeds, skill, DEALS, trials):.1%} / "
            f"{1 - share_missed(seeds, skill, DEALS, trials, 0.3):.1%}"
            for skill in SKILLS
        ]
        print(f"{seeds[0]} and {seeds[1]} seeds, {DEALS} deals.", "; ".join(shares), flush=True)
