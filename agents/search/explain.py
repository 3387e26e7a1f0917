"""The figures behind the expert's advice: what each move is expected to bring, and why.

Everything here reads the `Outcomes` of one info state, whose K moves were rolled out in the same
D deals. Differences are paired by deal, so most of the luck cancels.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import stdtrit

from kafa.agents.clauses import Figure, Forecasts, percent
from kafa.agents.purpose import Purpose, purpose_by
from kafa.agents.purpose_rules import natural_card
from kafa.agents.search.candidates import Priors
from kafa.agents.search.forecasts import forecasts_of, telling_figure
from kafa.agents.search.lookahead import Outcomes, hand_points
from kafa.agents.search.values import Figures, plays_for_match
from kafa.agents.search.win_chances import NO_PATHS, score_paths
from kafa.envs.cards import Card, CardSet, cards_in, to_card_set
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.engine.table import PASSING, InfoStates, rules_of

Measure: TypeAlias = Literal["points", "win_chance"]

NOTABLE_LOSS = 0.02
"""As a share of the points in a hand: half a point in Maça Kızı."""
NOTABLE_CHANCE = 0.01

_EVENTS = {
    "loses_match": "loses the match with this hand",
    "wins_match": "wins the match with this hand",
    "shoots_moon": "shoots the moon",
    "rival_shoots_moon": "lets a rival shoot the moon",
    "takes_queen": "takes Q♠",
    "pays_for_queen": "takes Q♠ and misses the moon",
    "takes_jack": "takes J♦",
    "takes_trick": "takes this trick",
}
_LEAST_CHANCE_SWING = 0.05
_LEAST_SHOWN = {"points": 0.1, "win_chance": 0.005}  # A smaller cost would be rounded to nothing.


@dataclass(frozen=True)
class Reason:
    """What most sets a move apart from the move `against`. docs/advice.md lists the codes."""

    code: str
    value: float
    other: float
    """The same figure for the move `against`."""
    against: tuple[Card, ...]

    @property
    def is_event(self) -> bool:
        """Whether it names something that happens. The other codes only restate the cost."""
        return self.code in _EVENTS

    @property
    def text(self) -> str:
        if self.is_event:
            value, other = percent(self.value), percent(self.other)
            return f"{_EVENTS[self.code]} in {value}% of deals, against {other}%"
        digits = 1 if abs(self.value - self.other) >= 0.1 else 2
        means = f"{self.value:.{digits}f} points on average, against {self.other:.{digits}f}"
        return {
            "same": "in every deal, ends the same",
            "close": "plays about as well",
            "win_chance": f"has a win chance of {self.value:.1%}, against {self.other:.1%}",
            "margin": f"has a margin of {means}",
            "own_points": f"scores {means}",
            "rival_points": f"gives the rival with the lowest total {means}",
        }[self.code]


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
    is_worse: bool = False
    """Whether it is clearly worse than the first option, by the appraisal's measure."""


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
    outcomes: Outcomes = field(repr=False, compare=False)
    chances: Figures | None = field(repr=False, compare=False)
    """Of each deal, where all were listed."""

    def purpose_over(self, cards: Iterable[Card]) -> Purpose:
        """What the first option does that the option with these cards does not."""
        root, moves = self.outcomes.root, self.outcomes.moves.tolist()
        best, played = to_card_set(self.options[0].cards), to_card_set(cards)
        slots = [moves.index(as_a_player_would(root, move)) for move in (best, played)]
        return purpose_by(root, best, _forecasts(self.outcomes.of(slots), self.chances), 0, played)

    @property
    def danger(self) -> Option | None:
        """The costliest of the options that are clearly worse."""
        return max(
            (option for option in self.options if option.is_worse),
            key=lambda option: option.loss if self.measure == "points" else -option.win_chance,
            default=None,
        )


def choose_measure(info_states: InfoStates, costs: Iterable[tuple[float, float]]) -> Measure:
    """How to state the `costs`, each a loss in margin and in win chance, of one seat in one hand.

    Points are easier to read. They mislead once this hand can end the match, and wherever a move
    costs win chance without costing points. To a seat that can hardly win, they are all there is.
    """
    info, stake = info_states[0], hand_points(info_states)
    can_end = info["totals"].max() + stake >= info["rules"]["match_points"]
    points_mislead = any(
        chance >= NOTABLE_CHANCE and (can_end or loss < NOTABLE_LOSS * stake)
        for loss, chance in costs
    )
    return "win_chance" if points_mislead and plays_for_match(info) else "points"


