"""Counts that users give, such as tables, deals and workers, and what the machine has."""

import os
import platform
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any

from kafa.configs.errors import BadInput, quote


def check_count(what: str, count: object, most: int, *, least: int = 1) -> int:
    if isinstance(count, bool) or not (isinstance(count, Integral) and least <= int(count) <= most):
        raise BadInput(f"{what} is a whole number from {least:,} to {most:,}, not {quote(count)}.")
    return int(count)


def usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1


def describe_machine() -> dict[str, Any]:
    """What a timed figure depends on."""
    processor, details = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    for line in details.read_text().splitlines() if details.is_file() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return {
        "processor": processor,
        "cores": usable_cores(),
        "python": platform.python_version(),
        "numba": version("numba"),
    }


def torchrun_place() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, if `torchrun` started it."""
    is_launched = all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR"))
    return (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if is_launched else None
