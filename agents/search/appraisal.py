"""What each move of one position is expected to bring, how sure that is, and why."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from kafa.agents.search.moves import Priors, equivalent_cards
from kafa.agents.search.outcomes import Figures, Outcomes, hand_points
from kafa.agents.search.reasons import Reason, reason_for
from kafa.envs.cards import Card, cards_in
from kafa.envs.engine.table import PASSING

_LEAST_SWING = 0.05  # In win chance.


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
    """Against the first option, whose own is against the next that plays differently."""


@dataclass(frozen=True)
class Appraisal:
    options: tuple[Option, ...]
    """The expert's choice, then the others from best to worst."""
    deals: int
    is_exact: bool
    """Whether those are all the deals that fit."""


def appraisal_of(
    outcomes: Outcomes, chosen: int, priors: Priors, chances: Figures | None = None
) -> Appraisal:
    """From the outcomes of one sight, whose deals are a sample unless they have `chances`.

    `priors`, by card, put the cards of a pass in the policy's order.
    """
    sight, moves = outcomes.sights[0], outcomes.moves[0]
    values = np.average(outcomes.values()[0], 1, chances)
    slots = sorted(np.flatnonzero(moves).tolist(), key=lambda slot: (slot != chosen, -values[slot]))
    points, wins, margins = outcomes.points()[0], outcomes.win_chances()[0], outcomes.margins()[0]
    swing, win_swing = hand_points(outcomes.sights) / 2, max(np.ptp(wins[slots]) / 2, _LEAST_SWING)

    def cards_of(slot: int) -> tuple[Card, ...]:
        return tuple(sorted(cards_in(moves[slot]), key=lambda card: -priors[card]))

    def why(slot: int, against: int) -> Reason:
        return replace(reason_for(outcomes, 0, slot, against, chances), against=cards_of(against))

    options = []
    for slot in slots:
        against = chosen if slot != chosen else slots[min(1, len(slots) - 1)]
        figures = (
            *_estimate(points[slot], chances, swing),
            *_estimate(wins[slot], chances, win_swing),
            *_estimate(margins[chosen] - margins[slot], chances, swing * (slot != chosen)),
        )
        cards, reason = cards_of(slot), why(slot, against) if len(slots) > 1 else None
        options.append(Option(cards, *figures, reason))
        if sight["phase"] != PASSING:
            if slot == chosen:
                reason = why(slot, slot)
            twins = cards_in(equivalent_cards(sight, cards[0]) & ~moves[slot])
            options += [Option((twin,), *figures, reason) for twin in twins]
    return Appraisal(tuple(options), points.shape[1], chances is not None)


def _estimate(figures: Figures, chances: Figures | None, swing: float) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval.

    That allows for one more deal, `swing` away, so a sample that never varied is not called sure.
    """
    mean, deals = float(np.average(figures, weights=chances)), len(figures)
    if chances is not None:
        return mean, 0.0
    variance = figures.var(ddof=1) + swing**2 / deals
    return mean, float(stdtrit(deals - 1, 0.975) * np.sqrt(variance / deals))
