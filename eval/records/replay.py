"""Plays recorded hands through the engine, in compiled batches, and finds the bad ones."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, card_name
from kafa.envs.engine.bitboards import ALL_CARDS, holds, only
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import ends_match
from kafa.envs.engine.table import (
    DIRECTION_NAMES,
    HAND_OVER,
    HOLD,
    PASSING,
    PLAYING,
    Indices,
    Tables,
    new_tables,
)
from kafa.envs.legality import describe_illegal
from kafa.envs.rules import Rules, RulesLike
from kafa.eval.records.layouts import Entry, hand_lines
from kafa.eval.records.moves import PASSED_CARDS, finished_hand
from kafa.eval.records.reading import RecordedHand, RecordLine, parse_hand
from kafa.eval.records.recorded_cards import BadHand

BATCH_SIZE = 64
"""Larger batches are slower: their objects live long enough to busy the garbage collector."""
MAX_OPEN_MATCHES = 50_000
"""Totals are followed for this many interleaved matches, which keeps memory flat."""

UNNAMED = tuple(f"seat {seat}" for seat in range(NUM_SEATS))

_BAD_DEAL = -1


class Fault(NamedTuple):
    reason: str
    move: int | None = None
    """Counts from 1, through the passed cards and then the plays."""
    stage: str | None = None
    """Where that move falls: `"the pass"` or `"trick 3"`."""


@dataclass(slots=True)
class ReplayedHand:
    """One line of a file: a hand with its `scores`, or a bad one with its `fault`."""

    line: int
    recorded: RecordedHand | None = None
    rules: Rules | None = None
    """The rules that it was replayed under."""
    scores: list[int] | None = None
    fault: Fault | None = None
    is_rescored: bool = False
    """It was recorded under other rules, with other scores."""
    tables: Tables | None = None
    """The batch that it was played in, where `row` holds it as far as it was legal."""
    row: int = 0

    @property
    def fields(self) -> RecordLine | None:
        return self.recorded.fields if self.recorded else None

    @property
    def table(self) -> Any:
        return None if self.tables is None else self.tables[self.row]

    @property
    def names(self) -> tuple[str, ...]:
        return self.fields.agents if self.fields and self.fields.agents else UNNAMED

    def finished(self) -> NDArray[Any]:
        """A good hand as an array of one `FINISHED_HAND`."""
        passes = self.recorded.moves[:-NUM_CARDS] if self.recorded else b""
        return finished_hand(self.table, self._totals_before(), passes)

    def _totals_before(self) -> list[int] | None:
        """None for a lone hand, and for totals that no match under these rules could have."""
        totals = self.fields.totals if self.fields else None
        if not (totals and self.recorded and self.recorded.rules == self.rules):
            return None
        before = np.array(totals, np.int32) - self.table["points"]
        return None if ends_match(self.table["rules"], before, 0) else before.tolist()


def replay_file(path: str | Path, rules: RulesLike | None = None) -> Iterator[ReplayedHand]:
    """Check and score each hand of a file, under its own rules unless `rules` is given."""
    for batch in replay_lines(hand_lines(path), None if rules is None else Rules.load(rules)):
        yield from batch


def replay_lines(
    lines: Iterable[tuple[int, Entry]], rules: Rules | None = None
) -> Iterator[list[ReplayedHand]]:
    """Numbered lines as batches of replayed hands, in order. A batch has one rule set."""
    matches = _OpenMatches()
    for batch_rules, batch in _read_batches(lines, rules):
        if batch_rules:
            _replay_batch(batch, batch_rules, matches)
        yield batch


def _read_batches(
    lines: Iterable[tuple[int, Entry]], override: Rules | None
) -> Iterator[tuple[Rules | None, list[ReplayedHand]]]:
    batch: list[ReplayedHand] = []
    batch_rules = None
    for line, text in lines:
        try:
            recorded = parse_hand(text)
            hand = ReplayedHand(line, recorded, override or recorded.rules)
        except BadInput as error:
            move = error.move if isinstance(error, BadHand) else None
            hand = ReplayedHand(line, fault=Fault(str(error), move))
        has_other_rules = hand.rules and batch_rules and hand.rules is not batch_rules
        if has_other_rules or len(batch) == BATCH_SIZE:
            yield batch_rules, batch
            batch, batch_rules = [], None
        batch.append(hand)
        batch_rules = hand.rules or batch_rules
    if batch:
        yield batch_rules, batch


def _replay_batch(batch: list[ReplayedHand], rules: Rules, matches: "_OpenMatches") -> None:
    readable = [(hand, hand.recorded) for hand in batch if hand.recorded]
    records = [recorded for _, recorded in readable]
    tables = new_tables(rules, len(records))
    moves_made = _play_moves(
        tables,
        np.array([recorded.direction for recorded in records]),
        np.frombuffer(b"".join([recorded.deal for recorded in records]), np.int8),
        np.frombuffer(b"".join([recorded.moves for recorded in records]), np.int8),
        np.array([len(recorded.moves) for recorded in records]),
    ).tolist()
    is_finished, scores = (tables["phase"] == HAND_OVER).tolist(), tables["points"].tolist()

    for row, (hand, recorded) in enumerate(readable):
        hand.tables, hand.row = tables, row
        if recorded.direction != HOLD and not rules.passing:
            word = DIRECTION_NAMES[recorded.direction]
            hand.tables = None
            hand.fault = Fault(f"The hand passes {word}, but these rules have no passing.", 1)
        elif moves_made[row] == _BAD_DEAL:
            repeated = card_name(max(recorded.deal, key=recorded.deal.count))
            hand.tables = None
            hand.fault = Fault(f"The deal repeats a card: {repeated}.")
        elif recorded.seats and (fault := _turn_fault(tables[row], recorded)):
            hand.fault = fault
        elif not is_finished[row] or moves_made[row] < len(recorded.moves):
            hand.fault = _move_fault(tables[row], recorded.moves, moves_made[row])
        elif fields := recorded.fields:
            if recorded.rules is rules or recorded.rules == rules:
                hand.fault = _score_fault(fields, scores[row]) or matches.fault(fields, scores[row])
            else:
                hand.is_rescored = fields.scores not in (None, scores[row])
        if not hand.fault:
            hand.scores = scores[row]


def _turn_fault(table: Any, recorded: RecordedHand) -> Fault | None:
    """The first play that names another seat than the one whose turn it was."""
    turns = table["players"][: table["num_played"]].tolist()
    turns += [table["turn"]] if table["phase"] == PLAYING else []
    passes = 0 if recorded.direction == HOLD else PASSED_CARDS
    for play, (named, turn) in enumerate(zip(recorded.seats or b"", turns, strict=False)):
        if named != turn:
            card = card_name(recorded.moves[passes + play])
            reason = f"Seat {named} plays {card}, but it is seat {turn}'s turn."
            return Fault(reason, passes + play + 1, f"trick {play // NUM_SEATS + 1}")
    return None


def _move_fault(table: Any, moves: bytes, made: int) -> Fault:
    stage: str | None = f"trick {table['num_played'] // NUM_SEATS + 1}"
    if table["phase"] in (PASSING, HAND_OVER):
        stage = "the pass" if table["phase"] == PASSING else None
    if made < len(moves):
        return Fault(describe_illegal(table, moves[made]), made + 1, stage)
    needed = NUM_CARDS + (0 if table["direction"] == HOLD else PASSED_CARDS)
    return Fault(f"The hand is cut off: it has {made} of its {needed} moves.", made + 1, stage)


def _score_fault(fields: RecordLine, scores: list[int]) -> Fault | None:
    if fields.scores is None or fields.scores == scores:
        return None
    return Fault(f"The recorded scores are {fields.scores}, but the plays score {scores}.")


class _OpenMatches:
    """The latest totals of each match, to check that the next hand adds to them."""

    def __init__(self) -> None:
        self._latest: OrderedDict[int, tuple[int, list[int]]] = OrderedDict()

    def fault(self, fields: RecordLine, scores: list[int]) -> Fault | None:
        if fields.match is None or fields.hand is None or fields.totals is None:
            return None
        last_hand, before = self._latest.pop(fields.match, (None, []))
        self._latest[fields.match] = fields.hand, fields.totals
        if len(self._latest) > MAX_OPEN_MATCHES:
            self._latest.popitem(last=False)
        if fields.hand == 0:
            totals = scores
        elif last_hand == fields.hand - 1:
            totals = [total + score for total, score in zip(before, scores, strict=True)]
        else:
            return None  # The file is an extract that lacks the hand before.
        if totals == fields.totals:
            return None
        self._latest.pop(fields.match)  # One wrong total should not condemn the next hand too.
        return Fault(f"The recorded totals are {fields.totals}, but the scores add to {totals}.")


@kernel
def _play_moves(
    tables: Tables,
    directions: Indices,
    deals: NDArray[np.int8],
    moves: NDArray[np.int8],
    lengths: Indices,
) -> Indices:
    """Play each table's run of `moves` up to its first illegal one; count those made."""
    made = np.zeros(len(tables), np.int64)
    start = 0
    for row in range(len(tables)):
        table = tables[row]
        dealt = 0
        for place in range(NUM_CARDS):
            card = only(deals[row * NUM_CARDS + place])
            table.hands[place // HAND_SIZE] |= card
            dealt |= card
        if dealt == ALL_CARDS:
            start_hand(table, directions[row])
            for move in moves[start : start + lengths[row]]:
                if not holds(table.legal, move):
                    break
                apply_card(table, move)
                made[row] += 1
        else:
            made[row] = _BAD_DEAL
        start += lengths[row]
    return made
