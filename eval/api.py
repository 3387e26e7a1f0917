"""`evaluate` and `run_tournament`: the benchmark for Python callers."""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations, permutations
from numbers import Real
from pathlib import Path

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.engine.randomness import check_seed
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.eval.arena import Format
from kafa.eval.duplicate_deals import MAX_DEALS, SEATINGS
from kafa.eval.report.json_and_csv import check_outputs
from kafa.eval.results import Evaluation, Tournament, evaluation_of, tournament_of
from kafa.eval.run.entrants import AgentLike, enter
from kafa.eval.run.jobs import Job
from kafa.eval.run.runner import Progress, Run

DEFAULT_DEALS = 1_000
MAX_WORKERS = 256
MAX_BATCH = 10_000
MAX_ENTRANTS = 24


def evaluate(
    a: AgentLike,
    b: AgentLike,
    rules: RulesLike = DEFAULT_RULES,
    *,
    deals: int | None = None,
    matches: int | None = None,
    seed: int = 0,
    seating: str = "1v3",
    workers: int = 1,
    move_timeout: float | None = None,
    isolate: bool = False,
    batch: int | None = None,
    record: str | Path | None = None,
    on_progress: Progress | None = None,
) -> Evaluation:
    """Play `a` against `b`, each a name or an agent object. The options are `kafa eval`'s.

    An object plays in this process, unless `workers`, `move_timeout` or `isolate` is given; then
    each batch of deals gets a copy of it. `RunFailed` and `RunInterrupted` carry what finished.
    """
    run = plan_run(
        [(None, a), (None, b)],
        rules,
        deals=deals,
        matches=matches,
        seed=seed,
        seating=seating,
        workers=workers,
        move_timeout=move_timeout,
        isolate=isolate,
        batch=batch,
        record=record,
    )
    return run.finish(evaluation_of, on_progress)


def run_tournament(
    agents: Iterable[AgentLike] | Mapping[str, AgentLike],
    rules: RulesLike = DEFAULT_RULES,
    *,
    deals: int | None = None,
    matches: int | None = None,
    seed: int = 0,
    seating: str = "2v2",
    workers: int = 1,
    move_timeout: float | None = None,
    isolate: bool = False,
    batch: int | None = None,
    on_progress: Progress | None = None,
) -> Tournament:
    """Play every pair of `agents` on the same deals, and rank them. A mapping names them."""
    if isinstance(agents, str):
        raise BadInput(f"A tournament takes a list of agents, not {quote(agents)}.")
    run = plan_run(
        list(agents.items()) if isinstance(agents, Mapping) else [(None, each) for each in agents],
        rules,
        is_tournament=True,
        deals=deals,
        matches=matches,
        seed=seed,
        seating=seating,
        workers=workers,
        move_timeout=move_timeout,
        isolate=isolate,
        batch=batch,
    )
    return run.finish(tournament_of, on_progress)


def plan_run(
    agents: list[tuple[str | None, AgentLike]],
    rules: RulesLike,
    *,
    deals: int | None,
    matches: int | None,
    seed: int,
    seating: str,
    workers: int,
    move_timeout: float | None,
    isolate: bool,
    batch: int | None,
    record: str | Path | None = None,
    is_tournament: bool = False,
) -> Run:
    """Check every option and load kafa's own agents, before a card is dealt."""
    if deals is not None and matches is not None:
        raise BadInput("Give a number of deals or a number of matches, not both.")
    if matches is None:
        number = check_count(
            "The number of deals", DEFAULT_DEALS if deals is None else deals, MAX_DEALS
        )
    else:
        number = check_count("The number of matches", matches, MAX_DEALS)
    workers = check_count("The number of workers", workers, MAX_WORKERS)
    batch = None if batch is None else check_count("A batch's size", batch, MAX_BATCH)
    move_timeout = _check_timeout(move_timeout)
    if not 2 <= len(agents) <= MAX_ENTRANTS:
        raise BadInput(f"A tournament takes 2 to {MAX_ENTRANTS} agents, not {len(agents)}.")
    seating = choose("seating", seating, SEATINGS)
    format = Format(Rules.load(rules), check_seed(seed), seating, is_match=matches is not None)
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
        isolate=isolate,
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
