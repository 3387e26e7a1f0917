"""The speed benchmark: every subject in turn, round after round, so that all meet the same load."""

import logging
import subprocess
import sys
import time
from importlib.metadata import version
from importlib.util import find_spec
from statistics import median
from typing import Any

from kafa.configs.counts import check_count, describe_machine, usable_cores
from kafa.configs.errors import BadInput, quote
from kafa.envs.batch import MAX_THREADS, BatchEnv
from kafa.envs.dealer import MAX_TABLES
from kafa.envs.engine.rng import check_seed
from kafa.eval.speed import env_subjects
from kafa.eval.speed.env_subjects import OPPONENTS
from kafa.eval.speed.memory import bytes_per_game, bytes_per_table
from kafa.eval.speed.timing import Entry, Stopwatch, median_ratio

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

    # It imports torch, which takes seconds, so it waits until the options have been checked.
    from kafa.eval.speed.comparisons import search_comparisons

    logging.getLogger("kafa").info("Warming up.")
    sizes = [size for size in BATCH_SIZES if size < max_tables]
    usual_size = min(USUAL_SIZE, max_tables)
    baseline = _openspiel_entry(seed)
    *envs, limit = _env_entries(usual_size, seed)
    threaded = _batch_entries(max_tables, _thread_counts(threads), seed)
    batches = [*(_batch_entries(size, [1], seed)[0] for size in sizes), threaded[0]]
    usual = next(entry for entry in batches if entry.tables == usual_size)
    comparisons = search_comparisons(usual_size, baseline, seed)
    pairs = [entry for each in comparisons for entry in (each.ours, each.peer)]
    entries = [*envs, baseline, usual, limit, *pairs, *batches, *threaded]
    _sample_in_turn(list(filter(None, dict.fromkeys(entries))), rounds, seconds)

    return {
        "format_version": FORMAT_VERSION,
        "machine": describe_machine(),
        "rounds": rounds,
        "openspiel": _summary(baseline, baseline) if baseline else None,
        "envs": [_summary(entry, baseline) for entry in (*envs, limit)],
        "share_of_limit": usual.ratio_to(limit),
        "search": [comparison.summary() for comparison in comparisons],
        "batch_sizes": [
            _summary(entry, baseline)
            | {
                "bytes_per_table": bytes_per_table(entry.tables),
                "bytes_per_game": bytes_per_game(entry.tables),
            }
            for entry in batches
        ],
        "threads": [
            _summary(entry, baseline)
            | {"speedup": median_ratio(entry.wall_rates, threaded[0].wall_rates)}
            for entry in threaded
        ],
        "first_hand_seconds": median(_time_first_hand() for _ in range(min(rounds, 3))),
    }


def _openspiel_entry(seed: int) -> Entry | None:
    if find_spec("pyspiel") is None:
        return None
    return Entry(f"OpenSpiel {version('open_spiel')}", env_subjects.openspiel_subject(seed))


def _env_entries(size: int, seed: int) -> list[Entry]:
    return [
        Entry("PettingZoo AEC", env_subjects.aec_subject(seed)),
        Entry(f"Gymnasium, against {OPPONENTS}", env_subjects.single_seat_subject(seed)),
        Entry(
            f"Gymnasium vector, against {OPPONENTS}", env_subjects.vector_subject(size, seed), size
        ),
        Entry("The limit: only writing observations", env_subjects.limit_subject(size), size),
    ]


def _batch_entries(size: int, thread_counts: list[int], seed: int) -> list[Entry]:
    """One batch, timed with each number of threads."""
    batch = BatchEnv(size, threads=thread_counts[-1])
    play = env_subjects.batch_subject(batch, seed)

    def with_threads(threads: int) -> Entry:
        def run(stopwatch: Stopwatch) -> int:
            batch.threads = threads
            return play(stopwatch)

        return Entry("BatchEnv", run, size, threads)

    return [with_threads(threads) for threads in thread_counts]


def _thread_counts(most: int) -> list[int]:
    return sorted({2**power for power in range(most.bit_length())} | {most})


def _summary(entry: Entry, baseline: Entry | None) -> dict[str, Any]:
    return {
        "name": entry.name,
        "tables": entry.tables,
        "threads": entry.threads,
        "steps_per_cpu_second": median(entry.cpu_rates),
        "steps_per_second": median(entry.wall_rates),
        "ratio": entry.ratio_to(baseline),
    }


def _sample_in_turn(entries: list[Entry], rounds: int, seconds: float) -> None:
    import torch

    # Torch's idle threads spin, which the CPU clock would charge to it and to the next subject.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for number in range(1, rounds + 1):
            logging.getLogger("kafa").info("Round %d of %d.", number, rounds)
            for entry in entries:
                entry.sample(seconds)
    finally:
        torch.set_num_threads(threads)


def _time_first_hand() -> float:
    """A new interpreter imports kafa and plays a hand. By now the kernel cache is warm."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-P", "-c", _FIRST_HAND], check=True)
    return time.perf_counter() - start
