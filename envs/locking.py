"""Lets one thread at a time use an object that holds tables.

Kernels release the interpreter's lock and check nothing, so two threads that both found their
card legal would both play it.
"""

import copy
from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any, Self, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class Exclusive:
    """Its `@exclusive` methods wait for each other. A copy or a pickle is whole and independent."""

    _lock: RLock

    def __new__(cls, *_arguments: Any, **_keywords: Any) -> Self:
        instance = super().__new__(cls)  # Copying and unpickling come here too.
        instance._lock = RLock()
        return instance

    def __getstate__(self) -> dict[str, Any]:
        return self._snapshot({id(self): self})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        vars(twin).update(self._snapshot(memo))
        return twin

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _snapshot(self, memo: dict[int, Any]) -> dict[str, Any]:
        with self._lock:
            state = {name: value for name, value in vars(self).items() if name != "_lock"}
            return copy.deepcopy(state, memo)


def exclusive(method: Method) -> Method:
    @wraps(method)
    def in_turn(self: Exclusive, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, in_turn)
