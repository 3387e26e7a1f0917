"""`evaluate`, `run_tournament` and `compare`: the benchmark for Python callers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path
from typing import Unpack

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import check_outputs
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.eval.comparison.results import Comparison, comparison_of, default_negligible, is_decided
from kafa.eval.results import Evaluation, Tournament, evaluation_of, tournament_of
from kafa.eval.run.entrants import AgentLike, files_read
from kafa.eval.run.options import RunOptions, check_positive, plan_job
from kafa.eval.run.runner import Progress, Run

MAX_ENTRANTS = 24
MAX_POSITIONS = 1_000
DEALS_UNTIL_DECIDED = 1_000_000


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
    return plan_evaluation([a, b], rules, record, **options).finish(on_progress)


def run_tournament(
    agents: Iterable[AgentLike] | Mapping[str, AgentLike],
    rules: RulesLike = DEFAULT_RULES,
    *,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Tournament:
    """Play every pair of `agents` on the same deals, and rank them. A mapping names them."""
    return plan_tournament(agents, rules, **options).finish(on_progress)


def compare(
    a: AgentLike,
    b: AgentLike,
    vs: AgentLike = "heuristic",
    rules: RulesLike = DEFAULT_RULES,
    *,
    until_decided: bool = False,
    negligible: float | None = None,
    positions: int = 10,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Comparison:
    """Play `a` and then `b` in the same seats against `vs`. The options are `kafa compare`'s."""
    run = plan_comparison([a, b, vs], rules, until_decided, negligible, positions, **options)
    return run.finish(on_progress)


def plan_evaluation(
    agents: Sequence[AgentLike],
    rules: RulesLike,
    record: str | Path | None,
    **options: Unpack[RunOptions],
) -> Run[Evaluation]:
    record = None if record is None else Path(record)
    check_outputs([record], files_read(agents, rules))
    job, loaded, workers = plan_job(agents, rules, options)
    return Run(replace(job, is_recorded=record is not None), loaded, workers, evaluation_of, record)


def plan_tournament(
    agents: Iterable[AgentLike] | Mapping[str, AgentLike],
    rules: RulesLike,
    **options: Unpack[RunOptions],
) -> Run[Tournament]:
    if isinstance(agents, str):
        raise BadInput(f"A tournament takes a list of agents, not {quote(agents)}.")
    field = list(agents.values() if isinstance(agents, Mapping) else agents)
    if not 2 <= len(field) <= MAX_ENTRANTS:
        raise BadInput(f"A tournament takes 2 to {MAX_ENTRANTS} agents, not {len(field)}.")
    options.setdefault("seating", "2v2")
    given = list(agents.keys()) if isinstance(agents, Mapping) else []
    job, loaded, workers = plan_job(field, rules, options, given)
    names = [entrant.name for entrant in job.entrants]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadInput(f"The agent {quote(twice[0])} is named twice.")
    # Only `1v3` treats its two sides differently, so there each pair meets both ways round.
    meetings = permutations if job.format.seating == "1v3" else combinations
    pairs = tuple((a, b) for a, b in meetings(range(len(field)), 2))
    return Run(replace(job, pairs=pairs, is_tournament=True), loaded, workers, tournament_of)


def plan_comparison(
    agents: Sequence[AgentLike],
    rules: RulesLike,
    until_decided: bool,
    negligible: float | None,
    positions: int,
    **options: Unpack[RunOptions],
) -> Run[Comparison]:
    """`agents` are A, B and the field."""
    positions = check_count("The number of positions", positions, MAX_POSITIONS, least=0)
    if negligible is not None:
        negligible = check_positive("A negligible difference is a number", negligible)
        if not until_decided:
            raise BadInput("A negligible difference says when to stop: give --until-decided too.")
    if until_decided and options.get("deals") is None and options.get("matches") is None:
        options["deals"] = DEALS_UNTIL_DECIDED
    job, loaded, workers = plan_job(agents, rules, options)
    if until_decided:
        negligible = negligible or default_negligible(job.format.rules, job.format.is_match)
    job = replace(job, pairs=((0, 2), (1, 2)), positions=positions, negligible=negligible)
    return Run(job, loaded, workers, comparison_of, is_enough=is_decided if negligible else None)
