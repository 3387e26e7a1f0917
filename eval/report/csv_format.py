"""Results as CSV. docs/benchmark.md explains the rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from kafa.envs.rules import Rules
from kafa.eval.arena import SIDE_NAMES
from kafa.eval.report.json_format import estimate_fields, setup_fields
from kafa.eval.results import (
    AgentResult,
    Comparison,
    Participant,
    Result,
    SeedComparison,
    Setup,
    Tournament,
)
from kafa.eval.statistics import Estimate

_FORMULA_START = re.compile(r"\s*[-=+@\t\r]")


def to_csv(result: Result) -> str:
    """One row for each side of each pair, after one for each ranked agent in a tournament."""
    setup, options = result.setup, result.setup.rules.model_dump()
    shared = setup_fields(setup) | {"kafa_version": setup.versions["kafa"]}
    shared["rule_options"] = " ".join(f"{name}={value}" for name, value in options.items())
    return csv_text([row | shared for row in _rows(result)])


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """A table with the first row's keys as its columns, which is safe to open in a spreadsheet."""
    return _line(rows[0]) + "".join(_line(map(row.get, rows[0])) for row in rows)


def _line(cells: Iterable[object]) -> str:
    # `csv` quotes a carriage return only if its own lines end with one.
    csv.writer(text := io.StringIO(), lineterminator="\r\n").writerow(map(_as_cell, cells))
    return text.getvalue().removesuffix("\r\n") + "\n"


def _as_cell(value: object) -> object:
    """A spreadsheet would run a name such as `=cmd()`; after an apostrophe it stays text."""
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value


def _rows(result: Result) -> Iterator[dict[str, Any]]:
    if isinstance(result, Comparison):
        leads = {"difference": result.difference, "win_difference": result.win_difference}
        for side, agent in zip("AB", result.agents, strict=True):
            own = {name: lead if side == "A" else -lead for name, lead in leads.items() if lead}
            row = {"agent": agent.name, "opponent": result.field, "side": side}
            yield row | _columns(own | vars(agent)) | _identity(agent, result.setup)
        if isinstance(result, SeedComparison):
            for side, algorithm in zip("AB", result.agents, strict=True):
                for run in algorithm.runs:
                    row = {"agent": run.name, "opponent": result.field, "side": side}
                    yield row | _columns(vars(run)) | _identity(run, result.setup)
        return
    if isinstance(result, Tournament):
        for standing in result.ranking:
            row = _row(standing.agent, None, None, standing.margin, result.setup)
            yield {"rank": standing.rank} | row
    for pair in result.pairs if isinstance(result, Tournament) else [result]:
        for side, each, margin in zip(SIDE_NAMES, pair.agents, pair.margins, strict=False):
            others = ", ".join(other.name for other in pair.agents if other is not each)
            yield _row(each, others, side, margin, result.setup)


def _row(
    agent: AgentResult, opponent: str | None, side: str | None, margin: Estimate, setup: Setup
) -> dict[str, Any]:
    row: dict[str, Any] = {"agent": agent.name, "opponent": opponent, "side": side}
    row |= _columns({"margin": margin} | vars(agent))
    for name in Rules().pass_directions:
        penalty = agent.penalty_by_direction.get(name)
        row[f"penalty_{name}"] = penalty and penalty.value
    row |= {f"penalty_from_{name}": each.value for name, each in agent.penalty_by_source.items()}
    if setup.keep_going:
        row.setdefault("penalty_from_faults", 0.0)
    return row | {"ms_per_decision": agent.ms_per_decision} | _identity(agent, setup)


def _identity(agent: Participant, setup: Setup) -> dict[str, Any]:
    reason = agent.first_fault and agent.first_fault.reason
    faults = {"faults": agent.faults, "retired": agent.retired, "first_fault": reason}
    return {"sha256": agent.sha256} | (faults if setup.keep_going else {})


def _columns(values: dict[str, Any]) -> dict[str, Any]:
    """Three for each estimate among the values."""
    row: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Estimate):
            middle, (low, high) = estimate_fields(**{name: value}).values()
            row |= {name: middle, f"{name}_low": low, f"{name}_high": high}
    return row
