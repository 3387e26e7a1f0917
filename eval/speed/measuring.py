"""The speed benchmark: every subject in turn, round after round, so that all meet the same load."""

import logging
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from kafa.agents.registry import load_agent
from kafa.configs.counts import check_count, describe_machine, usable_cores
from kafa.configs.errors import BadInput, quote
from kafa.envs.batch import MAX_THREADS, BatchEnv
from kafa.envs.dealer import MAX_TABLES
from kafa.envs.engine.rng import check_seed
from kafa.eval.speed import subjects
from kafa.eval.speed.subjects import OPPONENTS, Stopwatch, Subject, bytes_per_game, bytes_per_table

FORMAT_VERSION = 1
BATCH_SIZES = (1, 10, 100, 1_024, 10_000, 100_000)
USUAL_SIZE = 1_024
MAX_ROUNDS = 1_000
MAX_SECONDS = 60

Row = dict[str, Any]

_FIRST_HAND = """
from kafa.envs import hearts_v0
env = hearts_v0.env()
env.reset(seed=0)
for _ in env.agent_iter():
    observation, _, terminated, _, _ = env.last()
    env.step(None if terminated else observation["action_mask"].argmax())
"""
_SHORT_EVAL = """
import atexit, pathlib, runpy, sys
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: status.exists() and print(status.read_text()))
sys.argv[1:] = "eval pretrained --deals 10".split()
runpy.run_module("kafa", run_name="__main__")
"""


@dataclass(eq=False)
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

    def ratio_to(self, peer: "_Entry | None") -> float | None:
        """Per CPU-second."""
        return _median_ratio(self.cpu_rates, peer.cpu_rates) if peer else None


class _Comparison(NamedTuple):
    ours: _Entry
    peer: _Entry | None
    unit: str

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.ours.name,
            "unit": self.unit,
            "per_cpu_second": median(self.ours.cpu_rates),
            "peer": self.peer.name if self.peer else None,
            "peer_per_cpu_second": median(self.peer.cpu_rates) if self.peer else None,
            "ratio": self.ours.ratio_to(self.peer),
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

    logging.getLogger("kafa").info("Warming up.")
    sizes = [size for size in BATCH_SIZES if size < max_tables]
    usual_size = min(USUAL_SIZE, max_tables)
    baseline = _openspiel_entry(seed)
    *envs, limit = _env_entries(usual_size, seed)
    threaded = _batch_entries(max_tables, _thread_counts(threads), seed)
    batches = [*(_batch_entries(size, [1], seed)[0] for size in sizes), threaded[0]]
    usual = next(entry for entry in batches if entry.tables == usual_size)
    comparisons = _search_comparisons(usual_size, baseline, seed)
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
            | {"speedup": _median_ratio(entry.wall_rates, threaded[0].wall_rates)}
            for entry in threaded
        ],
        "first_hand_seconds": median(_time_first_hand() for _ in range(min(rounds, 3))),
        # The first may have to compile the benchmark's own kernels.
        "warm_eval": min(
            (measure_short_eval() for _ in range(min(rounds, 3))), key=lambda row: row["seconds"]
        ),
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


