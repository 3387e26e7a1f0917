"""HTML pages, in which users' text stays text: the tournament's report, and its plots' scales."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import permutations
from typing import Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from kafa.envs.cards import NUM_SEATS
from kafa.eval.report import figures
from kafa.eval.report.json_format import repeat_command
from kafa.eval.results import Tournament
from kafa.eval.statistics import Estimate
from kafa.eval.tally import NEAR_MISS_CARDS

_MOST_TICKS = 6
_MOST_BARS = 45
_SIDE_MARGIN = 5


def to_html(tournament: Tournament) -> str:
    """The page that `--report` writes."""
    setup, agents = tournament.setup, [standing.agent for standing in tournament.ranking]
    scores = {standing.agent.name: standing.score for standing in tournament.ranking}
    grid = {names: tournament.head_to_head(*names) for names in permutations(scores, 2)}
    # A retired bot's forfeits would flatten every scale.
    active = {each.name: scores[each.name] for each in agents if not each.retired} or scores
    level = 1 / NUM_SEATS if setup.is_match else 0.0  # The score of an agent among its equals.
    return render(
        "report/templates/tournament.html",
        tournament=tournament,
        setup=setup,
        agents=agents,
        scores=scores,
        active=active,
        grid=grid,
        level=level,
        widest=max((abs(grid[each].value - level) for each in permutations(active, 2)), default=0),
        bins=Bins({agent.name: agent.score_counts for agent in agents if agent.name in active}),
        rates={
            title: {agent.name: getattr(agent, field) for agent in agents}
            for title, field in figures.rare_rates(setup).items()
        },
        command=repeat_command(tournament, is_public=True),
        near_miss_cards=NEAR_MISS_CARDS,
        figures=figures,
        show_score=partial(figures.score_text, setup=setup),
    )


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
