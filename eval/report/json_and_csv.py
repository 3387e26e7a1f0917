"""Results as JSON and CSV. docs/benchmark.md explains the fields."""

import csv
import io
import math
import shlex
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from kafa.envs.encoding.observation import ENV_VERSION
from kafa.envs.engine.table import DIRECTION_CYCLE, DIRECTION_NAMES
from kafa.eval.report.figures import verdict
from kafa.eval.results import AgentResult, Evaluation, Setup, Tournament
from kafa.eval.statistics import Estimate

RESULT_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_json(result: Evaluation | Tournament) -> dict[str, Any]:
    """The result as `--json` writes it."""
    if isinstance(result, Evaluation):
        figures = _pair_fields(result)
    else:
        figures = {
            "hands": result.hands,
            "ranking": [
                {"rank": standing.rank, "name": standing.agent.name}
                | _estimates(margin=standing.margin, lead_over_next=standing.lead_over_next)
                | _agent_fields(standing.agent)
                for standing in result.ranking
            ],
            "pairs": [_pair_fields(pair) for pair in result.pairs],
        }
    setup = result.setup
    return (
        _setup_fields(setup)
        | figures
        | {
            "stopped": setup.stopped,
            "command": repeat_command(result),
            "rule_options": setup.rules.model_dump(),
            "versions": {"env": ENV_VERSION} | setup.versions,
        }
    )


def repeat_command(result: Evaluation | Tournament) -> str:
    """The command that plays the finished deals again."""
    setup = result.setup
    if isinstance(result, Evaluation):
        words = ["eval", result.agents[0].name, "--vs", result.agents[1].name]
    else:
        names = (agent.name for pair in result.pairs for agent in pair.agents)
        words = ["tournament", *dict.fromkeys(names)]
    words += ["--rules", "RULES.toml" if setup.rules.name == "custom" else setup.rules.name]
    words += [f"--{setup.unit}", str(setup.deals), "--seed", str(setup.seed)]
    words += ["--seating", setup.seating]
    words += ["--batch", str(setup.batch)] if setup.batch else []
    words += ["--isolate"] if setup.isolate else []
    return shlex.join(["kafa", *words])


def _setup_fields(setup: Setup) -> dict[str, Any]:
    return {
        "format_version": RESULT_VERSION,
        "rules": setup.rules.name,
        "seed": setup.seed,
        "seating": setup.seating,
        "deals": setup.deals,
        **({"matches": setup.deals} if setup.is_match else {}),
        "complete": setup.stopped is None,
    }


def _pair_fields(pair: Evaluation) -> dict[str, Any]:
    return {
        "hands": pair.hands,
        **({"matches_played": pair.matches_played} if pair.setup.is_match else {}),
        **_estimates(margin=pair.margin, win_margin=pair.win_margin),
        "significant": pair.lead.is_significant,
        "deals_to_settle": pair.deals_to_settle,
        "verdict": verdict(pair),
        **_estimates(swept_hands=pair.swept_hands),
        "agents": [_agent_fields(agent) for agent in pair.agents],
    }


def _agent_fields(agent: AgentResult) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in ((field.name, getattr(agent, field.name)) for field in fields(agent)):
        if isinstance(value, Estimate):
            found |= _estimates(**{name: value})
        elif name.startswith("penalty_by_"):
            found[name] = {part: _estimates(penalty_per_hand=each) for part, each in value.items()}
        elif name == "score_counts":
            found[name] = {str(score): times for score, times in value.items()}
        elif value is not None or name == "sha256":
            found[name] = value
    return found


def _estimates(**estimates: Estimate | None) -> dict[str, Any]:
    """Each as `name` and `name_ci95`. JSON has no infinity, so an open end is null."""
    found: dict[str, Any] = {}
    for name, estimate in estimates.items():
        if estimate is not None:
            ends = [end if math.isfinite(end) else None for end in (estimate.low, estimate.high)]
            found |= {name: estimate.value, f"{name.removesuffix('_per_hand')}_ci95": ends}
    return found


def to_csv(result: Evaluation | Tournament) -> str:
    """One row for each side of each pair, after one for each ranked agent in a tournament."""
    setup = result.setup
    shared = _setup_fields(setup) | {"kafa_version": setup.versions["kafa"]}
    shared["rule_options"] = " ".join(f"{name}={value}" for name, value in setup.rules)
    rows = [row | shared for row in _rows(result)]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _rows(result: Evaluation | Tournament) -> Iterator[dict[str, Any]]:
    if isinstance(result, Tournament):
        for standing in result.ranking:
            yield {"rank": standing.rank} | _row(standing.agent, None, None, standing.margin)
    for pair in result.pairs if isinstance(result, Tournament) else [result]:
        a, b = pair.agents
        yield _row(a, b.name, "A", pair.margin)
        yield _row(b, a.name, "B", -pair.margin)


def _row(
    agent: AgentResult, opponent: str | None, side: str | None, margin: Estimate
) -> dict[str, Any]:
    row: dict[str, Any] = {"agent": agent.name, "opponent": opponent, "side": side}
    estimates = {"margin": margin} | vars(agent)
    for name, value in estimates.items():
        if isinstance(value, Estimate):
            middle, (low, high) = _estimates(**{name: value}).values()
            row |= {name: middle, f"{name}_low": low, f"{name}_high": high}
    for name in (DIRECTION_NAMES[direction] for direction in DIRECTION_CYCLE):
        penalty = agent.penalty_by_direction.get(name)
        row[f"penalty_{name}"] = penalty and penalty.value
    row |= {f"penalty_from_{name}": each.value for name, each in agent.penalty_by_source.items()}
    return row | {"ms_per_decision": agent.ms_per_decision, "sha256": agent.sha256}


def _as_cell(value: object) -> object:
    """A spreadsheet would run a name such as `=cmd()`; after an apostrophe it stays text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
