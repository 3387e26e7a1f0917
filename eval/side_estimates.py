"""The figures that two sides' counts give, each with the interval that suits it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.bitboards import ALL_HEARTS
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import DIRECTION_CYCLE, DIRECTION_NAMES, new_tables
from kafa.envs.rules import Rules
from kafa.eval import tally as columns
from kafa.eval.duplicate_deals import SIDE_A, SIDE_B
from kafa.eval.statistics import Estimate, Moments, Ratio, Terms
from kafa.eval.tally import RANKING_COLUMNS, WHOLE_WIN, ratio_of

NEVER = Estimate(0.0, 0.0, 0.0)
"""What the rules forbid is the one thing known for certain."""
WIN_SWING = 1 / 4
"""One match of a deal that goes the other way moves a lead in win rate by about this much."""
_MARGIN = [(1.0, ratio_of(SIDE_B, columns.PENALTY)), (-1.0, ratio_of(SIDE_A, columns.PENALTY))]


def margin_swing(rules: Rules) -> float:
    """How far a margin moves, in the deal where one hand goes badly wrong."""
    return points_at_stake(rules) / 8


def points_at_stake(rules: Rules) -> int:
    """All that a hand can cost or pay: 26 in Maça Kızı."""
    return _hearts(rules) + rules.queen_points + _bonuses(rules)


@lru_cache
def _hearts(rules: Rules) -> int:
    return int(points_in(new_tables(rules)[0]["rules"], ALL_HEARTS))


def _bonuses(rules: Rules) -> int:
    return abs(rules.jack_points) + abs(rules.no_tricks_points)


@dataclass(frozen=True)
class Estimates:
    """Reads the moments of a `Tally`.

    The swings are about the least at which simulated intervals cover as they should.
    """

    moments: Moments
    rules: Rules

    def margin(self) -> Estimate:
        """B's penalty per hand minus A's: positive when A is the better."""
        return self.moments.combination(_MARGIN, self.margin_swing)

    @cached_property
    def margin_swing(self) -> float:
        return margin_swing(self.rules) / self._hands_per_episode(ratio_of(SIDE_A, columns.PENALTY))

    def penalty(self, side: int) -> Estimate:
        return self._points(ratio_of(side, columns.PENALTY), margin_swing(self.rules))

    def penalty_by_direction(self, side: int) -> dict[str, Estimate]:
        found = {}
        for direction in DIRECTION_CYCLE:
            hands = columns.HANDS_BY_DIRECTION + direction
            ratio = ratio_of(side, columns.PENALTY_BY_DIRECTION + direction, hands)
            if self.moments.sums[ratio.denominator]:
                found[DIRECTION_NAMES[direction]] = self._points(ratio, margin_swing(self.rules))
        return found

    def penalty_by_source(self, side: int) -> dict[str, Estimate]:
        rules = self.rules
        moon = points_at_stake(rules) * (rules.moon != "none")
        swings = {
            "hearts": (columns.FROM_HEARTS, _hearts(rules) / 12),
            "queen": (columns.FROM_QUEEN, rules.queen_points / 3),
            "moons": (columns.FROM_MOONS, moon * 0.4),
            "bonuses": (columns.FROM_BONUSES, _bonuses(rules) / 3),
        }
        return {
            name: self._points(ratio_of(side, column), swing) if swing else NEVER
            for name, (column, swing) in swings.items()
        }

    def final_total(self, side: int) -> Estimate:
        totals = ratio_of(side, columns.FINAL_TOTALS, columns.MATCHES)
        return self.moments.mean(totals, margin_swing(self.rules) * self._bunching)

    def win_rate(self, side: int) -> Estimate:
        """Per seat. It is the side's share of wins that is bounded, so the two sides agree."""
        wins = ratio_of(side, columns.WINS, columns.WINS_PLAYED_FOR)
        return self.moments.rate(wins, WHOLE_WIN, most=1 / self._seats(side))

    def win_margin(self) -> Estimate:
        """A's win rate minus B's, which follows from A's, as every match has one win to share."""
        a, seats = self.win_rate(SIDE_A), self._seats(SIDE_B)
        return Estimate(*((NUM_SEATS * rate - 1) / seats for rate in (a.value, a.low, a.high)))

    def _seats(self, side: int) -> float:
        """How many seats the side holds at an average table."""
        held = [float(self.moments.sums[ratio_of(each, columns.MATCHES)[0]]) for each in range(2)]
        return NUM_SEATS * held[side] / sum(held)

    def _points(self, ratio: Ratio, swing: float) -> Estimate:
        return self.moments.mean(ratio, swing * self._bunching / self._hands_per_episode(ratio))

    @cached_property
    def _bunching(self) -> float:
        """From 1 to 4. Sides that play alike repeat a rare hand in all of its deal's seatings.

        Their margin is then near zero in every deal.
        """
        value, variance, deals = self.moments.summary(_MARGIN)
        likeness = max(1 - (value**2 + variance * deals) / self.margin_swing**2, 0.0)
        return 1 + (NUM_SEATS - 1) * likeness

    def _hands_per_episode(self, ratio: Ratio) -> float:
        """In a match, an unusual hand is one among several.

        It is less than one for a pass direction that only some seatings' matches last to see.
        """
        moments, side = self.moments, ratio.denominator // columns.NUM_COLUMNS
        matches = moments.sums[ratio_of(side, columns.MATCHES).numerator] / moments.deals
        hands = moments.sums[ratio.denominator] / moments.filled[ratio.denominator]
        return float(hands / matches) if matches else 1.0


@dataclass(frozen=True)
class Standings:
    """Reads the moments of several entrants' `RANKING_COLUMNS`, to compare them deal by deal."""

    moments: Moments
    margin_swing: float
    is_sequential: bool = False
    """Whether the run may stop on what the intervals show."""

    def score(self, entrant: int, *, in_wins: bool) -> Estimate:
        """Its win rate, or its margin over its opponents."""
        return self._estimate(self._terms(entrant, in_wins, 1.0), in_wins)

    def lead(self, ahead: int, behind: int, *, in_wins: bool) -> Estimate:
        terms = self._terms(ahead, in_wins, 1.0) + self._terms(behind, in_wins, -1.0)
        return self._estimate(terms, in_wins)

    def _estimate(self, terms: Terms, in_wins: bool) -> Estimate:
        method = self.moments.sequential if self.is_sequential else self.moments.combination
        return method(terms, WIN_SWING if in_wins else self.margin_swing)

    def _terms(self, entrant: int, in_wins: bool, sign: float) -> Terms:
        def ratio(side: int, *names: int) -> Ratio:
            first = (2 * entrant + side) * len(RANKING_COLUMNS)
            return Ratio(*(first + RANKING_COLUMNS.index(name) for name in names))

        if in_wins:
            return [(sign, ratio(SIDE_A, columns.WINS, columns.WINS_PLAYED_FOR))]
        own, others = (ratio(side, columns.PENALTY, columns.HANDS) for side in (SIDE_A, SIDE_B))
        return [(sign, others), (-sign, own)]
