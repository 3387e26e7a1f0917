"""Measures the learner on validation deals, which are neither trained on nor benchmarked on."""

import math

from kafa.envs.engine.rng import Stream, derive
from kafa.envs.protocols import Agent
from kafa.eval.arena import Duel, Format, measure_margin, player_of
from kafa.eval.duplicate_deals import SIDE_A, SIDE_B
from kafa.eval.statistics import Estimate
from kafa.eval.tally import WINS, WINS_PLAYED_FOR, ratio_of
from kafa.train.distributed import ProcessGroup
from kafa.train.learner import Learner
from kafa.train.rollout import agent_of

_GAUGE_DEALS = 400
_HANDS_PER_MATCH = 10


def gauge(learner: Learner, yardstick: Agent, team: ProcessGroup) -> Estimate:
    """A quick margin over the yardstick, for the progress bar and the learning curve."""
    deals = min(_GAUGE_DEALS, learner.recipe.validation_deals)
    return _margin(learner, yardstick, "1v3", deals, team)


def rate(learner: Learner, yardstick: Agent, team: ProcessGroup) -> dict[str, Estimate]:
    """Rate the newest weights, add them to the pool, and keep them if they are the best.

    Longer training is usually better, and a noisy rating must not throw it away. So the
    newest weights take over unless they are significantly worse than the best so far.
    """
    recipe, best_margin = learner.recipe, learner.counts.best_margin
    deals = recipe.validation_deals
    ratings = {"yardstick": _margin(learner, yardstick, "1v3", deals, team)}
    if learner.best is None or best_margin is None:
        is_worse = False
    elif recipe.self_play_share == 0:
        # A policy that is trained only to beat others is judged only by that.
        is_worse = ratings["yardstick"].high < best_margin
    else:
        first, best = agent_of(learner.snapshots[0], recipe), agent_of(learner.best.actor, recipe)
        ratings["first_snapshot"] = _margin(learner, first, "2v2", deals, team)
        if recipe.episode != "hand" and recipe.reward == "win":
            ratings["best_in_wins"] = verdict = _lead_in_wins(learner, best, team)
        else:
            ratings["best"] = verdict = _margin(learner, best, "2v2", deals, team)
        is_worse = verdict.high < 0
    learner.take_snapshot()
    if not is_worse:
        learner.keep_as_best(ratings["yardstick"].value)
    return ratings


def _margin(
    learner: Learner, rival: Agent, seating: str, deals: int, team: ProcessGroup
) -> Estimate:
    estimate = measure_margin(
        agent_of(learner.average.actor, learner.recipe),
        rival,
        learner.recipe.rules,
        deals=max(2, team.share_of(deals)),
        seed=derive(learner.recipe.seed, team.rank),
        seating=seating,
        stream=Stream.VALIDATION,
    )
    return _pooled(estimate, team)


def _lead_in_wins(learner: Learner, rival: Agent, team: ProcessGroup) -> Estimate:
    recipe = learner.recipe
    format = Format(recipe.rules, derive(recipe.seed, team.rank), "2v2", True, Stream.VALIDATION)
    matches = range(max(2, team.share_of(recipe.validation_deals // _HANDS_PER_MATCH)))
    players = [player_of(agent_of(learner.average.actor, recipe)), player_of(rival)]
    ours, theirs = (ratio_of(side, WINS, WINS_PLAYED_FOR) for side in (SIDE_A, SIDE_B))
    moments = Duel(format, matches, players).play().tally().moments
    return _pooled(moments.difference(ours, theirs), team)


def _pooled(estimate: Estimate, team: ProcessGroup) -> Estimate:
    """The mean of the ranks' estimates, each made on its own deals."""
    total, squares = team.all_reduce_numbers(estimate.value, estimate.half_width**2)
    value, half_width = total / team.size, math.sqrt(squares) / team.size
    return Estimate(value, value - half_width, value + half_width)
