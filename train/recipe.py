"""A recipe: everything that decides what a training run does."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from kafa.agents.nets.config import NetworkConfig
from kafa.agents.registry import parse_agent
from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.settings import (
    FORMAT_VERSION,
    RECIPES,
    RULE_PRESETS,
    find_settings,
    lower_keys,
    preset_names,
    read_settings,
    validate,
)
from kafa.envs.engine.rng import MAX_SEED
from kafa.envs.rules import DEFAULT_RULES, Rules

DEFAULT_RECIPE = "quick"
PAST = "past"
"""As an opponent's name: the run's own earlier snapshots."""

_REMOVED_KEYS = ("tables_on_device",)  # Stored runs name them. They never changed what is learnt.

_Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
_Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _is_our_network(fields: dict[str, Any]) -> bool:
    """A user's module may need float32, or hold weights that must not shrink."""
    return "network" in fields and not fields["network"].is_module


class Recipe(BaseModel):
    """The trainer's settings. The defaults are the `quick` recipe's.

    A field added here is at once a TOML key, a `--set` key and a keyword of `train`. Give it a
    default under which stored runs go on as they began, and a row in docs/training.md.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    # What to learn
    rules: Rules = Rules()
    """A preset, a TOML file or a table of options."""
    other_rules: dict[str, _Share] = {}
    """Each further preset's share of the tables."""
    episode: Literal["hand", "match", "match-hand"] = "hand"
    """`match-hand` is one hand, from totals that a match could have reached."""
    reward: Literal["margin", "penalty", "win"] = "margin"
    """What a finished hand pays: see rewards.py."""
    opponents: dict[str, _Share] = {}
    """Each agent's share of the tables. The rest are self-play."""
    opponent_seats: Annotated[list[Annotated[int, Field(ge=1, le=3)]], Field(min_length=1)] = [3]
    """How many seats an opponent takes, drawn from this list for each table."""
    network: NetworkConfig = NetworkConfig()
    """An architecture, its sizes, or the user's own module."""
    init: str | None = None
    """A policy to fine-tune."""
    grow: bool = False
    """Whether `network` may be larger than that of `init`."""
    seed: Annotated[int, Field(strict=True, ge=0, le=MAX_SEED)] = 0

    # For how long
    minutes: _Positive = 3.0
    """Spent in updates. Start-up, evaluation and saving do not count."""
    updates: Annotated[int, Field(ge=1)] | None = None
    """Takes the place of `minutes`, and makes the run repeatable."""

    # PPO. A value that has a `final_` twin moves linearly to it over the run.
    tables: Annotated[int, Field(ge=1, le=65_536)] = 512
    """Episodes an update, over all workers."""
    gae_lambda: _Share = 0.4
    focus: Annotated[float, Field(ge=0.05, le=1)] = 0.5
    """The share of the decisions that importance sampling keeps."""
    minibatch: Annotated[int, Field(ge=16)] = 2_048
    """Kept decisions a gradient step, over all workers."""
    epochs: Annotated[int, Field(ge=1, le=100)] = 1
    clip: _Positive = 0.2
    """How far the probability ratio may move from 1 and still gain."""
    value_weight: _Positive = 4.0
    entropy: _Share = 0.18
    """The weight of the entropy bonus."""
    final_entropy: _Share = 0.02

    # The optimiser
    optimizer: Literal["soap", "adam"] = "soap"
    learning_rate: _Positive = 8e-3
    final_learning_rate: _Share = 1e-4
    critic_learning_rate: _Positive | None = None
    """At the start, for the critic's own layers. It falls in step with `learning_rate`."""
    weight_decay: _Share = Field(default_factory=lambda fields: 0.05 * _is_our_network(fields))
    mixed_precision: bool = Field(default_factory=_is_our_network)
    """Compute in bfloat16, where the hardware has it."""
    critic_head_start: Annotated[int, Field(ge=0)] = 0
    """Critic warm-up: updates in which the actor does not learn."""
    revive_for: _Share = 0.0
    """The share of the run in which dead ReLU units are re-initialised."""
    average_over: _Share = 0.02
    """The horizon of the weights' moving average, as a share of the updates so far."""

    # Validation
    yardstick: str | None = None
    """The agent that progress is measured against: see `yardstick_name`."""
    snapshots: Annotated[int, Field(ge=1, le=100)] = 4
    """How many times the policy is evaluated in full, and kept."""
    validation_deals: Annotated[int, Field(ge=2, le=1_000_000)] = 500

    @property
    def self_play_share(self) -> float:
        return round(1 - sum(self.opponents.values()), 9)

    @property
    def yardstick_name(self) -> str:
        """By default `heuristic`; without self-play, the first named opponent."""
        targets = [name for name in self.opponents if name != PAST and self.self_play_share == 0]
        return self.yardstick or next(iter(targets), "heuristic")

    @property
    def length(self) -> str:
        return f"{self.minutes:g} minutes" if self.updates is None else f"{self.updates:,} updates"

    @classmethod
    def load(cls, source: "RecipeLike" = DEFAULT_RECIPE, **overrides: Any) -> "Recipe":
        """A recipe from a built-in name, a TOML path or a `Recipe`, with any fields overridden."""
        values, where = (
            ({name: getattr(source, name) for name in source.model_fields_set}, "Recipe")
            if isinstance(source, Recipe)
            else _read_recipe(source)
        )
        recipe = validate(cls, values, where)
        if "minutes" in overrides:
            values.pop("updates", None)
        if isinstance(fields := overrides.get("rules"), Mapping):
            overrides["rules"] = recipe.rules.model_dump() | dict(fields)
        if isinstance(fields := overrides.get("network"), Mapping):
            # Another architecture has other fields, and starts from its own defaults.
            architecture = recipe.network.architecture
            if fields.get("architecture", architecture) == architecture:
                given = recipe.network.model_fields_set  # The rest may yet come from `init`.
                sizes = {name: size for name, size in recipe.network if name in given}
                overrides["network"] = sizes | dict(fields)
        return validate(cls, values | overrides, "Recipe") if overrides else recipe

    @classmethod
    def from_stored(cls, values: Mapping[str, Any], where: str) -> "Recipe":
        """The recipe in a run's config or checkpoint, whichever release wrote it."""
        # A run from before `focus` learnt from every decision.
        return validate(cls, {"focus": 1.0} | _without_removed_keys(values), where)

    def to_toml(self) -> str:
        fields = self.model_dump(mode="json", exclude_none=True)
        return tomli_w.dumps({"format_version": FORMAT_VERSION} | fields)

    def differences(self, other: "Recipe", ignoring: Collection[str] = ()) -> list[str]:
        """Each setting that differs, as `name (ours, not theirs)`."""
        ours, theirs = self._flattened(), other._flattened()
        return [
            f"{name} ({quote(ours.get(name))}, not {quote(theirs.get(name))})"
            for name in ours | theirs
            if ours.get(name) != theirs.get(name) and name not in ignoring
        ]

    def _flattened(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, BaseModel):
                # A network's file may move, or its class be renamed, and it is still the same.
                fields = value.model_dump(exclude={"factory", "name"})
                values |= {f"{name}.{field}": inner for field, inner in fields.items()}
            else:
                values[name] = value
        return values

    # Reading the fields as people write them

    @field_validator("episode", "reward", "optimizer", mode="before")
    @classmethod
    def _read_word(cls, word: object, info: ValidationInfo) -> str:
        field = str(info.field_name)
        return choose(field, word, get_args(cls.model_fields[field].annotation))

    @field_validator("rules", mode="before")
    @classmethod
    def _read_rules(cls, rules: Any) -> Rules:
        if not isinstance(rules, Mapping):
            return Rules.load(rules)
        return validate(Rules, lower_keys(rules, "rules"), "rules")

    @field_validator("other_rules")
    @classmethod
    def _read_other_rules(cls, shares: dict[str, float]) -> dict[str, float]:
        """Presets only, so that a checkpoint needs no other file."""
        if (total := round(sum(shares.values()), 9)) > 1:
            raise ValueError(f"the other rules' shares add up to {total:g}, over 1.")
        presets = preset_names(RULE_PRESETS)
        return {choose("rules preset", name, presets): share for name, share in shares.items()}

    @field_validator("network", mode="before")
    @classmethod
    def _read_network(cls, network: Any) -> NetworkConfig:
        return NetworkConfig.of(network)

    @field_validator("opponents", mode="before")
    @classmethod
    def _read_opponents(cls, opponents: Any) -> Any:
        """Names without shares divide all the tables between them."""
        names = [opponents] if isinstance(opponents, str) else opponents
        if isinstance(names, list | tuple):
            if others := [name for name in names if not isinstance(name, str | Path)]:
                raise ValueError(f"give {quote(others[0])} to train itself, as opponents=.")
            return {str(name): names.count(name) / len(names) for name in names}
        return opponents

    @field_validator("init", "yardstick", mode="before")
    @classmethod
    def _read_agent(cls, name: Any, info: ValidationInfo) -> Any:
        if name == PAST:
            raise ValueError(f"{info.field_name} cannot be {PAST!r}, which is only an opponent.")
        return str(name) if isinstance(name, Path) else name

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        if self.self_play_share < 0:
            raise ValueError(
                f"the opponents' shares add up to {1 - self.self_play_share:g}, over 1."
            )
        return self


