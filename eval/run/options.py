"""The options that every kind of run takes, and the job that they describe."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from numbers import Real
from typing import TypedDict

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.engine.rng import check_seed
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules, RulesLike
from kafa.eval.arena import Format
from kafa.eval.duplicate_deals import MAX_DEALS, SEATINGS
from kafa.eval.run.entrants import AgentLike, enter
from kafa.eval.run.jobs import Job

DEFAULT_DEALS = 1_000
MAX_WORKERS = 256
MAX_BATCH = 10_000


class RunOptions(TypedDict, total=False):
    """Each is the flag of `kafa eval` by that name."""

    deals: int | None
    matches: int | None
    seed: int
    seating: str
    workers: int
    move_timeout: float | None
    isolate: bool
    batch: int | None


def plan_job(
    agents: Sequence[AgentLike], rules: RulesLike, options: RunOptions, names: Sequence[str] = ()
) -> tuple[Job, dict[int, Agent], int]:
    """Check every option and load kafa's own agents, before a card is dealt.

    Gives a job in which the first agent meets the second, those agents, and the workers' number.
    """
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
    timeout = options.get("move_timeout")
    if timeout is None or timeout == math.inf:
        timeout = None
    else:
        timeout = check_positive("A move timeout is a number of seconds", timeout)
    seating = choose("seating", options.get("seating", "1v3"), SEATINGS)
    seed = check_seed(options.get("seed", 0))
    format = Format(Rules.load(rules), seed, seating, is_match=matches is not None)

    entered = [enter(agent, format.rules, name) for agent, name in zip_longest(agents, names)]
    entrants = tuple(entrant for entrant, _ in entered)
    job = Job(format, entrants, ((0, 1),), number, batch, timeout, options.get("isolate", False))
    loaded = {index: agent for index, (_, agent) in enumerate(entered) if agent is not None}
    return job, loaded, workers


def check_positive(claim: str, number: object) -> float:
    if not (isinstance(number, Real) and 0 < float(number) < math.inf):
        raise BadInput(f"{claim} above 0, not {quote(number)}.")
    return float(number)
