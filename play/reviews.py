"""The person's costliest decisions in a finished hand, as the page is told them."""

from typing import TYPE_CHECKING, Any

from kafa.envs.cards import NUM_SEATS
from kafa.play.match import HUMAN, Match
from kafa.play.snapshot import describe_plays, sorted_names

if TYPE_CHECKING:
    from kafa.eval.review.decisions import Decision

MAX_MISTAKES = 3


def review(match: Match, hand: int) -> dict[str, Any]:
    """`hand` counts from 1. The same hand always gets the same review."""
    # It imports torch, which a table of simple agents may never need.
    from kafa.eval.review.decisions import review_seat

    before = match.sheet[hand - 2].totals if hand > 1 else [0] * NUM_SEATS
    table = match.finished_hands[hand - 1][0]
    judged = review_seat(table, HUMAN, totals=before)
    mistakes = [decision for decision in judged if decision.is_mistake]
    mistakes.sort(key=lambda decision: -decision.severity)
    return {
        "hand": hand,
        "decisions": len(judged),
        "mistakes": [_describe(decision) for decision in mistakes[:MAX_MISTAKES]],
    }


def _describe(decision: "Decision") -> dict[str, Any]:
    view = decision.view
    return {
        "trick_number": None if view.is_passing else len(view.plays) // NUM_SEATS + 1,
        "pass_direction": view.pass_direction,
        "trick": describe_plays(view.trick),
        "hand": sorted_names(view.hand),
        "legal": sorted_names(view.legal),
        "cards": sorted_names(decision.cards),
        "best": sorted_names(decision.best),
        "loss": decision.loss.value,
        "win_chance_loss": decision.win_chance_loss and decision.win_chance_loss.value,
    }
