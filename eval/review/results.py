"""What a review finds. All figures are points of margin: the rivals' mean score less one's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.envs.cards import Card, Seat
from kafa.envs.view import View
from kafa.eval.records.replay import Fault
from kafa.eval.statistics import Estimate

KINDS = ("pass", "lead", "follow", "discard")
DEFAULT_DEALS = 96
"""How many sampled deals measure a decision's loss."""
MAX_DEALS = 16_384


def check_deals(deals: object) -> int:
    return check_count("The number of sampled deals", deals, MAX_DEALS, least=2)


@dataclass(frozen=True, slots=True)
class Decision:
    """A move with more than one legal card. The three cards of a pass are one decision."""

    view: View
    """What the seat knew before it."""
    move: int
    """Counts from 1, through the passed cards and then the plays."""
    kind: str
    cards: tuple[Card, ...]
    best: tuple[Card, ...]
    """The same as `cards` if nothing better was found."""
    loss: Estimate
    """What it gives up to `best`, measured on other deals than those that chose `best`."""
    win_chance_loss: Estimate | None
    """The same as a share of the match; None in a lone hand."""
    loss_to_pretrained: float
    """What it gives up to `pretrained`'s choice. A hand's loss is the sum of these."""
    severity: float = 0.0
    """The loss in what the seat plays for: in a match, its win chance, priced in points."""
    is_mistake: bool = False
    """The severity is clear of the noise, and large enough to mention."""
    reason: str | None = None
    """For a mistake, what sets the chosen cards apart from the best in the rollouts."""
    line: int = 0
    player: str = ""

    @property
    def seat(self) -> Seat:
        return self.view.seat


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


class ReviewedHand(NamedTuple):
    line: int
    names: tuple[str, ...]
    finished: NDArray[Any]
    """An array of one `FINISHED_HAND`."""
    decisions: dict[Seat, list[Decision]]
    """For each seat that was reviewed."""


class SkippedHand(NamedTuple):
    line: int
    fault: Fault


@dataclass(frozen=True)
class Review:
    """The sequences are read from a temporary file as they are needed."""

    record: str
    seed: int
    deals: int
    player: str | None
    is_complete: bool
    agents: list[PlayerReview]
    """The least loss first."""
    decisions: Sequence[Decision]
    """The largest loss first."""
    mistakes: Sequence[Decision]
    """The most severe first."""
    hands: Sequence[ReviewedHand]
    """The one with the most severe mistake first."""
    skipped: Sequence[SkippedHand]
