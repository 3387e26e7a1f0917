"""HTML pages, in which users' text stays text: each result's report, and its plots' scales."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import permutations
from typing import Any, Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from kafa.envs.cards import NUM_SEATS
from kafa.envs.position import position_of
from kafa.eval.report import figures
from kafa.eval.report.json_format import repeat_command
from kafa.eval.results import (
    AgentResult,
    Comparison,
    Evaluation,
    Result,
    SeedComparison,
    Setup,
    Tournament,
)
from kafa.eval.statistics import Estimate
from kafa.eval.tally import NEAR_MISS_CARDS

_MOST_TICKS = 6
_MOST_BARS = 45
_SIDE_MARGIN = 5


def to_html(result: Result) -> str:
    """The page that `--report` writes."""
    if isinstance(result, Evaluation):
        page, values = "evaluation", _evaluation_values(result)
    elif isinstance(result, Comparison):
        page, values = "comparison", _comparison_values(result)
    else:
        page, values = "tournament", _tournament_values(result)
    values |= {"result": result, "setup": result.setup, "figures": figures}
    command = repeat_command(result, is_public=True)
    return render(f"report/templates/{page}.html", command=command, **values)


def summary_html(result: Result) -> str:
    rows, lines = figures.summary(result)
    return render("report/templates/notebook.html", rows=rows, lines=lines)


def _evaluation_values(result: Evaluation) -> dict[str, Any]:
    agents = dict(zip(figures.side_labels(result.agents), result.agents, strict=True))
    scores = {label: each.win_rate or each.penalty_per_hand for label, each in agents.items()}
    return {"scores": scores} | _distributions(agents, result.setup)


def _comparison_values(result: Comparison) -> dict[str, Any]:
    labels = figures.side_labels(result.agents)
    margins = {label: each.margin for label, each in zip(labels, result.agents, strict=True)}
    runs = {}
    if isinstance(result, SeedComparison):
        sides = zip("AB", result.agents, strict=True)
        runs = {f"{side}: {run.name}": run for side, agent in sides for run in agent.runs}
    return {
        "margins": margins | {"A minus B": result.difference},
        "show_margin": partial(figures.points, sign="+"),
        "seeds": {label: run.margin for label, run in runs.items()},
        "positions": [json.dumps(position_of(each.view)) for each in result.partings],
        "players": [*(runs.values() or result.agents), result.opponent],
    }


def _tournament_values(tournament: Tournament) -> dict[str, Any]:
    setup, agents = tournament.setup, [standing.agent for standing in tournament.ranking]
    scores = {standing.agent.name: standing.score for standing in tournament.ranking}
    grid = {names: tournament.head_to_head(*names) for names in permutations(scores, 2)}
    # A retired bot's forfeits would flatten every scale.
    active = {each.name: scores[each.name] for each in agents if not each.retired} or scores
    level = 1 / NUM_SEATS if setup.is_match else 0.0  # The score of an agent among its equals.
    return _distributions({agent.name: agent for agent in agents}, setup) | {
        "agents": agents,
        "scores": scores,
        "active": active,
        "grid": grid,
        "level": level,
        "widest": max(
            (abs(grid[each].value - level) for each in permutations(active, 2)), default=0
        ),
        "show_score": partial(figures.score_text, setup=setup),
    }


def _distributions(agents: Mapping[str, AgentResult], setup: Setup) -> dict[str, Any]:
    active = {name: agent for name, agent in agents.items() if not agent.retired} or agents
    return {
        "bins": Bins({name: agent.score_counts for name, agent in active.items()}),
        "rates": {
            title: {name: getattr(agent, field) for name, agent in agents.items()}
            for title, field in figures.rare_rates(setup).items()
        },
        "near_miss_cards": NEAR_MISS_CARDS,
    }


def render(template: str, **values: object) -> str:
    """`template` is a path within `kafa.eval`, as are those that it extends or imports."""
    environment = Environment(
        loader=PackageLoader("kafa.eval", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shorten"], environment.globals["Axis"] = shorten, Axis
    environment.filters["without_position"] = partial(re.sub, r"\nPosition: \{.*\}", "")
    return environment.get_template(template).render(values)


def shorten(name: str, length: int = 26) -> str:
    """Long names are paths and commands, which differ at their ends."""
    return name if len(name) <= length else f"{name[:7]}…{name[8 - length :]}"


class Axis:
    """A scale across the plot, with ticks at round numbers. They are labelled times `unit`."""

    def __init__(self, low: float, high: float, unit: int = 1) -> None:
        self._low, self._high, self.unit = low, high if high > low else low + 1, unit
        rough = (self._high - low) / _MOST_TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
        first, last = math.ceil(low / step), math.floor(self._high / step)
        self.ticks: list[float] = [step * place for place in range(first, last + 1)]

    @classmethod
    def around(cls, estimates: Iterable[Estimate], level: float, unit: int) -> Self:
        ends = [end for each in estimates for end in (each.low, each.value, each.high, level)]
        return cls(min(filter(math.isfinite, ends)), max(filter(math.isfinite, ends)), unit)

    def at(self, value: float) -> float:
        """How far across the plot a value lies, in percent."""
        along = min(max((value - self._low) / (self._high - self._low), 0), 1)
        return round(_SIDE_MARGIN + along * (100 - 2 * _SIDE_MARGIN), 2)


class Bins:
    """How often each agent had each score in a hand, binned alike for all."""

    def __init__(self, counts: Mapping[str, Mapping[int, int]]) -> None:
        scores = [score for each in counts.values() for score in each]
        self.width = width = math.ceil((max(scores) - min(scores) + 1) / _MOST_BARS)
        low = min(scores) // width * width
        self.axis = Axis(low, max(scores) + width - 1)
        self.bar = 0.8 * (self.axis.at(low + width) - self.axis.at(low))
        self.shares = {name: self._shares(each) for name, each in counts.items()}
        self.tallest = max(max(each.values()) for each in self.shares.values())

    def _shares(self, counts: Mapping[int, int]) -> dict[int, float]:
        bins: Counter[int] = Counter()
        for score, times in counts.items():
            bins[score - score % self.width] += times
        return {start: times / bins.total() for start, times in bins.items()}
