"""The policies that ship with kafa."""

import logging
from pathlib import Path

from kafa.configs.files import user_path
from kafa.envs.rules import HOUSE_RULES, Rules, RulesLike

_WEIGHTS = Path(__file__).parent / "weights"
FOLDERS = {"pretrained": _WEIGHTS, "pretrained-v1": _WEIGHTS / "v1"}
"""`pretrained` is the best that we have. `pretrained-v1` is a yardstick, and never changes."""
SHIPPED = ("maca-kizi", "spot")
OTHER_RULES = {"pretrained": ("omnibus", "classic"), "pretrained-v1": ()}
"""The presets that an edition's Maça Kızı policy has also learnt."""

# What the cards cost shapes play far more than any other option does.
_WEIGHT_OF_FIELD = {"heart_points": 10, "moon": 3}


def observed_differences(trained_for: Rules, rules: Rules) -> list[str]:
    """The fields that differ, but for those that no observation shows and no policy can heed."""
    return [field for field in trained_for.differences(rules) if field not in HOUSE_RULES]


def pretrained_path(
    rules: RulesLike, edition: str = "pretrained", *, is_quiet: bool = False
) -> Path:
    """The shipped policy for these rules, or else the nearest one, with a notice."""
    wanted = Rules.load(rules)
    differences = {name: observed_differences(Rules.load(name), wanted) for name in SHIPPED}
    nearest = min(
        SHIPPED, key=lambda name: sum(_WEIGHT_OF_FIELD.get(field, 1) for field in differences[name])
    )
    is_learnt = any(
        not observed_differences(Rules.load(name), wanted) for name in OTHER_RULES[edition]
    )
    if differences[nearest] and not (is_learnt or is_quiet):
        logging.getLogger("kafa").warning(
            f"No shipped policy was trained under these rules. Using the nearest, {nearest}, "
            f"whose rules differ in {', '.join(differences[nearest])}."
        )
    return FOLDERS[edition] / f"{nearest}.safetensors"


def rollout_policy_path(rules: RulesLike) -> Path:
    """`pretrained`, distilled into a network that is several times quicker."""
    return _WEIGHTS / "rollout" / pretrained_path(rules, is_quiet=True).name


def opponent_model_path(rules: RulesLike) -> Path:
    """The average of many weaker players, which a search takes an unknown rival to be."""
    return _WEIGHTS / "opponent" / pretrained_path(rules, is_quiet=True).name


def find_policy(name: str | Path, rules: RulesLike) -> Path:
    """The file or run folder that a policy's name stands for, `pretrained` included."""
    word = name.strip().lower() if isinstance(name, str) else ""
    return pretrained_path(rules, word) if word in FOLDERS else user_path(name)
