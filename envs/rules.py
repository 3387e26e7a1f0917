"""A rule set as data. docs/rules.md explains each field.

docs/development.md lists where a new option goes.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
)

from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.settings import RULE_PRESETS, find_settings, preset_names, read_settings, validate

DEFAULT_RULES = "maca-kizi"

DIRECTION_NAMES = ("hold", "left", "across", "right")
"""A direction's index is the number of seats to the left that the passed cards travel."""

HOUSE_RULES = ("pass_cycle", "reset_totals", "tie_break")
"""The fields that no observation shows. Each is written out only where it is not the default."""

MAX_MATCH_POINTS = 10_000
# Every table record carries its rules, so these are kept small.
MAX_PASS_CYCLE = 16
MAX_RESETS = 8


class Resets(Mapping[int, int]):
    """`reset_totals`: a mapping that cannot change, so that rules can be hashed."""

    def __init__(self, pairs: Mapping[int, int] | None = None) -> None:
        self._pairs = dict(sorted((pairs or {}).items()))

    def __getitem__(self, total: int) -> int:
        return self._pairs[total]

    def __iter__(self) -> Iterator[int]:
        return iter(self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)

    def __hash__(self) -> int:
        return hash(tuple(self._pairs.items()))

    def __repr__(self) -> str:
        return repr(self._pairs)


def _read_pass_cycle(words: object) -> tuple[str, ...]:
    if not isinstance(words, list | tuple) or not 1 <= len(words) <= MAX_PASS_CYCLE:
        raise BadInput(
            f'pass_cycle is a list of 1 to {MAX_PASS_CYCLE} directions, such as ["left", "hold"], '
            f"not {quote(words)}."
        )
    return tuple(choose("pass_cycle direction", word, DIRECTION_NAMES) for word in words)


def _read_resets(table: object) -> Resets:
    if table is None:
        return Resets()
    if not isinstance(table, Mapping) or len(table) > MAX_RESETS:
        raise BadInput(
            f"reset_totals is a table of at most {MAX_RESETS} totals and what each becomes, "
            f"such as {{ 100 = 50 }}, not {quote(table)}."
        )
    resets = Resets({_read_total(total): _read_total(new) for total, new in table.items()})
    if len(resets) < len(table):
        raise BadInput(f"reset_totals gives one total twice: {quote(table)}.")
    return resets


def _read_total(total: Any) -> int:
    # The keys of TOML and JSON are text.
    is_text = isinstance(total, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,9}\s*", total)
    is_integer = isinstance(total, Integral) and not isinstance(total, bool)
    if not (is_text or is_integer) or abs(int(total)) > MAX_MATCH_POINTS:
        raise BadInput(
            f"reset_totals holds whole numbers within ±{MAX_MATCH_POINTS:,}, not {quote(total)}."
        )
    return int(total)


_Bonus: TypeAlias = Annotated[int, Field(strict=True, ge=-500, le=500)]
_PassCycle: TypeAlias = Annotated[
    tuple[str, ...], PlainValidator(_read_pass_cycle), PlainSerializer(list)
]
_ResetTotals: TypeAlias = Annotated[
    Mapping[int, int],
    PlainValidator(_read_resets),
    PlainSerializer(lambda resets: {str(total): new for total, new in resets.items()}),
]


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
    moon: Literal["add", "subtract", "none", "choose"] = "add"
    match_points: Annotated[int, Field(strict=True, ge=1, le=MAX_MATCH_POINTS)] = 100
    pass_cycle: _PassCycle = ("left", "right", "across", "hold")
    reset_totals: _ResetTotals = Resets()
    tie_break: bool = False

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

    @property
    def pass_directions(self) -> tuple[str, ...]:
        """The directions that a hand can have, each once, in the order of the cycle."""
        return tuple(dict.fromkeys(self.pass_cycle)) if self.passing else ("hold",)

    def differences(self, other: "Rules") -> list[str]:
        """The fields in which two rule sets differ."""
        return [name for name, value in self if value != getattr(other, name)]

    @field_validator("heart_points", "moon", mode="before")
    @classmethod
    def _read_word(cls, word: object, info: ValidationInfo) -> str:
        field = str(info.field_name)
        return choose(field, word, get_args(cls.model_fields[field].annotation))

    # Positions, records and policy files carry their rules. A program that reads them needs to
    # know of a house rule only when it is in use.

    @model_serializer(mode="wrap")
    def _dump(self, dump_all: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump_all(self).items() if self._is_written(name)}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in self if self._is_written(name)]

    def _is_written(self, name: str) -> bool:
        return name not in HOUSE_RULES or getattr(self, name) != Rules.model_fields[name].default


RulesLike: TypeAlias = str | Path | Rules


@cache
def _preset_names_by_rules() -> dict[Rules, str]:
    return {Rules.load(name): name for name in preset_names(RULE_PRESETS)}
