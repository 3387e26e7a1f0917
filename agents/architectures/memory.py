"""Running out of memory, which torch and onnxruntime each report in ways of their own."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kafa.configs.errors import BadInput

_SIGNS = re.compile(r"can't allocate memory|not enough memory|out of memory|bad_alloc", re.I)


@contextmanager
def within_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _SIGNS.search(str(error)):
            raise
        raise BadInput(f"There is not enough memory. {advice}") from error
