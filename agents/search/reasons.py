"""Why one move is better or worse than another, as read from their rollouts."""

from dataclasses import dataclass

import numpy as np

from kafa.agents.search.outcomes import Figures, Outcomes, hand_points, plays_for_match
from kafa.envs.cards import NUM_SEATS, Card, cards_in
from kafa.envs.engine.table import NO_SEAT, PASSING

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
    """What most sets one of a sight's moves apart from another. `chances` weigh the deals.

    An event is named only if it points the same way as the moves' values do.
    """
    one, slots = outcomes.of(row), [slot, against]
    pair = Outcomes(one.sights, one.moves[:, slots], one.endings[:, slots])
    sight, other_cards = pair.sights[0], cards_in(int(pair.moves[0, 1]))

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

    seat, own = int(sight["turn"]), told("own_points", pair.points())
    rivals = [rival for rival in range(NUM_SEATS) if rival != seat]
    leader = min(rivals, key=lambda rival: int(sight["totals"][rival] + sight["points"][rival]))
    theirs = told("rival_points", pair.scores[..., leader])
    if plays_for_match(pair.sights)[0] and (
        (theirs.value - theirs.other) * gain > max((own.other - own.value) * gain, 0) * 2
    ):
        return theirs
    trick = told("takes_trick", pair.trick_taker == seat)
    is_telling = sight["phase"] != PASSING and abs(trick.value - trick.other) >= _TRICK_GAP
    return trick if is_telling and (trick.value - trick.other) * gain < 0 else own


def _events(pair: Outcomes) -> list[tuple[str, np.ndarray, float]]:
    """Each event, where it happens, and roughly what it is worth to the seat in margin."""
    sight = pair.sights[0]
    seat, rules, moon = sight["turn"], sight["rules"], float(hand_points(pair.sights))
    in_margin, is_plain = NUM_SEATS / (NUM_SEATS - 1), pair.shooter == NO_SEAT
    events = [
        ("shoots_moon", pair.shooter == seat, moon * in_margin),
        ("rival_shoots_moon", ~is_plain & (pair.shooter != seat), -moon / 2),
        ("takes_queen", is_plain & (pair.queen_taker == seat), -rules["queen_points"] * in_margin),
        ("takes_jack", pair.jack_taker == seat, -rules["jack_points"] * in_margin),
    ]
    if plays_for_match(pair.sights)[0]:
        loses = pair.loses_match()
        events += [
            ("loses_match", loses, -2 * moon),
            ("wins_match", pair.ends_match() & ~loses, 2 * moon),
        ]
    return events
