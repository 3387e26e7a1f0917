"""What a review finds, summed by player, and its JSON. docs/review.md explains each field.

All figures are points of margin: the rivals' mean score less one's own.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa import __version__
from kafa.agents.advice import after_passing
from kafa.agents.purpose import Purpose, purpose_of
from kafa.configs.counts import check_count
from kafa.envs.cards import NUM_SEATS, Card, Seat, card_name
from kafa.envs.engine.episodes import margin_of
from kafa.envs.engine.table import dealt_hand, rules_of
from kafa.envs.position import position_of
from kafa.envs.view import View
from kafa.eval.records.moves import moves_of
from kafa.eval.records.replay import Fault
from kafa.eval.report.json_format import estimate_fields
from kafa.eval.statistics import Estimate, Moments, Ratio
from kafa.eval.tally import points_at_stake

if TYPE_CHECKING:
    from kafa.agents.search.explain import Reason

RESULT_VERSION = 1
KINDS = ("pass", "lead", "follow", "discard")
DEFAULT_DEALS = 64
"""How many sampled deals measure a decision's loss."""
MAX_DEALS = 16_384


def check_deals(deals: object) -> int:
    return check_count("The number of sampled deals", deals, MAX_DEALS, least=2)


@dataclass(frozen=True, slots=True)
class Decision:
    """A move with more than one legal card. The three cards of a pass are one decision."""

    finished: NDArray[Any] = field(repr=False, compare=False)
    """Its hand, as an array of one `FINISHED_HAND`. All of a hand's decisions share it."""
    seat: Seat
    move: int
    """Counts from 1, through the passed cards and then the plays."""
    kind: str
    cards: tuple[Card, ...]
    best: tuple[Card, ...]
    """The same as `cards` if nothing better was found. For a mistake, it is the expert's move."""
    loss: Estimate
    """What it gives up to `best`, measured on other deals than those that chose `best`."""
    win_chance_loss: Estimate | None
    """The same as a share of the match; None in a lone hand."""
    loss_to_pretrained: float = 0.0
    """What it gives up to `pretrained`'s choice. A hand's loss is the sum of these."""
    severity: float = 0.0
    """The loss in what the seat plays for: in a match, its win chance, scaled to points."""
    cause: "Reason | None" = None
    """For a mistake, what sets the chosen cards apart from the best in the rollouts."""
    contrast: Purpose | None = None
    """For a mistake, what the best cards do that the chosen ones do not."""
    line: int = 0
    player: str = ""

    @property
    def view(self) -> View:
        """What the seat knew before it."""
        return View.from_table(moves_of(self.finished).info_states[self.move - 1], self.seat)

    @property
    def is_mistake(self) -> bool:
        """Whether its cost is clear of the noise, and large enough to mention."""
        return self.cause is not None

    @property
    def reason(self) -> str | None:
        return self.cause.text if self.cause else None

    @property
    def purpose(self) -> Purpose:
        """A mistake's `contrast`; otherwise, what the best move is for, from the cards alone."""
        return self.contrast or purpose_of(self.view, self.best)


class ReviewedHand(NamedTuple):
    line: int
    names: tuple[str, ...]
    finished: NDArray[Any]
    """An array of one `FINISHED_HAND`."""
    decisions: dict[Seat, list[Decision]]
    """For each seat that was reviewed."""

    def every_decision(self) -> Iterator[Decision]:
        return (decision for of_seat in self.decisions.values() for decision in of_seat)


class SkippedHand(NamedTuple):
    line: int
    fault: Fault


@dataclass(frozen=True)
class PlayerReview:
    name: str
    hands: int
    """One for each seat that the player had in each hand."""
    decisions: int
    mistakes: int
    loss_per_hand: Estimate
    """The margin given up to `pretrained` in the same seat; negative for a better player."""
    loss_by_kind: dict[str, Estimate]
    margin_per_hand: Estimate
    """From the scores alone."""
    luck_per_hand: Estimate
    """The part of the margin that its decisions do not explain: margin = luck - loss."""


@dataclass(frozen=True)
class Review:
    record: str
    seed: int
    deals: int
    player: str | None
    is_complete: bool
    agents: list[PlayerReview]
    """The least loss first."""
    decisions: list[Decision]
    """The largest loss first."""
    mistakes: list[Decision]
    """The most severe first."""
    hands: list[ReviewedHand]
    """The one with the most severe mistake first."""
    skipped: list[SkippedHand]


