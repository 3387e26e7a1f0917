"""A review for people: its figures in the terminal, and as one HTML page that shows the cards."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kafa.envs.cards import (
    NUM_SEATS,
    NUM_SUITS,
    PASS_SIZE,
    RANK_LETTERS,
    SUIT_NAMES,
    SUIT_SYMBOLS,
    Card,
    Seat,
    card_names,
    cards_in,
)
from kafa.envs.engine.table import DIRECTION_NAMES, HOLD, received_cards, rules_of, unseen_cards
from kafa.envs.position import position_of
from kafa.envs.view import View
from kafa.eval.records.moves import moves_of
from kafa.eval.records.replay_text import describe_fault, plural
from kafa.eval.report.console import plain_console, print_table, printable
from kafa.eval.report.figures import points
from kafa.eval.report.pages import render
from kafa.eval.review.results import KINDS, Decision, Review, ReviewedHand

PRINTED_MISTAKES = 10
LISTED_MISTAKES = 24
LISTED_HANDS = 40
LISTED_FAULTS = 20
LISTED_PLAYERS = 100

_LEAST_CHANCE_SHOWN = 0.005


def print_review(review: Review) -> None:
    console = plain_console()
    console.print(_terms(review))
    for headings, *rows in _tables(review):
        print_table(console, headings, rows)
    console.print(_legend(review))

    heading = "The worst decisions:" if review.mistakes else "No clear mistake."
    console.print(f"\n{heading}", style="bold")
    if len(review.mistakes) > 1:
        console.print(_order(review))
    for each in review.mistakes[:PRINTED_MISTAKES]:
        cost, *reasons = describe_mistake(each)
        place = f"line {each.line}, move {each.move} ({_stage(each)})"
        for line in (f"{place}, {each.player}: {cost}", *(f"    {text}" for text in reasons)):
            console.print(printable(line))


def describe_mistake(mistake: Decision) -> list[str]:
    cards, best = card_names(mistake.cards), card_names(mistake.best)
    return [
        f"{cards} costs {_cost(mistake)}.",
        mistake.purpose.text,
        f"{cards} {mistake.reason} for the best, {best}.",
    ]


def review_page(review: Review) -> str:
    hands = sorted(review.hands[:LISTED_HANDS], key=lambda hand: hand.line)
    return render(
        "review/templates/review.html",
        review=review,
        terms=_terms(review),
        legend=_legend(review),
        order=_order(review),
        tables=_tables(review),
        faults=[describe_fault(*skipped) for skipped in review.skipped[:LISTED_FAULTS]],
        mistakes=review.mistakes[:LISTED_MISTAKES],
        hands={hand.line: _laid_out(hand) for hand in hands},
        stage=_stage,
        cost=_cost,
        faces=_faces,
        public=_public,
        position=lambda view: json.dumps(position_of(view)),
    )


# The words and figures that the terminal and the page share.


def _terms(review: Review) -> str:
    skipped = f", {len(review.skipped):,} skipped" if review.skipped else ""
    stopped = "" if review.is_complete else " before the review was stopped"
    return (
        f"{plural(len(review.hands), 'hand')}{stopped}{skipped}; "
        f"{plural(len(review.decisions), 'decision')}, over {review.deals:,} sampled deals, "
        f"seed {review.seed}. Intervals are 95%."
    )


def _tables(review: Review) -> list[list[list[str]]]:
    """Two tables, each a row of headings and then a row for the players with the most hands."""
    busiest = sorted(review.agents, key=lambda player: -player.hands)[:LISTED_PLAYERS]
    totals = [["Player", "Hands", "Loss a hand", "Luck", "Margin", "Mistakes"]]
    kinds = [["Loss a hand", *map(str.capitalize, KINDS)]]
    for player in sorted(busiest, key=lambda player: player.loss_per_hand.value):
        figures = (player.loss_per_hand, player.luck_per_hand, player.margin_per_hand)
        mistakes = f"{player.mistakes:,} of {player.decisions:,}"
        totals.append(
            [player.name, f"{player.hands:,}", *(points(f, "+") for f in figures), mistakes]
        )
        kinds.append([player.name, *(points(player.loss_by_kind[kind], "+") for kind in KINDS)])
    return [totals, kinds]


def _legend(review: Review) -> str:
    more = len(review.agents) - LISTED_PLAYERS
    return (
        "Loss is the margin a hand given up to pretrained in the same seat. Luck is the rest of "
        "the margin scored: the cards, and what the others did. Margin is the rivals' mean score "
        "less one's own, so a move that turns on Q♠ or a moon can cost more than a hand holds."
    ) + f" The JSON result also has {plural(more, 'player')} with fewer hands." * (more > 0)


def _order(review: Review) -> str:
    if not any(each.win_chance_loss for each in review.mistakes):
        return "Those that lose the most points come first."
    return (
        "The most severe come first. A match's first hand counts the points lost. Its later hands "
        "count the win chance lost, as the points that it is worth at those totals, so a "
        "smaller figure can stand above a larger one."
    )


def _stage(decision: Decision) -> str:
    """As in `trick 3, follow`."""
    view = decision.view
    if view.is_passing:
        return f"pass {view.pass_direction}"
    return f"trick {len(view.plays) // NUM_SEATS + 1}, {decision.kind}"


def _cost(decision: Decision) -> str:
    """In win chance where the move clearly changes it, and otherwise in points."""
    chance, loss = decision.win_chance_loss, decision.loss.value
    is_clear = chance and (chance.low > 0 or decision.loss.low <= 0)
    if not (chance and is_clear and abs(chance.value) >= _LEAST_CHANCE_SHOWN):
        return f"{points(decision.loss)} points of margin"
    in_points = f"and {loss:.1f}" if loss >= 0 else f"though it saves {-loss:.1f}"
    return (
        f"{chance.value:.1%} ± {chance.half_width:.1%} in win chance, {in_points} points of margin"
    )


# What the page draws.


class Face(NamedTuple):
    card: Card
    rank: str
    symbol: str
    suit: str


class Step(NamedTuple):
    """A hand as it stands while a seat makes its pass or its play, or takes a trick."""

    move: int
    seat: Seat
    cards: tuple[Card, ...]
    """Empty where the seat takes the trick."""
    trick: int
    """Counts from 1; 0 for the pass."""
    points: list[int]
    decision: Decision | None = None


def _faces(cards: Iterable[Card]) -> list[Face]:
    """By suit, in alternating colours, and then by rank."""
    faces = []
    for card in sorted(cards, key=lambda card: ((0, 1, 3, 2)[card % NUM_SUITS], card)):
        rank, suit = divmod(card, NUM_SUITS)
        letter = RANK_LETTERS[rank].replace("T", "10")
        faces.append(Face(card, letter, SUIT_SYMBOLS[suit], SUIT_NAMES[suit]))
    return faces


def _public(view: View) -> dict[str, Any]:
    """What a player would have in mind beside their own cards."""
    info = view.info_states()[0]
    return {"points": info["points"].tolist(), "unseen": cards_in(unseen_cards(info))}


def _laid_out(hand: ReviewedHand) -> dict[str, Any]:
    table, seats = hand.finished["table"][0], range(NUM_SEATS)
    return {
        "names": hand.names,
        "rules": rules_of(table).name,
        "direction": DIRECTION_NAMES[table["direction"]],
        "scores": table["points"].tolist(),
        "held": [cards_in(table["played"][seat] | table["passed"][seat]) for seat in seats],
        "received": [cards_in(received_cards(table, seat)) for seat in seats],
        "reviewed": set(hand.decisions),
        "steps": list(_steps(hand)),
        "mistakes": sum(decision.is_mistake for decision in hand.every_decision()),
    }


def _steps(hand: ReviewedHand) -> Iterator[Step]:
    table = hand.finished["table"][0]
    info_states, cards = moves_of(hand.finished)
    decisions = {decision.move: decision for decision in hand.every_decision()}
    # Before each move and, in the last row, at the end of the hand.
    seats = [*info_states["turn"].tolist(), int(table["winning_seat"])]
    taken = [*info_states["points"].tolist(), table["points"].tolist()]

    def step(start: int, size: int, trick: int) -> Step:
        moved = tuple(cards[start : start + size].tolist())
        decision = decisions.get(start + 1) if moved else None
        return Step(start + 1, seats[start], moved, trick, taken[start], decision)

    passed = 0 if table["direction"] == HOLD else NUM_SEATS * PASS_SIZE
    for start in range(0, passed, PASS_SIZE):
        yield step(start, PASS_SIZE, trick=0)
    for trick, lead in enumerate(range(passed, len(cards), NUM_SEATS), 1):
        yield from (step(lead + place, 1, trick) for place in range(NUM_SEATS))
        yield step(lead + NUM_SEATS, 0, trick)
