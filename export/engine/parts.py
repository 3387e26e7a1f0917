"""The engine's built files, and whether they still follow from the kernels."""

import hashlib
import inspect
import json
import lzma
from collections.abc import Callable, Iterable, Iterator
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from kafa.agents.nets.compiled import NETWORKS
from kafa.configs.errors import BadInput
from kafa.envs.engine import lifetimes
from kafa.export.engine.kernels import RULES_ENTRIES, appraise, run_network, search

FOLDER = Path(__file__).parent
BUILT = FOLDER / "built"
DIGESTS = BUILT / "digests.json"

PARTS: dict[str, tuple[Callable[..., Any], ...]] = {
    "rules.js": RULES_ENTRIES,
    "policy.wasm": (run_network,),
    "expert.wasm": (run_network, search, appraise),
    "policy.c": (*RULES_ENTRIES, run_network),
    "expert.c": (*RULES_ENTRIES, run_network, search, appraise),
}
"""Each built file, and its entries."""


def read_part(name: str) -> bytes:
    """A built file. One that an edit has left behind is never given out."""
    if json.loads(DIGESTS.read_bytes()).get(name) != digest_of(name):
        raise BadInput(
            "kafa's kernels have changed since the exports' engine was built from them, so the "
            "export would not play as Python does. Run `make engine` in the clone. Nothing was "
            "written."
        )
    return lzma.decompress((BUILT / f"{name}.xz").read_bytes())


@cache
def digest_of(name: str) -> str:
    """Of the kernels and constants that a part's entries reach, and of what they are built with."""
    entries = PARTS[name] + (tuple(NETWORKS.values()) if run_network in PARTS[name] else ())
    texts = {(FOLDER / file).read_text("utf-8") for file in ("runtime.c", "products.c")}
    texts.add(inspect.getsource(lifetimes))
    _add_sources(entries, texts)
    return hashlib.sha256("\0".join(sorted(texts)).encode()).hexdigest()


def _add_sources(kernels: Iterable[Any], texts: set[str]) -> None:
    for kernel in kernels:
        function = getattr(kernel, "py_func", kernel)
        if (source := f"{function.__module__}\n{_source_of(function.__code__)}") in texts:
            continue
        texts.add(source)
        for name, value in _globals_of(function):
            if hasattr(value, "py_func"):
                texts.add(f"{function.__module__}.{name} = {_source_of(value.py_func.__code__)}")
                _add_sources([value], texts)
            elif hasattr(value, "_defn"):  # An intrinsic, whose helpers are plain Python.
                texts.add(Path(value._defn.__code__.co_filename).read_text("utf-8"))
            else:
                texts.add(f"{function.__module__}.{name} = {_constant(value)}")


@cache
def _source_of(code: CodeType) -> str:
    return inspect.getsource(code)


def _globals_of(function: Any) -> Iterator[tuple[str, Any]]:
    names = function.__code__.co_names
    for name in function.__globals__.keys() & names:
        value = function.__globals__[name]
        if not isinstance(value, ModuleType):
            yield name, value
        elif value.__name__.startswith("kafa."):
            yield from ((each, vars(value)[each]) for each in vars(value).keys() & names)


def _constant(value: Any) -> Any:
    """As every machine gives it."""
    if isinstance(value, np.dtype):
        return value.descr
    if isinstance(value, np.ndarray | tuple):
        return [_constant(each) for each in (value if isinstance(value, tuple) else value.tolist())]
    if isinstance(value, EnumType):
        return [*value.__members__]
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, int | list) else getattr(value, "_fields", None)
