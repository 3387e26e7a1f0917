"""Replayed hands as text for people: a fault, a hand trick by trick, a file's summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from kafa.envs.cards import (
    HAND_SIZE,
    NUM_SEATS,
    NUM_SUITS,
    card_name,
    card_names,
    cards_in,
    to_card_set,
)
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.scoring import points_in, sweeper
from kafa.envs.engine.table import DIRECTION_NAMES, HAND_OVER, HOLD, NO_SEAT, new_tables, seat_after
from kafa.eval.records.replay import UNNAMED, Fault, ReplayedHand
from kafa.eval.report.console import printable

LISTED_HANDS = 40
_MAX_PLAYERS = 100


def describe_fault(line: int, fault: Fault) -> str:
    """As in `line 7, move 21 (trick 3): ...`."""
    move = f", move {fault.move}" if fault.move else ""
    stage = f" ({fault.stage})" if fault.stage else ""
    return f"line {line}{move}{stage}: {fault.reason}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _columns(values: Sequence[object]) -> str:
    return "".join(f"{value!s:>8}" for value in values)


def trick_by_trick(hand: ReplayedHand) -> Iterator[str]:
    """The lines that show one hand, as far as its moves were legal."""
    played, recorded, fields = hand.table, hand.recorded, hand.fields
    if played is None or recorded is None or hand.rules is None:
        return
    heading = [f"Line {hand.line}", f"{hand.rules.name} rules"]
    heading.append(f"pass: {DIRECTION_NAMES[recorded.direction]}")
    for name in ("deal_index", "match", "hand", "dealer"):
        if (number := getattr(fields, name, None)) is not None:
            heading.append(f"{name.replace('_', ' ')} {number}")
    yield ", ".join(heading)
    yield ""

    table = new_tables(hand.rules)[0]
    for seat in range(NUM_SEATS):
        cards = recorded.deal[seat * HAND_SIZE : (seat + 1) * HAND_SIZE]
        dealt = sorted(cards, key=lambda card: (card % NUM_SUITS, card))
        table["hands"][seat] = to_card_set(dealt)
        text = f"{UNNAMED[seat]}  {card_names(dealt)}"
        if recorded.direction != HOLD and (passed := cards_in(played["passed"][seat])):
            text += f"   passes {card_names(passed)} to seat {seat_after(seat, recorded.direction)}"
        yield text + (f"   {printable(fields.agents[seat])}" if fields and fields.agents else "")
    yield ""

    yield f"trick {_columns(UNNAMED)}   taken by"
    start_hand(table, recorded.direction)
    passes = sum(len(cards_in(cards)) for cards in played["passed"])
    for card in recorded.moves[:passes]:
        apply_card(table, card)
    plays = recorded.moves[passes : passes + int(played["num_played"])]
    for number, start in enumerate(range(0, len(plays), NUM_SEATS), 1):
        cells, trick = [""] * NUM_SEATS, plays[start : start + NUM_SEATS]
        for card in trick:
            cells[table["turn"]] = (">" if card == trick[0] else "") + card_name(card)
            apply_card(table, card)
        outcome = ""
        if len(trick) == NUM_SEATS:
            cost = points_in(table["rules"], to_card_set(trick))
            outcome = f"   {UNNAMED[table['turn']]}" + (f" ({cost:+})" if cost else "")
        yield f"{number:>5} {_columns(cells)}{outcome}".rstrip()

    if table["phase"] == HAND_OVER:
        yield f"score {_columns(played['points'].tolist())}"
        if fields and fields.totals and (hand.is_as_recorded or hand.rules == recorded.rules):
            yield f"total {_columns(fields.totals)}"
        if (seat := sweeper(table)) != NO_SEAT:
            feat = "took every penalty card" if hand.rules.moon == "none" else "shot the moon"
            yield f"\nSeat {seat} {feat}."


class Summary:
    """Counts and mean scores, and the first few hands, in memory that does not grow."""

    def __init__(self) -> None:
        self.hands = self.bad = self.rescored = 0
        self._rules: Counter[str] = Counter()
        self._listed: list[str] = []
        self._seatings: Counter[str] = Counter()
        self._points: Counter[str] = Counter()

    def add(self, batch: list[ReplayedHand]) -> None:
        for number, hand in enumerate(batch[: max(LISTED_HANDS - self.hands, 0)], self.hands + 1):
            scores = _columns(hand.scores) if hand.scores else f"{'bad':>8}"
            self._listed.append(f"{number:>4} {hand.line:>5}{scores}")
        self.hands += len(batch)

        by_lineup: defaultdict[tuple[str, ...], list[list[int]]] = defaultdict(list)
        for hand in batch:
            if hand.scores is None:
                self.bad += 1
                continue
            by_lineup[hand.names].append(hand.scores)
            self.rescored += hand.is_rescored
        for lineup, rows in by_lineup.items():
            for name, points in zip(lineup, zip(*rows, strict=True), strict=True):
                is_known = name in self._seatings or len(self._seatings) < _MAX_PLAYERS
                self._seatings[name if is_known else "others"] += len(rows)
                self._points[name if is_known else "others"] += sum(points)
        if rules := next((hand.rules for hand in batch if hand.rules), None):
            self._rules[rules.name] += 1

    def lines(self) -> Iterator[str]:
        yield f"hand  line{_columns(UNNAMED)}"
        yield from self._listed
        if self.hands > LISTED_HANDS:
            yield f"... and {self.hands - LISTED_HANDS:,} more; --json lists them all."
        rules = f" under {', '.join(self._rules)} rules" if self._rules else ""
        good = self.hands - self.bad
        yield f"\n{plural(self.hands, 'hand')}{rules}: {good:,} good, {self.bad:,} bad."
        if self._seatings:
            yield "Mean score in the good hands:"
        for name, seatings in self._seatings.items():
            yield f"{self._points[name] / seatings:8.2f}  {printable(name)}"
