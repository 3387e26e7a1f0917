"""The speed benchmark: every subject in turn, round after round, so that all meet the same load."""

import logging
import platform
import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from kafa.configs.counts import check_count, usable_cores
from kafa.configs.errors import BadInput, quote
from kafa.envs.batch import MAX_THREADS, BatchEnv
from kafa.envs.engine.randomness import check_seed
from kafa.envs.rules import Rules
from kafa.envs.running.dealer import MAX_TABLES
from kafa.eval.speed import subjects
from kafa.eval.speed.subjects import OPPONENTS, Stopwatch, Subject

FORMAT_VERSION = 1
BATCH_SIZES = (1, 10, 100, 1_024, 10_000, 100_000)
USUAL_SIZE = 1_024
MAX_ROUNDS = 1_000
MAX_SECONDS = 60

_FIRST_HAND = """
from kafa.envs import hearts_v0
env = hearts_v0.env()
env.reset(seed=0)
for _ in env.agent_iter():
    observation, _, terminated, _, _ = env.last()
    env.step(None if terminated else observation["action_mask"].argmax())
"""


@dataclass
class _Entry:
    """A subject, and its rate in each round."""

    name: str
    run: Subject
    tables: int = 1
    threads: int = 1
    cpu_rates: list[float] = field(default_factory=list)
    wall_rates: list[float] = field(default_factory=list)

    def sample(self, seconds: float) -> None:
        self.run(Stopwatch())  # The last subject has left its own data in the caches.
        stopwatch, steps = Stopwatch(), 0
        while stopwatch.wall < seconds or stopwatch.cpu <= 0:
            steps += self.run(stopwatch)
        self.cpu_rates.append(steps / stopwatch.cpu)
        self.wall_rates.append(steps / stopwatch.wall)

    def summary(self, baseline: "_Entry | None") -> dict[str, Any]:
        return {
            "name": self.name,
            "tables": self.tables,
            "threads": self.threads,
            "steps_per_cpu_second": median(self.cpu_rates),
            "steps_per_second": median(self.wall_rates),
            "ratio": _median_ratio(self.cpu_rates, baseline.cpu_rates) if baseline else None,
        }


def measure_speed(
    *,
    rounds: int = 7,
    seconds: float = 0.2,
    max_tables: int = 100_000,
    threads: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """The result of `kafa bench`, less the trainer. `seconds` is for one subject and round."""
    check_count("The number of rounds", rounds, MAX_ROUNDS)
    check_count("The number of tables", max_tables, MAX_TABLES)
    threads = min(usable_cores(), MAX_THREADS) if threads is None else threads
    check_count("The number of threads", threads, MAX_THREADS)
    check_seed(seed)
    if not 0 < seconds <= MAX_SECONDS:
        raise BadInput(f"Seconds must be above 0 and at most {MAX_SECONDS}, not {quote(seconds)}.")

    log = logging.getLogger("kafa")
    log.info("Warming up.")
    sizes = [size for size in BATCH_SIZES if size < max_tables] + [max_tables]
    baseline = _openspiel_entry(seed)
    envs = _env_entries(min(USUAL_SIZE, max_tables), seed)
    batches = [_batch_entries(size, [1], seed)[0] for size in sizes[:-1]]
    threaded = _batch_entries(max_tables, _thread_counts(threads), seed)
    entries = [*([baseline] if baseline else []), *envs, *batches, *threaded]
    for number in range(1, rounds + 1):
        log.info("Round %d of %d.", number, rounds)
        for entry in entries:
            entry.sample(seconds)

    return {
        "format_version": FORMAT_VERSION,
        "machine": _describe_machine(),
        "rounds": rounds,
        "openspiel": baseline.summary(baseline) if baseline else None,
        "envs": [entry.summary(baseline) for entry in envs],
        "batch_sizes": [
            entry.summary(baseline) | {"bytes_per_table": _bytes_per_table(entry.tables)}
            for entry in (*batches, threaded[0])
        ],
        "threads": [
            entry.summary(baseline)
            | {"speedup": _median_ratio(entry.wall_rates, threaded[0].wall_rates)}
            for entry in threaded
        ],
        "first_hand_seconds": median(_time_first_hand() for _ in range(min(rounds, 3))),
    }


def _openspiel_entry(seed: int) -> _Entry | None:
    if find_spec("pyspiel") is None:
        return None
    return _Entry(f"OpenSpiel {version('open_spiel')}", subjects.openspiel_subject(seed))


def _env_entries(size: int, seed: int) -> list[_Entry]:
    return [
        _Entry("PettingZoo AEC", subjects.aec_subject(seed)),
        _Entry(f"Gymnasium, against {OPPONENTS}", subjects.single_seat_subject(seed)),
        _Entry(f"Gymnasium vector, against {OPPONENTS}", subjects.vector_subject(size, seed), size),
        _Entry("The limit: only writing observations", subjects.limit_subject(size), size),
    ]


def _batch_entries(size: int, thread_counts: list[int], seed: int) -> list[_Entry]:
    """One batch, timed with each number of threads."""
    batch = BatchEnv(size, threads=thread_counts[-1])
    play = subjects.batch_subject(batch, seed)

    def with_threads(threads: int) -> _Entry:
        def run(stopwatch: Stopwatch) -> int:
            batch.threads = threads
            return play(stopwatch)

        return _Entry("BatchEnv", run, size, threads)

    return [with_threads(threads) for threads in thread_counts]


def _thread_counts(most: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {most})


def _median_ratio(rates: list[float], baseline_rates: list[float]) -> float:
    return median(rate / other for rate, other in zip(rates, baseline_rates, strict=True))


def _bytes_per_table(size: int) -> float:
    """The peak of a loop that holds one step while it takes the next."""
    rules = Rules.load()
    tracemalloc.start()
    try:
        batch = BatchEnv(size, rules)
        step = batch.reset()
        for _ in range(3):
            step = batch.step(np.argmax(step.action_mask, axis=1))
        return tracemalloc.get_traced_memory()[1] / size
    finally:
        tracemalloc.stop()


def _time_first_hand() -> float:
    """A new interpreter imports kafa and plays a hand. By now the kernel cache is warm."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-P", "-c", _FIRST_HAND], check=True)
    return time.perf_counter() - start


def _describe_machine() -> dict[str, Any]:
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