def rank_findings(hands: Sequence[ReviewedHand]) -> dict[str, Any]:
    """The fields of a `Review` that follow from its hands. Ties keep the record's order."""

    def worst_mistake(hand: ReviewedHand) -> float:
        return max((each.severity for each in hand.every_decision() if each.is_mistake), default=0)

    decisions = [decision for hand in hands for decision in hand.every_decision()]
    seats = defaultdict(list)
    for hand in hands:
        for seat in hand.decisions:
            seats[hand.names[seat]].append((hand, seat))
    players = [_sum_up(name, seats[name]) for name in sorted(seats)]
    return {
        "agents": sorted(players, key=lambda player: player.loss_per_hand.value),
        "decisions": sorted(decisions, key=lambda each: -each.loss.value),
        "mistakes": sorted((d for d in decisions if d.is_mistake), key=lambda d: -d.severity),
        "hands": sorted(hands, key=lambda hand: -worst_mistake(hand)),
    }


_COLUMNS = ("hands", "decisions", "mistakes", "loss", "margin", "luck", *KINDS)


def _sum_up(name: str, seats: Iterable[tuple[ReviewedHand, Seat]]) -> PlayerReview:
    """The deal is the unit: a record may hold it in several seatings, which share its luck."""
    by_deal: dict[tuple[int, ...], NDArray[np.float64]] = defaultdict(
        lambda: np.zeros(len(_COLUMNS))
    )
    stake = 0
    for hand, seat in seats:
        table, decisions = hand.finished["table"][0], hand.decisions[seat]
        by_kind = [sum(d.loss_to_pretrained for d in decisions if d.kind == k) for k in KINDS]
        loss, margin = sum(by_kind), margin_of(table["points"], seat)
        mistakes = sum(decision.is_mistake for decision in decisions)
        deal = tuple(sorted(dealt_hand(table, holder) for holder in range(NUM_SEATS)))
        by_deal[deal] += (1, len(decisions), mistakes, loss, margin, margin + loss, *by_kind)
        stake = max(stake, points_at_stake(rules_of(table)))

    moments = Moments(np.array(list(by_deal.values())))
    hands, decision_count, mistakes = map(int, moments.sums[:3])
    # An unusual hand lies a third of the points from the mean; a deal of several, less far.
    swing = stake / 3 * math.sqrt(moments.deals / hands)

    def per_hand(column: str) -> Estimate:
        return moments.mean(Ratio(_COLUMNS.index(column), 0), swing)

    return PlayerReview(
        name,
        hands,
        decision_count,
        mistakes,
        loss_per_hand=per_hand("loss"),
        loss_by_kind={kind: per_hand(kind) for kind in KINDS},
        margin_per_hand=per_hand("margin"),
        luck_per_hand=per_hand("luck"),
    )


def json_pieces(review: Review) -> Iterator[str]:
    """One JSON document, piece by piece, since its text is many times the review's size."""
    heading = {
        "format_version": RESULT_VERSION,
        "record": review.record,
        "player": review.player,
        "seed": review.seed,
        "deals": review.deals,
        "complete": review.is_complete,
        "hands": len(review.hands),
        "versions": {"kafa": __version__},
        "agents": [_player_json(player) for player in review.agents],
        "skipped": [{"line": n, "move": f.move, "error": f.reason} for n, f in review.skipped],
    }
    yield json.dumps(heading, indent=2, allow_nan=False).removesuffix("\n}") + ',\n  "decisions": ['
    for place, decision in enumerate(review.decisions):
        yield f"{',' if place else ''}\n    {json.dumps(_decision_json(decision), allow_nan=False)}"
    yield "\n  ]\n}\n"


def _player_json(player: PlayerReview) -> dict[str, Any]:
    return {
        "name": player.name,
        "hands": player.hands,
        **estimate_fields(loss_per_hand=player.loss_per_hand),
        "loss_by_kind": {
            kind: estimate_fields(loss_per_hand=loss) for kind, loss in player.loss_by_kind.items()
        },
        **estimate_fields(luck_per_hand=player.luck_per_hand),
        **estimate_fields(margin_per_hand=player.margin_per_hand),
        "decisions": player.decisions,
        "mistakes": player.mistakes,
    }


def _decision_json(decision: Decision) -> dict[str, Any]:
    """A pass stands at the first of its three moves that the best pass does not make."""
    cards, best, view = decision.cards, decision.best, decision.view
    made = next((place for place, card in enumerate(cards) if card not in best), 0)
    better = next((card for card in best if card not in cards), cards[0])
    return {
        "line": decision.line,
        "move": decision.move + made,
        "seat": decision.seat,
        "player": decision.player,
        "kind": decision.kind,
        "card": card_name(cards[made]),
        "best": card_name(better),
        "cards": list(map(card_name, cards)),
        "best_cards": list(map(card_name, best)),
        "purpose": decision.purpose.as_json(),
        **estimate_fields(loss=decision.loss, win_chance_loss=decision.win_chance_loss),
        "loss_to_pretrained": decision.loss_to_pretrained,
        "severity": decision.severity,
        "mistake": decision.is_mistake,
        "reason": decision.reason,
        "position": position_of(after_passing(view, cards[:made]) if made else view),
    }
