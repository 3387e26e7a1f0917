"""Results as JSON. docs/benchmark.md explains the fields."""

import math
from dataclasses import asdict, fields
from typing import Any

from kafa.configs.processes import command_line
from kafa.envs.cards import card_name
from kafa.envs.observation import ENV_VERSION
from kafa.envs.position import position_of
from kafa.eval.arena import MIXED
from kafa.eval.report.figures import verdict
from kafa.eval.results import Comparison, Evaluation, Participant, Result, SeedComparison, Setup
from kafa.eval.statistics import Estimate

RESULT_VERSION = 1


def to_json(result: Result) -> dict[str, Any]:
    """The result as `--json` writes it."""
    if isinstance(result, Evaluation):
        figures = _pair_fields(result)
    elif isinstance(result, Comparison):
        figures = _comparison_fields(result)
    else:
        figures = {
            "hands": result.hands,
            "pairs_played": result.pairs_played,
            "ranking": [
                {"rank": standing.rank, "tied": standing.is_tied, "name": standing.agent.name}
                | estimate_fields(margin=standing.margin, lead_over_next=standing.lead_over_next)
                | _agent_fields(standing.agent, result.setup)
                for standing in result.ranking
            ],
            "pairs": [_pair_fields(pair) for pair in result.pairs],
        }
    setup = result.setup
    return (
        setup_fields(setup)
        | figures
        | {
            "stopped": setup.stopped,
            "command": repeat_command(result),
            "rule_options": setup.rules.model_dump(),
            "versions": {"env": ENV_VERSION} | setup.versions,
        }
    )


def repeat_command(result: Result, *, is_public: bool = False) -> str:
    """The command that plays the finished deals again. A public one keeps a league's seed back."""
    setup = result.setup
    if isinstance(result, Evaluation):
        words = ["eval", setup.agents[0], *(word for b in setup.agents[1:] for word in ("--vs", b))]
    elif isinstance(result, Comparison):
        words = ["compare", *setup.agents[:2], "--vs", setup.agents[2]]
        if result.negligible:
            words += ["--until-decided", "--negligible", str(result.negligible)]
    else:
        words = ["tournament", *dict.fromkeys(setup.agents)]  # A folder stands for all its bots.
    words += ["--rules", "RULES.toml" if setup.rules.name == "custom" else setup.rules.name]
    words += [f"--{setup.unit}", str(setup.deals)]
    words += ["--out", "LEAGUE"] if is_public and setup.is_league else ["--seed", str(setup.seed)]
    words += [] if setup.seating == MIXED else ["--seating", setup.seating]
    words += ["--batch", str(setup.batch)] if setup.batch else []
    if setup.keep_going:
        words += ["--keep-going", "--move-timeout", f"{setup.move_timeout or math.inf:g}"]
    return command_line(["kafa", *words])


def setup_fields(setup: Setup) -> dict[str, Any]:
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
        **estimate_fields(margin=pair.margin, win_margin=pair.win_margin),
        "significant": pair.lead.is_significant,
        "deals_to_settle": pair.deals_to_settle,
        "verdict": verdict(pair),
        **estimate_fields(swept_hands=pair.swept_hands),
        "agents": [
            _agent_fields(agent, pair.setup)
            | (estimate_fields(margin=margin) if pair.is_mixed else {})
            for agent, margin in zip(pair.agents, pair.margins, strict=True)
        ],
    }


def _comparison_fields(result: Comparison) -> dict[str, Any]:
    found = {
        "hands": result.hands,
        **estimate_fields(difference=result.difference, win_difference=result.win_difference),
        "significant": result.lead.is_significant,
        "negligible": result.negligible,
        "too_small_to_matter": result.is_negligible,
        "played_alike": result.played_alike,
        "deals_to_settle": result.deals_to_settle,
        "verdict": verdict(result),
        "agents": [_agent_fields(agent, result.setup) for agent in result.agents],
        "field": _agent_fields(result.opponent, result.setup),
    }
    if isinstance(result, SeedComparison):
        return found | {"seeds_to_settle": result.seeds_to_settle}
    return found | {
        "shared_hands": result.shared_hands,
        "parted_hands": result.parted_hands,
        "positions": [
            {
                "swing": divergence.swing,
                "deal": divergence.deal,
                "seating": divergence.seating,
                "hand": divergence.hand,
                "cards": [list(map(card_name, cards)) for cards in divergence.cards],
                "scores": list(map(list, divergence.scores)),
                "position": position_of(divergence.view),
            }
            for divergence in result.partings
        ],
    }


def _agent_fields(agent: Participant, setup: Setup) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in ((field.name, getattr(agent, field.name)) for field in fields(agent)):
        if isinstance(value, Estimate):
            found |= estimate_fields(**{name: value})
        elif name.startswith("penalty_by_"):
            found[name] = {
                part: estimate_fields(penalty_per_hand=each) for part, each in value.items()
            }
        elif name == "runs":
            found["seeds"] = [run.margin.value for run in value]
            found[name] = [_agent_fields(run, setup) for run in value]
        elif name == "score_counts":
            found[name] = {str(score): times for score, times in value.items()}
        elif name == "first_fault":
            found |= {name: value and asdict(value)} if setup.keep_going else {}
        elif name == "retired":
            found |= {name: value} if setup.keep_going else {}
        elif name == "sha256" or not (value is None or name == "is_trained"):
            found[name] = value
    return found


def estimate_fields(**estimates: Estimate | None) -> dict[str, Any]:
    """Each as `name` and `name_ci95`. JSON has no infinity, so an open end is null."""
    found: dict[str, Any] = {}
    for name, estimate in estimates.items():
        if estimate is not None:
            ends = [end if math.isfinite(end) else None for end in (estimate.low, estimate.high)]
            found |= {name: estimate.value, f"{name.removesuffix('_per_hand')}_ci95": ends}
    return found
