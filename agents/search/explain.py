"""The figures behind the expert's advice: what each move is expected to bring, and why.

Everything here reads the `Outcomes` of one info state, whose K moves were rolled out in the same
D deals. Differences are paired by deal, so most of the luck cancels.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import stdtrit

from kafa.agents.search.candidates import Priors
from kafa.agents.search.lookahead import Outcomes, hand_points
from kafa.agents.search.values import Figures, plays_for_match
from kafa.envs.cards import NUM_SEATS, Card, cards_in
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.engine.table import NO_SEAT, PASSING, InfoStates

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
    "takes_jack": "takes J♦",
    "takes_trick": "takes this trick",
}
_LEAST_GAP = 0.02  # Between two shares of deals that are worth telling apart.
_LEAST_TRICK_GAP = 0.25
_LEAST_EXPLAINED = (
    0.35  # The part of two moves' difference in value that a named event must explain.
)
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
            return f"{_EVENTS[self.code]} in {self.value:.0%} of deals, against {self.other:.0%}"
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
    measure: Measure = "points"
    """What tells the options apart."""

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
    info, moves = outcomes.root[0], outcomes.moves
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
        reason = reason_for(outcomes, slot, against, chances)
        if reason.code != "same" and slot not in behind and against not in behind:
            value, other = np.average(points[[slot, against]], 1, chances).tolist()
            return Reason("close", value, other, cards_of(against))
        return replace(reason, against=cards_of(against))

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
    return Appraisal(tuple(options), points.shape[1], chances is not None, measure)


def _estimate(figures: Figures, chances: Figures | None, swing: float) -> tuple[float, float]:
    """The mean, and the half-width of its 95% interval.

    That allows for one more deal, `swing` away, so a sample that never varied is not called sure.
    """
    mean, deals = float(np.average(figures, weights=chances)), len(figures)
    if chances is not None:
        return mean, 0.0
    variance = figures.var(ddof=1) + swing**2 / deals
    return mean, float(stdtrit(deals - 1, 0.975) * np.sqrt(variance / deals))


def reason_for(
    outcomes: Outcomes, slot: int, against: int, chances: Figures | None = None
) -> Reason:
    """What most sets the move in `slot` apart from the one in `against`.

    It always points the same way as the moves' values do. `chances` weigh the deals.
    """
    pair = outcomes.of([slot, against])
    info, other_cards = pair.root[0], cards_in(int(pair.moves[1]))
    seat, scores = int(info["turn"]), pair.endings["scores"]

    def compare(code: str, figures: np.ndarray) -> Reason:
        value, other = np.average(figures, 1, chances).tolist()
        return Reason(code, value, other, other_cards)

    if (scores[0] == scores[1]).all():
        return compare("same", pair.points())
    values = compare("values", pair.values())
    gain = values.value - values.other

    def explained(reason: Reason, worth: float, least_gap: float = _LEAST_GAP) -> float:
        """The part of the gain that this figure explains, if a unit of it is `worth` so much."""
        gap = reason.value - reason.other
        return gap * worth / gain if gain and abs(gap) >= least_gap else 0.0

    events = [(compare(code, happens), worth) for code, happens, worth in _events(pair)]
    event, worth = max(events, key=lambda event: explained(*event))
    if explained(event, worth) >= _LEAST_EXPLAINED:
        return event

    rivals = [rival for rival in range(NUM_SEATS) if rival != seat]
    leader = min(rivals, key=lambda rival: int(info["totals"][rival] + info["points"][rival]))
    own = compare("own_points", pair.points())
    theirs = compare("rival_points", scores[..., leader])
    trick = compare("takes_trick", pair.endings["trick_taker"] == seat)
    is_match = plays_for_match(info)
    if is_match and explained(theirs, 1, 0) > 2 * max(explained(own, -1, 0), 0):
        return theirs
    if info["phase"] != PASSING and explained(trick, -1, _LEAST_TRICK_GAP) > 0:
        return trick
    if explained(own, -1, 0) > 0:
        return own
    chance = compare("win_chance", pair.win_chances())
    return chance if is_match and explained(chance, 1, 0) > 0 else compare("margin", pair.margins())


def _events(pair: Outcomes) -> list[tuple[str, np.ndarray, float]]:
    """Each event, the deals in which it happens, and roughly what it is worth in margin."""
    info = pair.root[0]
    seat, rules, moon = info["turn"], info["rules"], float(hand_points(pair.root))
    in_margin, is_plain = NUM_SEATS / (NUM_SEATS - 1), pair.endings["shooter"] == NO_SEAT
    events = [
        ("shoots_moon", pair.endings["shooter"] == seat, moon * in_margin),
        ("rival_shoots_moon", ~is_plain & (pair.endings["shooter"] != seat), -moon / 2),
        (
            "takes_queen",
            is_plain & (pair.endings["queen_taker"] == seat),
            -rules["queen_points"] * in_margin,
        ),
        ("takes_jack", pair.endings["jack_taker"] == seat, -rules["jack_points"] * in_margin),
    ]
    if plays_for_match(info):
        loses = pair.loses_match()
        events += [
            ("loses_match", loses, -2 * moon),
            ("wins_match", pair.match().is_over & ~loses, 2 * moon),
        ]
    return events
