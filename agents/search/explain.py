"""What each move of one position is expected to bring, how sure that is, and why."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from kafa.agents.search.lookahead import (
    Figures,
    Outcomes,
    Priors,
    equivalent_cards,
    hand_points,
    plays_for_match,
)
from kafa.envs.cards import NUM_SEATS, Card, cards_in
from kafa.envs.engine.table import NO_SEAT, PASSING

# Why one move is better or worse than another, as read from their rollouts.

_SHARE_TEXTS = {
    "loses_match": "loses the match with this hand",
    "wins_match": "wins the match with this hand",
    "shoots_moon": "shoots the moon",
    "rival_shoots_moon": "lets a rival shoot the moon",
    "takes_queen": "takes Q♠",
    "takes_jack": "takes J♦",
    "takes_trick": "takes this trick",
}
_LEAST_GAP = 0.02  # Between two shares of deals that are worth telling apart.
_LEAST_EXPLAINED = 0.35  # Of the moves' difference in value, by an event that is named for it.
_TRICK_GAP = 0.25


@dataclass(frozen=True)
class Reason:
    code: str
    """A key of `_SHARE_TEXTS`, whose figures are shares of deals; or else `own_points`,
    `rival_points` (of the rival with the lowest total) or `same`, whose figures are points."""
    value: float
    other: float
    """The same figure for the move `against`."""
    against: tuple[Card, ...]

    @property
    def text(self) -> str:
        if self.code in _SHARE_TEXTS:
            return (
                f"{_SHARE_TEXTS[self.code]} in {self.value:.0%} of deals, against {self.other:.0%}"
            )
        if self.code == "same":
            return "in every deal, ends the same"
        digits = 1 if abs(self.value - self.other) >= 0.1 else 2
        verb = "scores" if self.code == "own_points" else "leaves the best-placed rival"
        return f"{verb} {self.value:.{digits}f} points on average, against {self.other:.{digits}f}"


def reason_for(
    outcomes: Outcomes, row: int, slot: int, against: int, chances: Figures | None = None
) -> Reason:
    """What most sets one of an info state's moves apart from another. `chances` weigh the deals.

    An event is named only if it points the same way as the moves' values do.
    """
    one, slots = outcomes.of(row), [slot, against]
    pair = Outcomes(one.info_states, one.moves[:, slots], one.endings[:, slots])
    info, other_cards = pair.info_states[0], cards_in(int(pair.moves[0, 1]))

    def told(code: str, figures: np.ndarray) -> Reason:
        value, other = np.average(figures[0], 1, chances).tolist()
        return Reason(code, value, other, other_cards)

    if (pair.scores[0, 0] == pair.scores[0, 1]).all():
        return told("same", pair.points())
    values = told("", pair.values())
    gain = values.value - values.other

    def explained(reason: Reason, worth: float) -> float:
        gap = reason.value - reason.other
        return gap * worth / gain if gain and abs(gap) >= _LEAST_GAP else 0.0

    events = [(told(code, happens), worth) for code, happens, worth in _events(pair)]
    reason, worth = max(events, key=lambda event: explained(*event))
    if explained(reason, worth) >= _LEAST_EXPLAINED:
        return reason

    seat, own = int(info["turn"]), told("own_points", pair.points())
    rivals = [rival for rival in range(NUM_SEATS) if rival != seat]
    leader = min(rivals, key=lambda rival: int(info["totals"][rival] + info["points"][rival]))
    theirs = told("rival_points", pair.scores[..., leader])
    if plays_for_match(pair.info_states)[0] and (
        (theirs.value - theirs.other) * gain > max((own.other - own.value) * gain, 0) * 2
    ):
        return theirs
    trick = told("takes_trick", pair.trick_taker == seat)
    is_telling = info["phase"] != PASSING and abs(trick.value - trick.other) >= _TRICK_GAP
    return trick if is_telling and (trick.value - trick.other) * gain < 0 else own


def _events(pair: Outcomes) -> list[tuple[str, np.ndarray, float]]:
    """Each event, where it happens, and roughly what it is worth to the seat in margin."""
    info = pair.info_states[0]
    seat, rules, moon = info["turn"], info["rules"], float(hand_points(pair.info_states))
    in_margin, is_plain = NUM_SEATS / (NUM_SEATS - 1), pair.shooter == NO_SEAT
    events = [
        ("shoots_moon", pair.shooter == seat, moon * in_margin),
        ("rival_shoots_moon", ~is_plain & (pair.shooter != seat), -moon / 2),
        ("takes_queen", is_plain & (pair.queen_taker == seat), -rules["queen_points"] * in_margin),
        ("takes_jack", pair.jack_taker == seat, -rules["jack_points"] * in_margin),
    ]
    if plays_for_match(pair.info_states)[0]:
        loses = pair.loses_match()
        events += [
            ("loses_match", loses, -2 * moon),
            ("wins_match", pair.ends_match() & ~loses, 2 * moon),
        ]
    return events


# What each move of one position is expected to bring, how sure that is, and why.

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
    """From the outcomes of one info state, whose deals are a sample unless they have `chances`.

    `priors`, by card, put the cards of a pass in the policy's order.
    """
    info, moves = outcomes.info_states[0], outcomes.moves[0]
    values = np.average(outcomes.values()[0], 1, chances)
    slots = sorted(np.flatnonzero(moves).tolist(), key=lambda slot: (slot != chosen, -values[slot]))
    points, wins, margins = outcomes.points()[0], outcomes.win_chances()[0], outcomes.margins()[0]
    swing, win_swing = (
        hand_points(outcomes.info_states) / 2,
        max(np.ptp(wins[slots]) / 2, _LEAST_SWING),
    )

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
        if info["phase"] != PASSING:
            if slot == chosen:
                reason = why(slot, slot)
            twins = cards_in(equivalent_cards(info, cards[0]) & ~moves[slot])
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
