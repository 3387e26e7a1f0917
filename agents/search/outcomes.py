"""How rolled-out hands ended, and what each ending is worth to the seat that was to act."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.moves import Moves
from kafa.agents.search.win_chances import chances_of
from kafa.envs.cards import HAND_SIZE, NUM_SEATS
from kafa.envs.engine.cardsets import ALL_HEARTS, JACK, PENALTY_CARDS, QUEEN
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.scoring import points_in, sweeper
from kafa.envs.engine.table import MOON_NONE, NO_SEAT, Indices, Sights, Tables, rules_of

Figures: TypeAlias = NDArray[np.float64]

ENDING = np.dtype(
    [
        ("scores", np.int16, NUM_SEATS),
        ("queen_taker", np.int8),
        ("jack_taker", np.int8),
        ("shooter", np.int8),
        ("trick_taker", np.int8),
    ]
)
NO_ENDING = np.array(((0,) * NUM_SEATS, NO_SEAT, NO_SEAT, NO_SEAT, NO_SEAT), ENDING)

_MARGIN_SHARE = 0.02  # Points still choose among moves that the match does not tell apart.
_LEAST_SWING = 1e-3  # A smaller spread of win chances says more of the estimate than of the match.


@dataclass(frozen=True)
class Outcomes:
    """K moves of each of S sights, played out in the same D deals. Seats are absolute.

    Every array is (S, K, D), and `scores` has the four seats as a further axis.
    """

    sights: Sights
    moves: Moves
    endings: NDArray[np.void]

    @property
    def scores(self) -> NDArray[np.int16]:
        return self.endings["scores"]

    @property
    def queen_taker(self) -> NDArray[np.int8]:
        return self.endings["queen_taker"]

    @property
    def jack_taker(self) -> NDArray[np.int8]:
        return self.endings["jack_taker"]

    @property
    def shooter(self) -> NDArray[np.int8]:
        """-1 where nobody shot the moon."""
        return self.endings["shooter"]

    @property
    def trick_taker(self) -> NDArray[np.int8]:
        """Of the trick in play; during the pass, of the first one."""
        return self.endings["trick_taker"]

    def of(self, row: int) -> "Outcomes":
        """Those of one sight."""
        return Outcomes(Sights(self.sights[[row]]), self.moves[[row]], self.endings[[row]])

    def points(self) -> Figures:
        """The seat's own score for the hand."""
        return self._own(self.scores)

    def margins(self) -> Figures:
        """The rivals' mean score minus the seat's own."""
        own = self.points()
        return np.asarray((self.scores.sum(3) - own) / (NUM_SEATS - 1) - own)

    def totals(self) -> NDArray[np.int64]:
        """(S, K, D, 4): the match totals once the hand is added."""
        return np.asarray(self.sights["totals"].astype(np.int64)[:, None, None] + self.scores)

    def ends_match(self) -> NDArray[np.bool_]:
        limits = self.sights["rules"]["match_points"][:, None, None]
        return np.asarray(self.totals().max(3) >= limits)

    def loses_match(self) -> NDArray[np.bool_]:
        """Where the match ends with this hand, and the seat is beaten."""
        totals = self.totals()
        return np.asarray(self.ends_match() & (self._own(totals) > totals.min(3)))

    def win_chances(self) -> Figures:
        """The seat's share of the match, once the hand is added to its totals."""
        used, chances = self.moves != 0, np.zeros(self.scores.shape)
        chances[used] = _chances(self.sights, self.totals()[used])
        return self._own(chances)

    def values(self) -> Figures:
        """What the expert maximises: the win chance, priced in points of margin.

        At totals of 0, which is how single hands are played, that is the margin itself.
        """
        values = self.margins()
        rows = np.flatnonzero(plays_for_match(self.sights))
        if len(rows):
            part = Outcomes(Sights(self.sights[rows]), self.moves[rows], self.endings[rows])
            in_points = part.win_chances() / _price_of_a_point(part.sights)[:, None, None]
            values[rows] += (1 - _MARGIN_SHARE) * (in_points - values[rows])
        return values

    def _own(self, by_seat: NDArray[np.generic]) -> Figures:
        seats = self.sights["turn"]
        return by_seat[np.arange(len(seats)), :, :, seats].astype(np.float64)


def plays_for_match(sights: Sights) -> NDArray[np.bool_]:
    """Where some total is not 0, or the limit is so low that one hand can reach it."""
    is_short = sights["rules"]["match_points"] <= hand_points(sights)
    return np.asarray(sights["totals"].any(1) | is_short)


def hand_points(sights: Sights) -> int:
    """What the penalty cards cost together, under the rules that these sights share."""
    return points_in(sights[0]["rules"], PENALTY_CARDS) if len(sights) else 0


@kernel
def read_endings(tables: Tables, tricks: Indices, endings: NDArray[np.void]) -> None:
    """Write how each finished table ended, and who took its trick number `tricks[row]`."""
    for row in range(len(tables)):
        table, ending = tables[row], endings[row]
        for seat in range(NUM_SEATS):
            ending.scores[seat] = table.points[seat]
            if table.taken[seat] & QUEEN:
                ending.queen_taker = seat
            if table.taken[seat] & JACK:
                ending.jack_taker = seat
        ending.shooter = NO_SEAT if table.rules.moon == MOON_NONE else sweeper(table)
        ending.trick_taker = table.winning_seat
        if tricks[row] < HAND_SIZE - 1:
            ending.trick_taker = table.players[(tricks[row] + 1) * NUM_SEATS]


def _chances(sights: Sights, totals: NDArray[np.int64]) -> Figures:
    if not totals.size:
        return np.zeros(totals.shape)
    return chances_of(totals.reshape(-1, NUM_SEATS), rules_of(sights[0])).reshape(totals.shape)


def _price_of_a_point(sights: Sights) -> Figures:
    """The win chance that a point of margin is worth at each sight's totals, over typical hands."""
    hearts = points_in(sights[0]["rules"], ALL_HEARTS)
    seats = np.eye(NUM_SEATS, dtype=np.int64)
    typical = seats[:, None] * (hand_points(sights) - hearts) + seats[None] * hearts
    endings = np.zeros((len(sights), 1, NUM_SEATS**2), ENDING)
    endings["scores"] = typical.reshape(-1, NUM_SEATS)
    hands = Outcomes(sights, np.ones((len(sights), 1), np.int64), endings)
    swing = np.maximum(hands.win_chances().std((1, 2)), _LEAST_SWING)
    return np.asarray(swing / hands.margins().std((1, 2)))
