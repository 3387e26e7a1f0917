"""A rule set as data. docs/rules.md explains each field."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from kafa.configs.errors import choose
from kafa.configs.settings import RULE_PRESETS, find_settings, preset_names, read_settings, validate

DEFAULT_RULES = "maca-kizi"

_Bonus: TypeAlias = Annotated[int, Field(strict=True, ge=-500, le=500)]


class Rules(BaseModel):
    """An immutable rule set. The defaults are Maça Kızı's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    passing: bool = True
    clean_first_trick: bool = True
    lead_any_club: bool = False
    must_break_hearts: bool = True
    queen_breaks_hearts: bool = False
    lead_hearts_instead_of_queen: bool = False
    jack_points: _Bonus = 0
    no_tricks_points: _Bonus = 0
    heart_points: Literal["flat", "rank"] = "flat"
    queen_points: Annotated[int, Field(strict=True, ge=0, le=500)] = 13
    moon: Literal["add", "subtract", "none"] = "add"
    match_points: Annotated[int, Field(strict=True, ge=1, le=10_000)] = 100

    @field_validator("heart_points", "moon", mode="before")
    @classmethod
    def _read_word(cls, word: object, info: ValidationInfo) -> str:
        field = str(info.field_name)
        return choose(field, word, get_args(cls.model_fields[field].annotation))

    @classmethod
    def load(cls, source: "RulesLike" = DEFAULT_RULES, **overrides: Any) -> "Rules":
        """Rules from a preset's name, a TOML path or a `Rules`, with any fields overridden."""
        if isinstance(source, Rules):
            rules = source
        else:
            path = find_settings("rules preset", source, RULE_PRESETS)
            rules = validate(cls, read_settings(path), str(path))
        return validate(cls, rules.model_dump() | overrides, "Rules") if overrides else rules

    @property
    def name(self) -> str:
        """The preset that these rules equal, or `"custom"`."""
        return _preset_names_by_rules().get(self, "custom")

    @property
    def has_dealer(self) -> bool:
        """Spot Hearts names a dealer. It changes nothing in play, since 2♣ leads."""
        return self.heart_points == "rank"

    def differences(self, other: "Rules") -> list[str]:
        """The fields in which two rule sets differ."""
        return [name for name, value in self if value != getattr(other, name)]


RulesLike: TypeAlias = str | Path | Rules


@cache
def _preset_names_by_rules() -> dict[Rules, str]:
    return {Rules.load(name): name for name in preset_names(RULE_PRESETS)}