RecipeLike: TypeAlias = str | Path | Recipe


def built_in_name(source: RecipeLike) -> str | None:
    """The built-in recipe that `source` names, if it names one."""
    name = source.strip().lower() if isinstance(source, str) else None
    return name if name in preset_names(RECIPES) else None


def files_read(source: str | Path, overrides: dict[str, Any]) -> list[str | Path]:
    """The paths that a run of this recipe may read, so that no output takes their place."""
    values, path = _read_recipe(source)
    recipe = Recipe.load(source, **overrides)
    names = [path, values.get("rules"), overrides.get("rules"), recipe.init]
    agents = [*recipe.opponents, recipe.yardstick, recipe.network.factory]
    for agent in filter(None, agents):
        with suppress(BadInput):  # `past`, or a name that the run itself finds or refuses.
            names += parse_agent(agent).files
    return [name for name in names if isinstance(name, str | Path)]


def _read_recipe(source: str | Path) -> tuple[dict[str, Any], str]:
    path = find_settings("recipe", source, RECIPES)
    values = _without_removed_keys(read_settings(path))
    # A rules file or a network that lies beside the recipe is found from any working folder.
    network = str(values.get("network")).rpartition(":")[0].strip()
    if network.lower().endswith(".py") and os.path.exists(path.parent / network):
        values["network"] = f"{path.parent / network}:{values['network'].rpartition(':')[2]}"
    rules = values.get("rules", DEFAULT_RULES)
    if (
        isinstance(rules, str)
        and rules.lower().endswith(".toml")
        and (path.parent / rules).exists()
    ):
        values["rules"] = path.parent / rules
    return values, str(path)


def _without_removed_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in _REMOVED_KEYS}
