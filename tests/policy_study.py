"""Measures how a policy plays for the match, and the error of `win_chances` in docs/api.md.

python tests/policy_study.py [POLICY] [RULES]
"""

import sys

import numpy as np

from kafa.agents import load_agent
from kafa.agents.base import BuiltInAgent
from kafa.agents.search.win_chances import chances_of
from kafa.envs import Rules
from kafa.envs.engine.cardsets import PENALTY_CARDS
from kafa.envs.engine.randomness import Stream, root_key
from kafa.envs.running.finishing import finish_hands
from kafa.envs.running.play_out import close_hands, start_next_hands
from kafa.eval import compare
from kafa.eval.report.figures import percentage_points
from kafa.train import Recipe
from kafa.train.ppo.new_episodes import new_episodes

MATCHES = 4_000


class ShownZeros(BuiltInAgent):
    def __init__(self, agent):
        super().__init__()
        self.agent = agent

    def act_batch(self, sights, draws):
        sights = sights.copy()
        sights["totals"] = 0
        return self.agent.act_batch(sights, draws)


def self_play(agent, rules):
    """Every hand as it ended, the number of its match, and each match's shares of the win."""
    tables = new_episodes(
        Recipe(rules=rules, episode="match"), 2 * MATCHES, root_key(0, Stream.EVALUATION)
    )
    playing, wins, hands, numbers = np.arange(len(tables)), np.zeros((len(tables), 4)), [], []
    while len(tables):
        finish_hands(tables, [agent] * 4, np.zeros_like(playing), only_choices=True)
        hands.append(tables.copy())
        numbers.append(playing)
        is_over = close_hands(tables)
        wins[playing[is_over]] = chances_of(tables["totals"][is_over], rules)
        tables, playing = tables[~is_over], playing[~is_over]
        start_next_hands(tables)
    return np.concatenate(hands), np.concatenate(numbers), wins


def main(name="pretrained", preset="maca-kizi"):
    rules = Rules.load(preset)
    agent = load_agent(name, rules)
    hands, matches, wins = self_play(agent, rules)

    is_last = (hands["totals"] + hands["points"]).max(1) >= rules.match_points
    rows, shooters = np.nonzero(
        (hands["taken"] & PENALTY_CARDS == PENALTY_CARDS) & is_last[:, None]
    )
    lost = (wins[matches[rows], shooters] == 0).sum()
    print(f"Of {len(wins):,} matches {len(rows):,} end on a moon, and its shooter loses {lost:,}.")

    predicted, won = chances_of(hands["totals"], rules), wins[matches]
    tenths = np.minimum(10 * predicted, 9).astype(int)
    for tenth in np.unique(tenths):
        # The hands of one match share its result, so the match is the unit of the interval.
        misses = np.bincount(matches, ((won - predicted) * (tenths == tenth)).sum(1))
        size = (tenths == tenth).sum()
        miss, doubt = misses.sum() / size, 1.96 * misses.std() * len(misses) ** 0.5 / size
        print(f"Chances from {tenth / 10:.0%}: won minus predicted {miss:+.1%} ± {doubt:.1%}")

    blind = compare(agent, ShownZeros(agent), "pretrained-v1", rules, matches=MATCHES, positions=0)
    print(f"Reading the totals is worth {percentage_points(blind.win_difference)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
