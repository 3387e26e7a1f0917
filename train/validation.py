"""Evaluates the learner on validation deals, which are neither trained on nor benchmarked on.

A quick evaluation gives a point of the learning curve. A full one comes with each snapshot, and
decides which weights the run keeps as its best.
"""

import math

from kafa.envs.engine.rng import Stream, derive
from kafa.envs.protocols import Agent
from kafa.eval.arena import measure_margin, measure_win_margin
from kafa.eval.statistics import Estimate
from kafa.train.distributed import ProcessGroup
from kafa.train.learner import Learner
from kafa.train.rollout import agent_of

_QUICK_DEALS = 400
_QUICK_EVERY_SECONDS = 15.0
_QUICK_POINTS = 20  # In a run that is set in updates, as far as these bounds allow:
_LEAST_EPISODES_BETWEEN, _MOST_EPISODES_BETWEEN = 2_000, 25_000
_HANDS_PER_MATCH = 10

Margins = dict[str, Estimate]
"""The averaged policy's margins, by whom they are over."""


def evaluate_if_due(
    learner: Learner, yardstick: Agent, group: ProcessGroup, seconds_before: float
) -> Margins:
    """After an update that began at `seconds_before`. Every worker comes to the same decision."""
    counts, due = learner.counts, int(learner.progress * learner.recipe.snapshots)
    is_snapshot_due = due > counts.milestones or learner.progress == 1
    counts.milestones = due
    if is_snapshot_due:
        return evaluate_snapshot(learner, yardstick, group)
    if _is_quick_evaluation_due(learner, seconds_before):
        return evaluate_quickly(learner, yardstick, group)
    return {}


def _is_quick_evaluation_due(learner: Learner, seconds_before: float) -> bool:
    recipe, counts = learner.recipe, learner.counts
    if counts.updates == 1:
        return True
    if recipe.updates is None:
        return counts.seconds // _QUICK_EVERY_SECONDS > seconds_before // _QUICK_EVERY_SECONDS
    # No clock has a say, so the curves of all seeds and machines have their points in common.
    episodes = recipe.updates * recipe.tables / _QUICK_POINTS
    episodes = min(max(episodes, _LEAST_EPISODES_BETWEEN), _MOST_EPISODES_BETWEEN)
    return counts.updates % math.ceil(episodes / recipe.tables) == 0


def evaluate_quickly(learner: Learner, yardstick: Agent, group: ProcessGroup) -> Margins:
    deals = min(_QUICK_DEALS, learner.recipe.validation_deals)
    return {"yardstick": _margin(learner, yardstick, "1v3", deals, group)}


def evaluate_start(learner: Learner, yardstick: Agent, group: ProcessGroup) -> None:
    """The trained policy that a run starts from is its first best."""
    margin = _margin(learner, yardstick, "1v3", learner.recipe.validation_deals, group).value
    learner.keep_as_best(margin)
    learner.counts.start_margin = margin


def evaluate_snapshot(learner: Learner, yardstick: Agent, group: ProcessGroup) -> Margins:
    """Evaluate the averaged weights, add them to the pool, and keep them if they are the best.

    Longer training is usually better, and a noisy result must not throw it away. So the newest
    weights take over unless they are significantly worse than the best so far. A trained policy
    that the run started from gets the benefit of the doubt instead: they must not trail it at all.
    """
    recipe, deals = learner.recipe, learner.recipe.validation_deals
    best_margin, start_margin = learner.counts.best_margin, learner.counts.start_margin
    margins = {"yardstick": (over_yardstick := _margin(learner, yardstick, "1v3", deals, group))}
    if learner.best is None or best_margin is None:
        is_worse = False
    elif recipe.self_play_share == 0:
        # A policy that is trained only to beat others is judged only by that.
        trails_start = start_margin is not None and over_yardstick.value < start_margin
        is_worse = over_yardstick.high < best_margin or trails_start
    else:
        first, best = agent_of(learner.snapshots[0], recipe), agent_of(learner.best.actor, recipe)
        margins["first_snapshot"] = over_first = _margin(learner, first, "2v2", deals, group)
        if recipe.episode != "hand" and recipe.reward == "win":
            margins["best_in_wins"] = over_best = _lead_in_wins(learner, best, group)
            trails_start = over_first.high < 0  # Points are not what it plays for.
        else:
            margins["best"] = over_best = _margin(learner, best, "2v2", deals, group)
            trails_start = over_first.value < 0
        is_worse = over_best.high < 0 or (start_margin is not None and trails_start)
    learner.take_snapshot()
    if not is_worse:
        learner.keep_as_best(over_yardstick.value)
    return margins


def _margin(
    learner: Learner, rival: Agent, seating: str, deals: int, group: ProcessGroup
) -> Estimate:
    estimate = measure_margin(
        agent_of(learner.average.actor, learner.recipe),
        rival,
        learner.recipe.rules,
        deals=max(2, group.share_of(deals)),
        seed=derive(learner.recipe.seed, group.rank),
        seating=seating,
        stream=Stream.VALIDATION,
    )
    return _pooled(estimate, group)


def _lead_in_wins(learner: Learner, rival: Agent, group: ProcessGroup) -> Estimate:
    recipe = learner.recipe
    estimate = measure_win_margin(
        agent_of(learner.average.actor, recipe),
        rival,
        recipe.rules,
        matches=max(2, group.share_of(recipe.validation_deals // _HANDS_PER_MATCH)),
        seed=derive(recipe.seed, group.rank),
        stream=Stream.VALIDATION,
    )
    return _pooled(estimate, group)


def _pooled(estimate: Estimate, group: ProcessGroup) -> Estimate:
    """The mean of the workers' estimates, each made on its own deals."""
    total, squares = group.sum_of(estimate.value, estimate.half_width**2)
    value, half_width = total / group.size, math.sqrt(squares) / group.size
    return Estimate(value, value - half_width, value + half_width)
