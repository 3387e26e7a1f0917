"""A recipe: everything that decides what a training run does."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

import tomli_w
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kafa.agents.nets.shape import NetworkShape, Shape, choose_shape, read_shape
from kafa.agents.registry import parse_agent
from kafa.configs.errors import choose, quote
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
LENGTH_FIELDS = ("minutes", "updates")
OPPONENTS_ON_DEVICE = ("heuristic", "shooter", "duck", "random")

_Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
_Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _usual_focus(fields: dict[str, Any]) -> float:
    """Focus saves time, not hands, so it has nothing to give a run of so many updates."""
    return 0.5 if fields.get("updates") is None else 1.0


class Recipe(BaseModel):
    """docs/training.md explains each field. The defaults are the `quick` recipe's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # What to learn
    rules: Rules = Rules()
    other_rules: dict[str, _Share] = {}
    episode: Literal["hand", "match", "match-hand"] = "hand"
    reward: Literal["margin", "penalty", "win"] = "margin"
    opponents: dict[str, _Share] = {}
    opponent_seats: Annotated[list[Annotated[int, Field(ge=1, le=3)]], Field(min_length=1)] = [3]
    init: str | None = None
    grow: bool = False
    seed: Annotated[int, Field(strict=True, ge=0, le=MAX_SEED)] = 0

    # For how long: `updates`, if given, takes the place of `minutes`
    minutes: _Positive = 3.0
    updates: Annotated[int, Field(ge=1)] | None = None

    # PPO
    network: SerializeAsAny[Shape] = read_shape({}, "network")
    tables: Annotated[int, Field(ge=1, le=65_536)] = 512
    tables_on_device: bool = False
    minibatch: Annotated[int, Field(ge=16)] = 2_048
    epochs: Annotated[int, Field(ge=1, le=100)] = 1
    focus: float = Field(default_factory=_usual_focus, ge=0.05, le=1)
    mixed_precision: bool = False
    optimizer: Literal["soap", "adam"] = "soap"
    learning_rate: _Positive = 6e-3
    final_learning_rate: _Share = 1e-4
    weight_decay: _Share = 0.0
    entropy: _Share = 0.12
    final_entropy: _Share = 0.02
    gae_lambda: _Share = 0.4
    clip: _Positive = 0.2
    value_weight: _Positive = 2.0
    critic_head_start: Annotated[int, Field(ge=0)] = 0
    revive_for: _Share = 0.0
    average_over: _Share = 0.02

    # Validation
    yardstick: str | None = None
    snapshots: Annotated[int, Field(ge=1, le=100)] = 4
    validation_deals: Annotated[int, Field(ge=2, le=1_000_000)] = 500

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
    def _read_network(cls, network: Any) -> Shape:
        return choose_shape(network)

    @field_validator("opponents", mode="before")
    @classmethod
    def _read_opponents(cls, opponents: Any) -> Any:
        """Names without shares divide all the tables between them."""
        names = [opponents] if isinstance(opponents, str) else opponents
        if isinstance(names, list | tuple):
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

    @model_validator(mode="after")
    def _check_tables_on_device(self) -> Self:
        if not self.tables_on_device:
            return self
        if self.episode == "match":
            raise ValueError("tables_on_device plays single hands: use episode 'match-hand'.")
        if not isinstance(self.network, NetworkShape):
            raise ValueError("tables_on_device trains only the networks v1 and v2.")
        for name in self.opponents:
            choose("opponent for tables_on_device", name, OPPONENTS_ON_DEVICE)
        return self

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
                said = recipe.network.model_fields_set  # The rest may yet come from `init`.
                sizes = {name: size for name, size in recipe.network if name in said}
                overrides["network"] = sizes | dict(fields)
        return validate(cls, values | overrides, "Recipe") if overrides else recipe

    def differences(self, other: "Recipe") -> list[str]:
        """Each setting that differs, as `name (ours, not theirs)`."""
        ours, theirs = _flatten(self), _flatten(other)
        return [
            f"{name} ({quote(value)}, not {quote(theirs.get(name))})"
            for name, value in ours.items()
            if value != theirs.get(name)
        ]

    def to_toml(self) -> str:
        return tomli_w.dumps(
            {"format_version": FORMAT_VERSION} | self.model_dump(exclude_none=True)
        )


RecipeLike: TypeAlias = str | Path | Recipe


def earlier_editions(source: RecipeLike | None) -> list[Path]:
    """What the name of a built-in recipe stood for in earlier releases."""
    name = source.strip().lower() if isinstance(source, str) else None
    editions = sorted((RECIPES / "earlier").glob("*.toml"))
    return [path for path in editions if path.name.partition(".")[0] == name]


def files_read(source: str | Path, overrides: dict[str, Any]) -> list[str | Path]:
    """The paths that a run of this recipe may read, so that no output takes their place."""
    values, path = _read_recipe(source)
    recipe = Recipe.load(source, **overrides)
    names = [path, values.get("rules"), overrides.get("rules"), recipe.init]
    agents = [*recipe.opponents, recipe.yardstick, getattr(recipe.network, "factory", None)]
    for agent in agents:
        names += parse_agent(agent).files if agent and agent != PAST else []
    return [name for name in names if isinstance(name, str | Path)]


def _read_recipe(source: str | Path) -> tuple[dict[str, Any], str]:
    path = find_settings("recipe", source, RECIPES)
    values = read_settings(path)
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


def _flatten(recipe: Recipe) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in recipe:
        if isinstance(value, BaseModel):
            # A network's file may move, and it is still the same network.
            fields = value.model_dump(exclude={"factory"})
            values |= {f"{name}.{field}": inner for field, inner in fields.items()}
        else:
            values[name] = value
    return values
