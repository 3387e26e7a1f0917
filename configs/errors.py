"""The error that every kind of bad input raises, and the wording that such errors share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec

_LONGEST_QUOTE = 60
# torch and onnxruntime each report it in words of their own.
_OUT_OF_MEMORY = re.compile(r"(?i)can't allocate memory|not enough memory|out of memory|bad_alloc")


class BadInput(ValueError):
    """Something that the user can put right. The command line prints it and exits with 2."""


def quote(value: object) -> str:
    """A value as a message shows it, cut short if it is long."""
    try:
        text = repr(value)
    except (RecursionError, ValueError):  # It is nested too deeply, or has too many digits.
        return f"a huge {type(value).__name__}"
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> str:
    """A message that names the mistake, the nearest valid name and the other choices."""
    choices = list(valid)
    nearest = get_close_matches(str(name)[:_LONGEST_QUOTE].lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {kind} {quote(name)}.{hint} Choose from: {', '.join(choices)}."


def choose(kind: str, name: object, valid: Iterable[str]) -> str:
    """The one of the lower-case `valid` names that `name` spells, in any letter case."""
    choices = list(valid)
    if isinstance(name, str) and name.strip().lower() in choices:
        return name.strip().lower()
    raise BadInput(unknown_name(kind, name, choices))


@contextmanager
def within_memory(advice: str) -> Iterator[None]:
    """Turn running out of memory into a `BadInput` that gives `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise BadInput(f"There is not enough memory. {advice}") from error


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose` unless all the top-level `modules` of an extra can be imported."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise BadInput(
            f"{purpose} needs the '{extra}' extra ({', '.join(missing)} missing). "
            f'In a checkout of kafa, run: pip install ".[{extra}]"'
        )
