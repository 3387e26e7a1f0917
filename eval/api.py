"""`evaluate` and `run_tournament`: the benchmark for Python callers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, permutations
from numbers import Real
from pathlib import Path
from typing import TypedDict, Unpack

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.files import check_outputs
from kafa.envs.engine.randomness import check_seed
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.eval.arena import Format
from kafa.eval.duplicate_deals import MAX_DEALS, SEATINGS
from kafa.eval.results import Evaluation, Tournament, evaluation_of, tournament_of
from kafa.eval.run.entrants import AgentLike, enter
from kafa.eval.run.jobs import Job
from kafa.eval.run.runner import Progress, Run

DEFAULT_DEALS = 1_000
MAX_WORKERS = 256
MAX_BATCH = 10_000
MAX_ENTRANTS = 24


class RunOptions(TypedDict, total=False):
    """The keywords that every kind of run takes. Each is the flag of `kafa eval` by that name."""

    deals: int | None
    matches: int | None
    seed: int
    seating: str
    workers: int
    move_timeout: float | None
    isolate: bool
    batch: int | None


def evaluate(
    a: AgentLike,
    b: AgentLike,
    rules: RulesLike = DEFAULT_RULES,
    *,
    record: str | Path | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Evaluation:
    """Play `a` against `b`, each a name or an agent object. The options are `kafa eval`'s.

    An object plays in this process, unless `workers`, `move_timeout` or `isolate` is given; then
    each batch of deals gets a copy of it. `RunFailed` and `RunInterrupted` carry what finished.
    """
    run = plan_run([(None, a), (None, b)], rules, options, record)
    return run.finish(evaluation_of, on_progress)


def run_tournament(
    agents: Iterable[AgentLike] | Mapping[str, AgentLike],
    rules: RulesLike = DEFAULT_RULES,
    *,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Tournament:
    """Play every pair of `agents` on the same deals, and rank them. A mapping names them."""
    if isinstance(agents, str):
        raise BadInput(f"A tournament takes a list of agents, not {quote(agents)}.")
    named = list(agents.items()) if isinstance(agents, Mapping) else [(None, one) for one in agents]
    return plan_run(named, rules, options, is_tournament=True).finish(tournament_of, on_progress)


def plan_run(
    agents: Sequence[tuple[str | None, AgentLike]],
    rules: RulesLike,
    options: RunOptions,
    record: str | Path | None = None,
    is_tournament: bool = False,
) -> Run:
    """Check every option and load kafa's own agents, before a card is dealt."""
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}")
    deals, matches, batch = options.get("deals"), options.get("matches"), options.get("batch")
    if deals is not None and matches is not None:
        raise BadInput("Give a number of deals or a number of matches, not both.")
    unit, number = ("deals", deals) if matches is None else ("matches", matches)
    number = check_count(
        f"The number of {unit}", DEFAULT_DEALS if number is None else number, MAX_DEALS
    )
    workers = check_count("The number of workers", options.get("workers", 1), MAX_WORKERS)
    batch = None if batch is None else check_count("A batch's size", batch, MAX_BATCH)
    move_timeout = _check_timeout(options.get("move_timeout"))
    if not 2 <= len(agents) <= MAX_ENTRANTS:
        raise BadInput(f"A tournament takes 2 to {MAX_ENTRANTS} agents, not {len(agents)}.")
    seating = choose("seating", options.get("seating", "2v2" if is_tournament else "1v3"), SEATINGS)
    seed = check_seed(options.get("seed", 0))
    format = Format(Rules.load(rules), seed, seating, is_match=matches is not None)
    check_outputs([record])

    entered = [enter(agent, format.rules, name) for name, agent in agents]
    entrants = tuple(entrant for entrant, _ in entered)
    names = [entrant.name for entrant in entrants]
    if is_tournament and (twice := [name for name in names if names.count(name) > 1]):
        raise BadInput(f"The agent {quote(twice[0])} is named twice.")
    # Only `1v3` treats its two sides differently, so there each pair meets both ways round.
    meetings = permutations if is_tournament and seating == "1v3" else combinations
    job = Job(
        format,
        entrants,
        tuple((a, b) for a, b in meetings(range(len(entrants)), 2)),
        number,
        batch=batch,
        move_timeout=move_timeout,
        isolate=options.get("isolate", False),
        is_recorded=record is not None,
        is_tournament=is_tournament,
    )
    loaded = {index: agent for index, (_, agent) in enumerate(entered) if agent is not None}
    return Run(job, loaded, workers, None if record is None else Path(record))


def _check_timeout(seconds: object) -> float | None:
    if seconds is None or seconds == math.inf:
        return None
    if not (isinstance(seconds, Real) and float(seconds) > 0):
        raise BadInput(f"A move timeout is a number of seconds above 0, not {quote(seconds)}.")
    return float(seconds)