def _search_comparisons(size: int, openspiel: _Entry | None, seed: int) -> list[_Comparison]:
    agents = {name: load_agent(name) for name in ("random", "pretrained", "pretrained-v1")}
    games = subjects.staggered_games(size, agents["pretrained"], seed)
    playouts = [
        _Entry(f"play_out({name})", subjects.playout_subject(size, agent, seed))
        for name, agent in agents.items()
    ]
    inference = [
        _Entry(name, subjects.inference_subject(games, agents[name]))
        for name in ("pretrained", "pretrained-v1")
    ]
    unobserved = openspiel and _Entry(
        "OpenSpiel, no observer", subjects.openspiel_subject(seed, observes=False)
    )
    arrays = _Entry("act_observations", subjects.observations_subject(games, agents["pretrained"]))
    views, searches = (
        _Entry(
            f"{name}.act(view)", subjects.views_subject(games, load_agent(name), min(size, most))
        )
        for name, most in (("pretrained", 256), ("expert", 48))
    )
    return [
        _Comparison(
            _Entry("GameBatch.sample", subjects.sample_subject(games, seed)), None, "deals"
        ),
        _Comparison(playouts[0], unobserved, "steps"),
        *(_Comparison(entry, openspiel, "steps") for entry in playouts),
        *(_Comparison(entry, None, "positions") for entry in inference),
        _Comparison(arrays, views, "moves"),
        *(_Comparison(entry, None, "moves") for entry in (views, searches)),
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


def _summary(entry: _Entry, baseline: _Entry | None) -> dict[str, Any]:
    return {
        "name": entry.name,
        "tables": entry.tables,
        "threads": entry.threads,
        "steps_per_cpu_second": median(entry.cpu_rates),
        "steps_per_second": median(entry.wall_rates),
        "ratio": entry.ratio_to(baseline),
    }


def _median_ratio(rates: list[float], peer_rates: list[float]) -> float:
    return median(rate / other for rate, other in zip(rates, peer_rates, strict=True))


def _sample_in_turn(entries: list[_Entry], rounds: int, seconds: float) -> None:
    for number in range(1, rounds + 1):
        logging.getLogger("kafa").info("Round %d of %d.", number, rounds)
        for entry in entries:
            entry.sample(seconds)


def measure_short_eval(*, is_cold: bool = False) -> Row:
    """`kafa eval pretrained --deals 10` in a new interpreter. Only Linux gives its peak memory."""
    with TemporaryDirectory() as empty:
        cache, start = {"NUMBA_CACHE_DIR": empty} if is_cold else {}, time.perf_counter()
        command = [sys.executable, "-P", "-c", _SHORT_EVAL]
        done = subprocess.run(command, env=os.environ | cache, capture_output=True, check=True)
        seconds, peak = time.perf_counter() - start, re.search(rb"VmHWM:\s*(\d+)", done.stdout)
    return {"seconds": seconds, "peak_bytes": peak and 1024 * int(peak[1])}


def _time_first_hand() -> float:
    """A new interpreter imports kafa and plays a hand. By now the kernel cache is warm."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-P", "-c", _FIRST_HAND], check=True)
    return time.perf_counter() - start


# The result as tables for the terminal.


def print_speed(result: dict[str, Any]) -> None:
    console, machine = Console(highlight=False, markup=False), result["machine"]
    console.print(
        f"{machine['processor']}, {machine['cores']} cores; Python {machine['python']}, "
        f"numba {machine['numba']}. Medians of {result['rounds']} rounds."
    )
    console.print(_envs_table(result))
    console.print(f"BatchEnv reaches {result['share_of_limit']:.0%} of the limit.")
    for table in (_search_table(result), _sizes_table(result), _threads_table(result)):
        console.print(table)
    if result["openspiel"] is None:
        console.print('For ratios, install OpenSpiel: pip install ".[openspiel]"')
    console.print(f"Import and first hand: {result['first_hand_seconds']:.2f} s")
    for cache in ("warm", "cold"):
        if row := result.get(f"{cache}_eval"):
            memory = f", {row['peak_bytes'] / 1e6:.0f} MB" if row["peak_bytes"] else ""
            console.print(
                f"kafa eval pretrained --deals 10, {cache}: {row['seconds']:.1f} s{memory}"
            )
    if trainer := result.get("trainer"):
        console.print(
            f"Trainer, {trainer['workers']:.0f} workers in {trainer['bits']:.0f}-bit floats: "
            f"{trainer['decisions_per_second']:,.0f} decisions a second; "
            f"{trainer['gflops']:.0f} GFLOP/s, {trainer['share_of_matmul']:.0%} of a plain "
            f"matrix product's {trainer['matmul_gflops']:.0f}"
        )


def _envs_table(result: dict[str, Any]) -> Table:
    *envs, limit = result["envs"]
    usual = [row for row in result["batch_sizes"] if row["tables"] <= USUAL_SIZE][-1]
    table = _table("Environment", "Tables", "Steps/CPU-s", "× OpenSpiel")
    table.columns[0].justify = "left"
    for row in filter(None, [result["openspiel"], *envs, usual, limit]):
        table.add_row(row["name"], *_rate_cells(row))
    return table


def _search_table(result: dict[str, Any]) -> Table:
    table = _table("For search", "Per CPU-s", "Against", "×")
    table.columns[0].justify = table.columns[2].justify = "left"
    for row in result["search"]:
        rate = f"{row['per_cpu_second']:,.0f} {row['unit']}"
        table.add_row(row["name"], rate, row["peer"] or "-", _ratio_cell(row))
    return table


def _sizes_table(result: dict[str, Any]) -> Table:
    table = _table("Tables", "Steps/CPU-s", "× OpenSpiel", "ns/step", "Bytes/table", "Bytes/game")
    table.caption = "BatchEnv; the last column is GameBatch's"
    for row in result["batch_sizes"]:
        figures = (1e9 / row["steps_per_cpu_second"], row["bytes_per_table"], row["bytes_per_game"])
        table.add_row(*_rate_cells(row), *(f"{figure:,.0f}" for figure in figures))
    return table


def _threads_table(result: dict[str, Any]) -> Table:
    table = _table("Threads", "Tables", "Steps/s (wall)", "× one thread")
    for row in result["threads"]:
        rate, speedup = f"{row['steps_per_second']:,.0f}", f"{row['speedup']:.2f}"
        table.add_row(str(row["threads"]), f"{row['tables']:,}", rate, speedup)
    return table


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(header, justify="right")
    return table


def _rate_cells(row: Row) -> tuple[str, str, str]:
    return f"{row['tables']:,}", f"{row['steps_per_cpu_second']:,.0f}", _ratio_cell(row)


def _ratio_cell(row: Row) -> str:
    ratio = row["ratio"]
    return "-" if ratio is None else f"{ratio:,.{2 if ratio < 100 else 0}f}"
