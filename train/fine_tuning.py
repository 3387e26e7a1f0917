"""The defaults of a run that starts from a trained policy.

The learning rate and the entropy bonus that teach a new network fastest wreck a strong one, and
those that keep a strong one teach a weak one slowly. So they follow from how well the start plays,
which is measured: a policy file need not say how it was trained.
"""

from typing import Any

from kafa.agents.nets.policy_file import Policy
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import pretrained_path
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.rng import Stream
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import new_tables
from kafa.eval.arena import measure_margin
from kafa.train.critic import seeded_torch
from kafa.train.learner import Learner
from kafa.train.recipe import Recipe
from kafa.train.rollout import agent_of

# For a policy that is as strong as `pretrained-v1`.
_GENTLE = {
    "learning_rate": 2e-4,
    "final_learning_rate": 1e-5,
    "entropy": 0.006,
    "final_entropy": 0.003,
    "gae_lambda": 0.7,  # A lower one would teach it the critic's errors.
}
FINE_TUNING_KEYS = (*_GENTLE, "critic_learning_rate", "critic_head_start")

_WEAK = 0.1  # A start that trails by this share of a hand's points gets a new network's defaults.
_DEALS = (24, 320)  # The first few are enough to tell an untrained network.
_WARM_UP_UPDATES = 10


def weakness_of(learner: Learner) -> float:
    """From 0, as strong as `pretrained-v1`, to 1. The deals are the same whatever the seed."""
    rules = learner.recipe.rules
    ruler = PolicyAgent.load(pretrained_path(rules, "pretrained-v1", is_quiet=True))
    start = agent_of(learner.average.actor, learner.recipe)
    weak = _WEAK * points_in(new_tables(rules)[0]["rules"], PENALTY_CARDS)
    with seeded_torch(0, learner.model.device):
        for deals in _DEALS:
            gap = measure_margin(
                ruler, start, rules, deals=deals, seed=0, seating="2v2", stream=Stream.VALIDATION
            )
            if gap.low > weak:
                break
    return min(max(gap.value / weak, 0.0), 1.0)


def fine_tuning_recipe(learner: Learner, start: Policy | None, weakness: float) -> Recipe:
    """The learner's recipe, with a value for each of `FINE_TUNING_KEYS` that it does not set."""
    recipe, usual = learner.recipe, Recipe()
    defaults: dict[str, Any] = {
        key: float(f"{gentle * (getattr(usual, key) / gentle) ** weakness:.2g}")
        for key, gentle in _GENTLE.items()
    }
    if learner.model.has_critic:
        if "learning_rate" not in recipe.model_fields_set:
            defaults["critic_learning_rate"] = usual.learning_rate
        if not (start and _critic_fits(start, recipe)):
            longest = _WARM_UP_UPDATES if recipe.updates is None else recipe.updates // 4
            defaults["critic_head_start"] = min(_WARM_UP_UPDATES, longest)
    return recipe.model_copy(
        update={key: x for key, x in defaults.items() if key not in recipe.model_fields_set}
    )


def _critic_fits(start: Policy, recipe: Recipe) -> bool:
    """Whether the policy has a critic that learnt to predict this run's rewards."""
    before = start.training.get("recipe")
    return (
        bool(start.critic)
        and not start.rules.differences(recipe.rules)
        and isinstance(before, dict)
        and all(before.get(key) == getattr(recipe, key) for key in ("episode", "reward"))
    )
