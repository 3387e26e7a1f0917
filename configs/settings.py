"""TOML settings: find a preset or a user's file, and check it against a model."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kafa.configs.errors import BadInput, choose, quote, unknown_name
from kafa.configs.files import read_text

FORMAT_VERSION = 1
RULE_PRESETS = Path(__file__).parent / "rules"
RECIPES = Path(__file__).parent / "recipes"

MAX_SETTINGS_CHARACTERS = 1 << 14
_MOST_DOTS = 100
# What a web page or a word processor leaves in text that is copied from it.
_PASTED = {
    "```": "Remove the Markdown fence (```) around it.",
    "[\xa0\u202f\u200b]": "It holds no-break or invisible spaces: type plain ones in their place.",
    "[\u2018\u2019\u201c\u201d]": "It holds curly quotation marks: type straight ones.",
}

Model = TypeVar("Model", bound=BaseModel)


def preset_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def find_settings(kind: str, source: str | Path, presets: Path) -> Path:
    """The file that `source` names: a preset by its name, or a path."""
    names = preset_names(presets)
    is_preset = isinstance(source, str) and source.strip().lower() in names
    if not is_preset and isinstance(source, str | Path):
        path = Path(source)
        is_there = os.path.isfile(path) or os.path.islink(path)
        if is_there or path.suffix.lower() == ".toml" or len(path.parts) > 1:
            return path
    return presets / f"{choose(kind, source, names)}.toml"


def parse_toml(text: str, where: str) -> dict[str, Any]:
    code = [line for line in text.split("\n") if not line.lstrip().startswith("#")]
    # The parser's memory grows with the square of a dotted key's length.
    if any(line.count(".") > _MOST_DOTS for line in code):
        raise BadInput(f"{where} has a line with more than {_MOST_DOTS} dots, which is the limit.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        advice = [cure for marks, cure in _PASTED.items() if re.search(marks, "\n".join(code))]
        raise BadInput(" ".join([f"{where} is not valid TOML: {error}.", *advice])) from None
    except RecursionError:
        raise BadInput(f"{where} is nested too deeply.") from None
    except ValueError:
        raise BadInput(f"{where} holds a number with far too many digits.") from None


def read_settings(path: Path) -> dict[str, Any]:
    """A TOML file's values with lower-case keys, less its checked `format_version`."""
    values = parse_toml(read_text(path, MAX_SETTINGS_CHARACTERS), str(path))
    if not values:
        raise BadInput(f"{path} holds no settings.")
    values = lower_keys(values, str(path))
    version = values.pop("format_version", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise BadInput(
            f"{path} has format version {quote(version)}; this kafa reads {FORMAT_VERSION}."
        )
    return values


def lower_keys(values: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The same values under lower-case keys. Keys that would collide are refused."""
    lowered: dict[str, Any] = {}
    for key, value in values.items():
        name = key.strip().lower()
        if name in lowered:
            raise BadInput(f"{where}: the key {quote(name)} is given twice.")
        lowered[name] = value
    return lowered


def validate(model: type[Model], values: object, where: str) -> Model:
    """`values` as a `model`, or one message about the first thing wrong with them."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise BadInput(f"{where}: {_describe(model, error.errors()[0])}") from None


def _describe(model: type[BaseModel], problem: ErrorDetails) -> str:
    field = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        for parent in problem["loc"][:-1]:
            inner = model.model_fields[str(parent)].annotation
            if not (isinstance(inner, type) and issubclass(inner, BaseModel)):
                return f"unknown key {quote(field)}."
            model = inner
        return unknown_name("key", problem["loc"][-1], model.model_fields)
    if problem["type"] == "missing":
        return f"{field} is missing."
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    return f"{field or 'the content'} cannot be {quote(problem['input'])}. {problem['msg']}."
