"""The expert's advice as Python objects, read from the records that options.py writes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from kafa.agents.clauses import CLAUSE, MAX_CLAUSES
from kafa.agents.purpose import Clause, Purpose, purpose_by
from kafa.agents.purpose_rules import natural_move
from kafa.agents.search.forecasts import REASON, forecasts_of, telling_figure, write_reason
from kafa.agents.search.lookahead import Outcomes, paths_for
from kafa.agents.search.options import FIGURES, MAX_OPTIONS, OPTION, Rollouts, write_options
from kafa.agents.search.values import Figures
from kafa.agents.search.win_chances import score_paths
from kafa.envs.cards import Card, cards_in, to_card_set
from kafa.envs.engine.table import InfoStates, rules_of

Measure: TypeAlias = Literal["points", "win_chance"]


@dataclass(frozen=True)
class Reason:
    """What most sets a move apart from the move `against`. docs/advice.md lists the codes."""

    clause: Clause
    value: float
    other: float
    """The same figure for the move `against`."""
    against: tuple[Card, ...]

    @classmethod
    def of(cls, record: Any, against: tuple[Card, ...]) -> Self:
        value, other = record[["value", "other"]].tolist()
        return cls(Clause.of(record["clause"]), value, other, against)

    @property
    def code(self) -> str:
        return self.clause.code

    @property
    def text(self) -> str:
        return self.clause.sentence("en")


@dataclass(frozen=True)
class Option:
    """A move's means over the deals. A `ci95` is a half-width, and 0 when no deal was left out."""

    cards: tuple[Card, ...]
    """One card or, during the pass, all those still to give."""
    expected_points: float
    """The seat's own score for the whole hand."""
    points_ci95: float
    win_chance: float
    win_chance_ci95: float
    loss: float
    """The margin that it gives up to the first option, in the same deals."""
    loss_ci95: float
    reason: Reason | None
    """Against the first option, whose own is against the nearest that does worse."""
    is_worse: bool
    """Whether it is clearly worse than the first option, by the appraisal's measure."""

    @classmethod
    def of(cls, record: Any) -> Self:
        against = _listed(record["reason"]["against"])
        return cls(
            _listed(record["cards"]),
            **{name: float(record[name]) for name in FIGURES},
            reason=Reason.of(record["reason"], against) if against else None,
            is_worse=bool(record["is_worse"]),
        )


@dataclass(frozen=True)
class Appraisal:
    options: tuple[Option, ...]
    """The expert's choice, then the others from best to worst."""
    deals: int
    is_exact: bool
    """Whether those are all the deals that fit."""
    measure: Measure
    """What tells the options apart."""
    purpose: Purpose
    """What the first is for."""
    danger: Option | None
    """The costliest of the options that are clearly worse."""
    outcomes: Outcomes = field(repr=False, compare=False)
    chances: Figures = field(repr=False, compare=False)
    """The weight of each deal."""

    @classmethod
    def of(cls, root: InfoStates, rollouts: Rollouts) -> Self:
        purpose, records = np.zeros(MAX_CLAUSES, CLAUSE), np.zeros(MAX_OPTIONS, OPTION)
        paths = score_paths(rules_of(root[0]))
        is_by_chance = write_options(root, rollouts, paths, purpose, records)
        return cls(
            tuple(Option.of(record) for record in records if record["cards"][0]),
            len(rollouts.chances),
            rollouts.is_exact,
            "win_chance" if is_by_chance else "points",
            Purpose.of(purpose),
            next((Option.of(record) for record in records if record["is_danger"]), None),
            Outcomes(root, rollouts.moves, rollouts.endings),
            rollouts.chances,
        )

    def purpose_over(self, cards: Iterable[Card]) -> Purpose:
        """What the first option does that the option with these cards does not."""
        root, moves = self.outcomes.root, self.outcomes.moves.tolist()
        best, played = to_card_set(self.options[0].cards), to_card_set(cards)
        pair = self.outcomes.of([moves.index(best), moves.index(natural_move(root[0], played))])
        pair.moves[1] = played
        return compared(pair, self.chances)[1]


def compared(pair: Outcomes, chances: Figures) -> tuple[Reason, Purpose]:
    """What sets the second move apart, and what the first does that it does not."""
    root, reason = pair.root, np.zeros(1, REASON)[0]
    moves = np.array([natural_move(root[0], pair.moves[0]), pair.moves[1]])
    forecasts = forecasts_of(root, pair.endings, chances, paths_for(root))
    write_reason(root, pair.endings, forecasts, 1, 0, reason)
    cause = telling_figure(root, forecasts[1], forecasts[0])
    return Reason.of(reason, cards_in(moves[0])), purpose_by(root, moves, forecasts, cause)


def _listed(numbers: Any) -> tuple[Card, ...]:
    return tuple(numbers[1 : 1 + numbers[0]].tolist())
