"""`compare` of two algorithms, each a folder of runs that differ only in their seed.

Every run plays the same deals against the same field. The interval then has two parts: how the
runs of one algorithm differ from each other, and the luck of the deals, which they all share.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, variance
from typing import Any, NamedTuple, cast

from kafa.agents.registry import POLICY_FILE, PROGRAM, AgentSpec, parse_agent, split_label
from kafa.configs.errors import BadInput
from kafa.configs.files import user_path
from kafa.envs.rules import Rules, RulesLike
from kafa.eval.bot_files import is_run
from kafa.eval.job import AgentLike, Entry, Job, RunOptions, read_lineup
from kafa.eval.results import Algorithm, Comparison, SeedComparison
from kafa.eval.statistics import SeedsAndDeals
from kafa.eval.tally import Standings

MAX_SEEDS = 50
MAX_PROGRAMS = 256
"""A program in the field has a process for each of its seats against each seed."""


class Seeds(NamedTuple):
    """One side of the comparison."""

    name: str
    """Empty, like `argument`, for one agent that is given by itself."""
    argument: str
    entries: list[Entry]
    is_trained: bool
    """If not, it is one agent that is taken as it is, such as `pretrained`."""

    @classmethod
    def read(cls, given: AgentLike) -> "Seeds | None":
        """The runs `seed-0`, `seed-1` and so on, if `given` is a folder of them."""
        if not isinstance(given, str | Path):
            return None
        label, agent = split_label(given) if isinstance(given, str) else (None, given)
        try:
            spec = parse_agent(agent)
        except BadInput:
            return None
        if spec.kind != POLICY_FILE or is_run(folder := user_path(spec.source)):
            return None
        runs = [run for run in folder.glob("seed-*") if re.fullmatch(r"seed-[0-9]+", run.name)]
        if len(runs) > MAX_SEEDS:
            raise BadInput(f"{folder} holds {len(runs)} seeds, and the limit is {MAX_SEEDS}.")
        setting = f"@{spec.setting}" if spec.setting else ""
        runs.sort(key=lambda run: int(run.name.removeprefix("seed-")))
        entries = [Entry(f"{run}{setting}") for run in runs]
        return cls(label or str(agent), str(given), entries, True) if runs else None


def plan_seeds(
    agents: Sequence[AgentLike], rules: RulesLike | None, options: RunOptions
) -> tuple[Job, list[Seeds]] | None:
    """The job and its two sides, if either is a folder of seeds. By default, under their rules."""
    found = [Seeds.read(agent) for agent in agents[:2]]
    if not any(found):
        return None
    sides = [seeds or _alone(agent) for seeds, agent in zip(found, agents, strict=False)]
    trained_for = _shared_rules(
        [each for side in sides if side.is_trained for each in side.entries]
    )
    entries = [*sides[0].entries, *sides[1].entries, *read_lineup(agents[2:])]
    job = Job.plan(entries, trained_for if rules is None else rules, options)
    programs = int(job.format.seatings.sum()) * (len(entries) - 1)
    if job.entrants[-1].kind == PROGRAM and programs > MAX_PROGRAMS:
        raise BadInput(
            f"The field would need {programs} processes, and the limit is {MAX_PROGRAMS}. "
            "Compare fewer seeds, or against a field that is no program."
        )
    return job, sides


def _alone(agent: AgentLike) -> Seeds:
    (entry,) = read_lineup([agent])
    given = entry.agent
    return Seeds("", "", [entry], isinstance(given, str | Path) and is_trained(parse_agent(given)))


def is_trained(source: object) -> bool:
    """Whether an entrant's source is a run's folder, which is one seed of an algorithm."""
    is_policy = isinstance(source, AgentSpec) and source.kind == POLICY_FILE
    return is_policy and is_run(user_path(cast(AgentSpec, source).source))


def _shared_rules(runs: Sequence[Entry]) -> Rules:
    from kafa.agents.nets.policy_file import load_policy

    names = [str(run.agent) for run in runs]
    first, *others = (load_policy(parse_agent(name).source).rules for name in names)
    for name, rules in zip(names[1:], others, strict=True):
        if differences := first.differences(rules):
            raise BadInput(
                f"{names[0]} was trained under {first.name} rules and {name} under {rules.name} "
                f"rules, which differ in {', '.join(differences)}. Compare seeds of the same rules."
            )
    return first


class Group(NamedTuple):
    """Some entrants, and the weight of their mean score in a sum."""

    runs: range
    weight: float
    is_trained: bool = True


def over_seeds(standings: Standings, groups: Sequence[Group], *, in_wins: bool) -> SeedsAndDeals:
    weights = {run: group.weight / len(group.runs) for group in groups for run in group.runs}
    seeds, counted_twice = [], 0.0
    for runs in (group.runs for group in groups if group.is_trained):
        scores = [standings.score(run, in_wins=in_wins).value for run in runs]
        seeds.append((len(runs), variance(scores) if len(runs) > 1 else math.inf))
        if len(runs) > 1:
            # Luck that strikes one run alone shows both between the seeds and between the deals.
            alone = fmean(standings.variance({run: 1.0}, in_wins=in_wins) for run in runs)
            shared = standings.variance(dict.fromkeys(runs, 1 / len(runs)), in_wins=in_wins)
            counted_twice += (alone - shared) / (len(runs) - 1)
    over_deals = standings.combination(weights, in_wins=in_wins)
    return SeedsAndDeals(over_deals, standings.moments.deals, seeds, counted_twice)


def by_algorithm(runs: Comparison, sides: Sequence[Seeds], standings: Standings) -> SeedComparison:
    """From the comparison that has each run as an agent."""
    first_of_b, is_match = len(sides[0].entries), runs.setup.is_match
    groups = [
        Group(range(first_of_b), 1.0, sides[0].is_trained),
        Group(range(first_of_b, len(runs.agents)), -1.0, sides[1].is_trained),
    ]
    algorithms, arguments = [], []
    for side, group in zip(sides, groups, strict=True):
        own, mean = tuple(runs.agents[run] for run in group.runs), [group._replace(weight=1.0)]
        wins = over_seeds(standings, mean, in_wins=True).estimate() if is_match else None
        means: dict[str, Any] = {
            "name": side.name or own[0].name,
            "sha256": None if side.name else own[0].sha256,
            "margin": over_seeds(standings, mean, in_wins=False).estimate(),
            "win_rate": wins and wins.clipped(0.0, 1.0),
            "ms_per_decision": fmean(run.ms_per_decision for run in own),
        }
        algorithms.append(Algorithm(**vars(own[0]) | means, runs=own, is_trained=side.is_trained))
        arguments.append(side.argument or runs.setup.agents[group.runs[0]])
    lead = over_seeds(standings, groups, in_wins=is_match)
    found: dict[str, Any] = {
        "setup": replace(runs.setup, agents=(*arguments, runs.setup.agents[-1])),
        "agents": tuple(algorithms),
        "difference": over_seeds(standings, groups, in_wins=False).estimate(),
        "win_difference": lead.estimate() if is_match else None,
    }
    return SeedComparison(**vars(runs) | found, size_to_settle=lead.size_to_settle())