def appraisal_of(
    outcomes: Outcomes, chosen: int, priors: Priors, chances: Figures | None = None
) -> Appraisal:
    """`chosen` is the slot of the expert's move. The deals are a sample unless they have `chances`.

    `priors`, by card, put the cards of a pass in the policy's order.
    """
    root, forecasts = outcomes.root, _forecasts(outcomes, chances)
    info, moves = root[0], [as_a_player_would(root, move) for move in outcomes.moves.tolist()]
    values, margins = outcomes.values(), outcomes.margins()  # (K, D), as are the next two.
    points, wins = outcomes.points(), outcomes.win_chances()
    mean_values, mean_wins = np.average(values, 1, chances), np.average(wins, 1, chances)
    others = sorted({*range(len(moves))} - {chosen}, key=lambda s: (-mean_values[s], s))
    # The expert leaves the policy's move only on evidence, so another may lead by a little.
    behind = [slot for slot in others if mean_values[slot] < mean_values[chosen]]
    swing = hand_points(outcomes.root) / 2
    win_swing = max(np.ptp(wins[[chosen, *others]]) / 2, _LEAST_CHANCE_SWING)

    def cards_of(slot: int) -> tuple[Card, ...]:
        return tuple(sorted(cards_in(moves[slot]), key=lambda card: -priors[card]))

    def why(slot: int, against: int) -> Reason:
        reason = _reason(outcomes, forecasts, slot, against, cards_of(against))
        if reason.code != "same" and slot not in behind and against not in behind:
            value, other = np.average(points[[slot, against]], 1, chances).tolist()
            return Reason("close", value, other, cards_of(against))
        return reason

    def loss_of(slot: int, figures: Figures) -> tuple[float, float]:
        return _estimate(figures[chosen] - figures[slot], chances, swing * (slot != chosen))

    def is_clear(slot: int, figures: Figures) -> bool:
        loss, ci95 = loss_of(slot, figures)
        return slot in behind and loss > ci95

    costs = {
        slot: (loss_of(slot, margins)[0], mean_wins[chosen] - mean_wins[slot]) for slot in behind
    }
    measure = choose_measure(outcomes.root, (costs[s] for s in behind if is_clear(s, values)))
    figures, column = (margins, 0) if measure == "points" else (values, 1)

    options = []
    for slot in [chosen, *others]:
        against = chosen if slot != chosen else next(iter(behind + others), None)
        option = Option(
            cards_of(slot),
            *_estimate(points[slot], chances, swing),
            *_estimate(wins[slot], chances, win_swing),
            *loss_of(slot, margins),
            reason=None if against is None else why(slot, against),
            is_worse=is_clear(slot, figures) and bool(costs[slot][column] >= _LEAST_SHOWN[measure]),
        )
        options.append(option)
        if info["phase"] != PASSING:
            # Equivalent cards were rolled out as one.
            reason = why(slot, slot) if slot == chosen else option.reason
            twins = cards_in(equivalent_cards(info, option.cards[0]) & ~moves[slot])
            options += [replace(option, cards=(twin,), reason=reason) for twin in twins]
    purpose, named = (
        purpose_by(root, moves[chosen], forecasts, chosen),
        replace(outcomes, moves=np.array(moves)),
    )
    return Appraisal(
        tuple(options), points.shape[1], chances is not None, measure, purpose, named, chances
    )


def _estimate(figures: Figures, chances: Figures | None, swing: float) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval.

    That allows for one more deal, `swing` away, so a sample that never varied is not called sure.
    """
    mean, deals = float(np.average(figures, weights=chances)), len(figures)
    if chances is not None:
        return mean, 0.0
    variance = figures.var(ddof=1) + swing**2 / deals
    return mean, float(stdtrit(deals - 1, 0.975) * np.sqrt(variance / deals))


def compared(outcomes: Outcomes, played: int, best: int) -> tuple[Reason, Purpose]:
    """What sets the move in slot `played` apart, and what `best` does that it does not."""
    pair = outcomes.of([played, best])
    forecasts, (worse, better) = _forecasts(pair, None), pair.moves.tolist()
    better = as_a_player_would(pair.root, better)
    reason = _reason(pair, forecasts, 0, 1, cards_in(better))
    return reason, purpose_by(pair.root, better, forecasts, 1, worse)


def as_a_player_would(root: InfoStates, move: CardSet) -> CardSet:
    """The same move, by the card that a player would choose of those that are equivalent."""
    return move if root[0]["phase"] == PASSING else 1 << natural_card(root[0], cards_in(move)[0])


def _forecasts(outcomes: Outcomes, chances: Figures | None) -> Forecasts:
    root, endings = outcomes.root, outcomes.endings
    paths = score_paths(rules_of(root[0])) if plays_for_match(root[0]) else NO_PATHS
    return forecasts_of(
        root, endings, np.ones(endings.shape[1]) if chances is None else chances, paths
    )


def _reason(
    outcomes: Outcomes, forecasts: Forecasts, slot: int, against: int, cards: tuple[Card, ...]
) -> Reason:
    one, other, scores = forecasts[slot], forecasts[against], outcomes.endings["scores"]
    is_same = (scores[slot] == scores[against]).all()
    figure = Figure.own_points if is_same else Figure(telling_figure(outcomes.root, one, other))
    return Reason(
        "same" if is_same else figure.name, float(one[figure]), float(other[figure]), cards
    )
