"""A review as one HTML file: its figures, the worst positions, and hands to step through."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from kafa.envs.cards import (
    NUM_CARDS,
    NUM_SEATS,
    NUM_SUITS,
    RANK_LETTERS,
    SUIT_NAMES,
    SUIT_SYMBOLS,
    Card,
    Seat,
    cards_in,
)
from kafa.envs.engine.table import DIRECTION_NAMES, HOLD, received_cards, rules_of
from kafa.envs.position import position_of
from kafa.envs.view import View
from kafa.eval.records.moves import PASSED_CARDS, moves_of
from kafa.eval.records.replay_text import describe_fault
from kafa.eval.report.pages import render
from kafa.eval.review import wording
from kafa.eval.review.results import Decision, Review, ReviewedHand

LISTED_MISTAKES = 24
LISTED_HANDS = 40
LISTED_FAULTS = 20


class Face(NamedTuple):
    card: Card
    rank: str
    symbol: str
    suit: str


class Step(NamedTuple):
    """A hand as it stands while one seat makes its pass or its play."""

    move: int
    seat: Seat
    cards: tuple[Card, ...]
    trick: int
    """Counts from 1; 0 for the pass."""
    points: list[int]
    decision: Decision | None


def review_page(review: Review) -> str:
    hands = sorted(review.hands[:LISTED_HANDS], key=lambda hand: hand.line)
    return render(
        "review/templates/review.html",
        review=review,
        wording=wording,
        faces=_faces,
        seen=_seen,
        position=lambda view: json.dumps(position_of(view)),
        faults=[describe_fault(*skipped) for skipped in review.skipped[:LISTED_FAULTS]],
        mistakes=review.mistakes[:LISTED_MISTAKES],
        hands={hand.line: _laid_out(hand) for hand in hands},
    )


def _faces(cards: Iterable[Card]) -> list[Face]:
    """By suit, in alternating colours, and then by rank."""
    faces = []
    for card in sorted(cards, key=lambda card: ((0, 1, 3, 2)[card % NUM_SUITS], card)):
        rank, suit = divmod(card, NUM_SUITS)
        letter = RANK_LETTERS[rank].replace("T", "10")
        faces.append(Face(card, letter, SUIT_SYMBOLS[suit], SUIT_NAMES[suit]))
    return faces


def _seen(view: View) -> dict[str, Any]:
    """What a player would have in mind beside their own cards."""
    unseen = set(range(NUM_CARDS)) - {*view.hand, *(card for _, card in view.plays)}
    return {"points": view.info_states()[0]["points"].tolist(), "unseen": unseen}


def _laid_out(hand: ReviewedHand) -> dict[str, Any]:
    table = hand.finished["table"][0]
    info_states, cards = moves_of(hand.finished)
    decisions = {each.move: each for seat in hand.decisions.values() for each in seat}
    passes = 0 if table["direction"] == HOLD else PASSED_CARDS
    size = passes // NUM_SEATS
    starts = [*range(0, passes, size or 1), *range(passes, len(cards))]
    steps = [
        Step(
            move=start + 1,
            seat=int(info_states[start]["turn"]),
            cards=tuple(cards[start : start + (size if start < passes else 1)].tolist()),
            trick=0 if start < passes else (start - passes) // NUM_SEATS + 1,
            points=info_states[start]["points"].tolist(),
            decision=decisions.get(start + 1),
        )
        for start in starts
    ]
    seats = range(NUM_SEATS)
    return {
        "names": hand.names,
        "rules": rules_of(table).name,
        "direction": DIRECTION_NAMES[table["direction"]],
        "scores": table["points"].tolist(),
        "held": [cards_in(table["played"][seat] | table["passed"][seat]) for seat in seats],
        "received": [cards_in(received_cards(table, seat)) for seat in seats],
        "reviewed": set(hand.decisions),
        "steps": steps,
        "mistakes": [step for step in steps if step.decision and step.decision.is_mistake],
    }
