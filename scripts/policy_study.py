"""Measures how a policy plays for the match, and how well `win_chances` is calibrated.

    python scripts/policy_study.py POLICY RULES [chances [SEED]]

Under rules with a J♦ bonus, it also counts the jacks that the policy lets go. With `chances`, it
measures only the calibration.
"""

import sys

import numpy as np

from kafa.agents import load_agent
from kafa.agents.base import BuiltInAgent
from kafa.agents.search.win_chances import chances_of
from kafa.envs import Rules
from kafa.envs.cards import JACK_OF_DIAMONDS
from kafa.envs.engine.bitboards import JACK, PENALTY_CARDS, QUEEN, above
from kafa.envs.engine.rng import Stream, root_key
from kafa.envs.engine.scoring import match_outcomes
from kafa.envs.rollout import (
    apply_cards,
    ask_agent,
    close_hands,
    finish_hands,
    play_out,
    start_next_hands,
)
from kafa.eval import compare
from kafa.eval.report.figures import percentage_points
from kafa.train import Recipe
from kafa.train.rollout import new_episodes

MATCHES = 4_000
HANDS = 20_000


class ShownZeros(BuiltInAgent):
    def __init__(self, agent):
        super().__init__()
        self.agent = agent

    def act_batch(self, info_states, keys):
        info_states = info_states.copy()
        info_states["totals"] = 0
        return self.agent.act_batch(info_states, keys)


def self_play(agent, rules, seed):
    """Every hand as it ended, the number of its match, and each match's shares of the win."""
    tables = new_episodes(
        Recipe(rules=rules, episode="match"), 2 * MATCHES, root_key(seed, Stream.EVALUATION)
    )
    playing, wins, hands, numbers = np.arange(len(tables)), np.zeros((len(tables), 4)), [], []
    while len(tables):
        finish_hands(tables, [agent] * 4, np.zeros_like(playing))
        hands.append(tables.copy())
        numbers.append(playing)
        is_over = close_hands(tables)
        wins[playing[is_over]] = chances_of(tables["totals"][is_over], rules)
        tables, playing = tables[~is_over], playing[~is_over]
        start_next_hands(tables)
    return np.concatenate(hands), np.concatenate(numbers), wins


def last_cards(agent, rules):
    """Each table of self-play at which the last seat of a trick had a choice, and its card."""
    tables = new_episodes(Recipe(rules=rules), HANDS, root_key(0, Stream.EVALUATION))
    seen, chosen = [], []
    for _, rows, _ in play_out(tables, np.zeros((HANDS, 4), np.int64), [0], skip_forced=True):
        cards = ask_agent(agent, tables, rows, np.zeros_like(rows))
        is_last = tables["num_played"][rows] % 4 == 3
        seen.append(tables[rows[is_last]])
        chosen.append(cards[is_last])
        apply_cards(tables, rows, cards)
    return np.concatenate(seen), np.concatenate(chosen)


def count_jacks(agent, rules):
    """Only in tricks without Q♠, where the jack outweighs whatever comes with it."""
    tables, cards = last_cards(agent, rules)
    winners = tables["legal"] & [above(int(card)) for card in tables["winning_card"]]
    winners[tables["trick"] & QUEEN != 0] = 0
    is_missed = winners >> cards & 1 == 0
    can_take, can_cash = (tables["trick"] & JACK != 0) & (winners != 0), winners & JACK != 0
    print(f"Last to play, it leaves J♦ {is_missed[can_take].sum():,} times in {can_take.sum():,},")
    kept = (cards[can_cash] != JACK_OF_DIAMONDS).sum()
    print(f"and keeps it back {kept:,} times in {can_cash.sum():,} when it would win the trick.")


def count_lost_moons(hands, matches, wins):
    is_last = match_outcomes(hands[0]["rules"], hands["totals"], hands["points"]).is_over
    rows, shooters = np.nonzero(
        (hands["taken"] & PENALTY_CARDS == PENALTY_CARDS) & is_last[:, None]
    )
    lost = (wins[matches[rows], shooters] == 0).sum()
    print(f"Of {len(wins):,} matches {len(rows):,} end on a moon, and its shooter loses {lost:,}.")


def log_loss(weights, won):
    return -(won * np.log(weights / weights.sum(1, keepdims=True) + 1e-4)).sum()


def main(name="pretrained", preset="maca-kizi", only=None, seed=0):
    rules = Rules.load(preset)
    agent = load_agent(name, rules)
    hands, matches, wins = self_play(agent, rules, int(seed))
    predicted, won = chances_of(hands["totals"], rules), wins[matches]
    tenths = np.minimum(10 * predicted, 9).astype(int)
    for tenth in np.unique(tenths):
        # The hands of one match share its result, so the match is the unit of the interval.
        misses = np.bincount(matches, ((won - predicted) * (tenths == tenth)).sum(1))
        size = (tenths == tenth).sum()
        miss, half_width = misses.sum() / size, 1.96 * misses.std() * len(misses) ** 0.5 / size
        print(f"Chances from {tenth / 10:.0%}: won minus predicted {miss:+.1%} ± {half_width:.1%}")

    factors = np.arange(0.7, 1.4, 0.01)
    best = min(factors, key=lambda factor: log_loss(predicted**factor, won))
    print(f"These matches are fitted best by {best:.2f} times the power in win_chances.py.")
    if only == "chances":
        return
    if rules.jack_points:
        count_jacks(agent, rules)
    if rules.moon != "none":
        count_lost_moons(hands, matches, wins)
    blind = compare(agent, ShownZeros(agent), "pretrained-v1", rules, matches=MATCHES, positions=0)
    print(f"Reading the totals is worth {percentage_points(blind.win_difference)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
