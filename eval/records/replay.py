"""Plays recorded hands through the engine, in compiled batches, and finds the bad ones."""

import logging
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput
from kafa.configs.files import user_path
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, card_name
from kafa.envs.engine.bitboards import ALL_CARDS, PENALTY_CARDS, holds, only
from kafa.envs.engine.episodes import close_hand
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import (
    MAX_HANDS_PER_MATCH,
    Totals,
    ends_match,
    points_in,
    settle_scores,
    sweeper,
)
from kafa.envs.engine.table import (
    DIRECTION_NAMES,
    HAND_OVER,
    HOLD,
    NO_SEAT,
    PASSING,
    PLAYING,
    Indices,
    Tables,
    new_tables,
)
from kafa.envs.legality import describe_illegal
from kafa.envs.rules import Rules, RulesLike
from kafa.eval.records.layouts import Entry, hand_lines, quote_names
from kafa.eval.records.moves import PASSED_CARDS, finished_hand
from kafa.eval.records.reading import BadHand, RecordedHand, RecordLine, parse_fields, parse_line

BATCH_SIZE = 64
"""Larger batches are slower: their objects live long enough to busy the garbage collector."""
MAX_OPEN_MATCHES = 50_000
"""Totals are followed for this many interleaved matches, which keeps memory flat."""

UNNAMED = tuple(f"seat {seat}" for seat in range(NUM_SEATS))

_BAD_DEAL = -1
_MOST_UNREAD_KEYS = 20
_USUAL_CYCLE = Rules().pass_cycle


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
    is_as_recorded: bool = False
    """Its recorded scores and totals hold under these rules."""
    totals_before: Totals | None = None
    """None for a lone hand, and where the record does not settle them."""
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

    @property
    def is_rescored(self) -> bool:
        """It was recorded under other rules, with other scores."""
        return bool(self.scores and self.fields and self.fields.scores not in (None, self.scores))

    def finished(self) -> NDArray[Any]:
        """A good hand as an array of one `FINISHED_HAND`."""
        passes = self.recorded.moves[:-NUM_CARDS] if self.recorded else b""
        return finished_hand(self.table, self.totals_before, passes)


def replay_file(
    path: str | Path, rules: RulesLike | None = None, *, is_quiet: bool = False
) -> Iterator[ReplayedHand]:
    """Check and score each hand of a file, under its own rules unless `rules` is given.

    `is_quiet` leaves out the warnings about columns and keys that are not read.
    """
    lines = hand_lines(path, is_quiet=is_quiet)
    override = None if rules is None else Rules.load(rules)
    for batch in replay_lines(lines, override, is_quiet=is_quiet):
        yield from batch


def replay_nth(path: str | Path, number: int, rules: Rules | None = None) -> ReplayedHand:
    """Hand `number` of a file, counting from 1. The others are replayed only if it needs them."""
    count = 0
    for count, line in enumerate(hand_lines(path), 1):
        if count == number:
            [[hand]] = replay_lines([line], rules)
            needs_match = hand.rules and (hand.rules.moon == "choose" or hand.rules.reset_totals)
            if needs_match and user_path(path).is_file():
                return next(islice(replay_file(path, rules, is_quiet=True), number - 1, None))
            return hand
    raise BadInput(f"There is no hand {number:,} in {path}: it has {count:,}.")


def replay_lines(
    lines: Iterable[tuple[int, Entry]], rules: Rules | None = None, *, is_quiet: bool = False
) -> Iterator[list[ReplayedHand]]:
    """Numbered lines as batches of replayed hands, in order. A batch has one rule set."""
    matches = _OpenMatches()
    for batch_rules, batch in _batches(_read_hands(lines, rules, is_quiet)):
        if batch_rules:
            _play_batch(batch, batch_rules)
            for hand in batch:
                _check_scores(hand, batch_rules, matches)
        yield batch


def replay_alone(hands: list[ReplayedHand], rules: Rules) -> list[ReplayedHand]:
    """The same cards as lone hands under `rules`, whatever scores were recorded."""
    copies = [ReplayedHand(hand.line, hand.recorded, rules) for hand in hands]
    if copies:
        _play_batch(copies, rules)
    return copies


def states_pass_cycle(rules: Rules) -> bool:
    """Only then is a match's order checked: logs of other orders are common, and harmless."""
    return rules.passing and rules.pass_cycle != _USUAL_CYCLE


def _read_hands(
    lines: Iterable[tuple[int, Entry]], override: Rules | None, is_quiet: bool
) -> Iterator[ReplayedHand]:
    reported: set[str] = set()
    for line, entry in lines:
        try:
            recorded = parse_line(entry) if isinstance(entry, str) else parse_fields(entry.values())
        except BadInput as error:
            move = error.move if isinstance(error, BadHand) else None
            yield ReplayedHand(line, fault=Fault(str(error), move))
            continue
        new = [key for key in recorded.unread if key not in reported]
        if new and not is_quiet and len(reported) < _MOST_UNREAD_KEYS:
            reported.update(new)
            logging.getLogger("kafa").warning(
                f"Line {line} has keys that are not read: {quote_names(new)}."
            )
        yield ReplayedHand(line, recorded, override or recorded.rules)


def _batches(hands: Iterable[ReplayedHand]) -> Iterator[tuple[Rules | None, list[ReplayedHand]]]:
    batch: list[ReplayedHand] = []
    rules = None
    for hand in hands:
        if (hand.rules and rules and hand.rules is not rules) or len(batch) == BATCH_SIZE:
            yield rules, batch
            batch, rules = [], None
        batch.append(hand)
        rules = hand.rules or rules
    if batch:
        yield rules, batch


# The cards: every hand is played as a lone one.


def _play_batch(batch: list[ReplayedHand], rules: Rules) -> None:
    """Give each readable hand its table, and its scores or its fault."""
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

    directions = rules.pass_directions
    for row, (hand, recorded) in enumerate(readable):
        if (word := DIRECTION_NAMES[recorded.direction]) not in directions:
            reason = f"pass {', '.join(rules.pass_cycle)}" if rules.passing else "have no passing"
            hand.fault = Fault(f"The hand's direction is {word}, but these rules {reason}.", 1)
            continue
        if moves_made[row] == _BAD_DEAL:
            repeated = card_name(max(recorded.deal, key=recorded.deal.count))
            hand.fault = Fault(f"The deal repeats a card: {repeated}.")
            continue
        hand.tables, hand.row = tables, row
        if recorded.seats and (fault := _turn_fault(tables[row], recorded)):
            hand.fault = fault
        elif not is_finished[row] or moves_made[row] < len(recorded.moves):
            hand.fault = _move_fault(tables[row], recorded.moves, moves_made[row])
        else:
            hand.scores = scores[row]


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


# The scores and the totals. Under `moon = "choose"`, a hand's scores depend on its match.


class _OpenMatches:
    """The totals after the latest hand of each match."""

    def __init__(self) -> None:
        self._latest: OrderedDict[int, tuple[int, Totals]] = OrderedDict()

    def pop_totals_before(self, fields: RecordLine) -> Totals | None:
        """None if the hand before is bad, or the file is an extract that lacks it."""
        if fields.match is None or fields.hand is None:
            return None
        last_hand, totals = self._latest.pop(fields.match, (None, None))
        if fields.hand == 0:
            return (0, 0, 0, 0)
        return totals if last_hand == fields.hand - 1 else None

    def add(self, fields: RecordLine, totals: Any) -> None:
        if fields.match is not None and fields.hand is not None and totals:
            self._latest[fields.match] = fields.hand, tuple(totals)
            if len(self._latest) > MAX_OPEN_MATCHES:
                self._latest.popitem(last=False)


def _check_scores(hand: ReplayedHand, rules: Rules, matches: _OpenMatches) -> None:
    """Hold a legal hand against what was recorded. Under other rules, that is no fault."""
    recorded, fields, lone_scores = hand.recorded, hand.fields, hand.scores
    if not (recorded and fields and lone_scores):
        return
    has_own_rules = recorded.rules is rules or recorded.rules == rules
    # A log that names no rules may have been played under those that we were given.
    if not has_own_rules and (
        "rules" in fields.model_fields_set or (fields.totals and not fields.scores)
    ):
        return
    is_in_match = fields.totals or (rules.moon == "choose" and fields.match is not None)
    reason = _score_in_match(hand, fields, rules, matches) if is_in_match else None
    reason = reason or _direction_fault(fields, recorded.direction, rules)
    if not reason and fields.scores not in (None, hand.scores):
        reason = _score_mismatch(fields, hand.scores)
    if not reason:
        hand.is_as_recorded = True
    elif has_own_rules:
        hand.scores, hand.fault = None, Fault(reason)
    else:
        hand.scores, hand.totals_before = lone_scores, None
    if is_in_match and hand.scores:
        hand.table["points"] = hand.scores


def _direction_fault(fields: RecordLine, direction: int, rules: Rules) -> str | None:
    if fields.match is None or fields.hand is None or not states_pass_cycle(rules):
        return None
    word, due = DIRECTION_NAMES[direction], rules.pass_cycle[fields.hand % len(rules.pass_cycle)]
    if word == due:
        return None
    return f"The direction is {word}, but by pass_cycle that of hand {fields.hand} is {due}."


def _score_mismatch(fields: RecordLine, scores: Any) -> str:
    return f"The recorded scores are {fields.scores}, but the plays score {scores}."


def _score_in_match(
    hand: ReplayedHand, fields: RecordLine, rules: Rules, matches: _OpenMatches
) -> str | None:
    """Set the hand's `scores` and `totals_before`. Gives the reason if the record is wrong."""
    before = matches.pop_totals_before(fields)
    if before is None:
        matches.add(fields, fields.totals)
        return _score_extract(hand, fields, rules)
    scores, after, was_open = _settle(hand, fields, before)
    hand.scores, hand.totals_before = scores, before if was_open else None
    if fields.scores not in (None, scores):
        return _score_mismatch(fields, scores)
    if fields.totals not in (None, after):
        return f"The recorded totals are {fields.totals}, but the scores add to {after}."
    matches.add(fields, after)  # Only now, so that one wrong total does not condemn the next hand.
    return None


def _score_extract(hand: ReplayedHand, fields: RecordLine, rules: Rules) -> str | None:
    """Without the hand before, work back from the totals after this one."""
    choices = [hand.scores or []]
    if rules.moon == "choose" and sweeper(hand.table) != NO_SEAT:
        moon = points_in(hand.table["rules"], PENALTY_CARDS)
        choices.append([score - moon for score in choices[0]])
    possible = []
    for scores in choices:
        starts = _possible_starts(hand, fields, rules, scores) if fields.totals else [None]
        if fields.scores in (None, scores) and starts:
            possible.append((scores, starts))
    if len(possible) > 1:
        return "The moon could add or subtract. Give the scores, or the match's earlier hands."
    if possible:
        hand.scores, starts = possible[0]
        hand.totals_before = starts[0] if len(starts) == 1 else None
    elif len(choices) > 1:
        return "The recorded scores and totals do not fit the choice that the shooter would make."
    return None


def _possible_starts(
    hand: ReplayedHand, fields: RecordLine, rules: Rules, scores: list[int]
) -> list[Any]:
    """The totals from which this hand makes `scores` and its recorded totals."""
    by_seat = [
        {total - score, *(old - score for old, new in rules.reset_totals.items() if new == total)}
        for total, score in zip(fields.totals or (), scores, strict=True)
    ]
    wanted = (scores, fields.totals, True)
    return [before for before in product(*by_seat) if _settle(hand, fields, before) == wanted]


def _settle(hand: ReplayedHand, fields: RecordLine, before: Any) -> tuple[list[int], Any, bool]:
    """From the totals `before`: the scores, the totals after, and whether the match was open."""
    number = min(fields.hand or 0, MAX_HANDS_PER_MATCH - 1)
    scores, after, was_open = _settle_table(hand.tables, hand.row, before, number)
    return list(scores), list(after), was_open


@kernel
def _settle_table(tables: Any, row: int, before: Totals, number: int) -> tuple[Any, Any, bool]:
    copies = tables[row : row + 1].copy()
    table = copies[0]
    table.is_match, table.hand_number = True, number
    for seat in range(NUM_SEATS):
        table.totals[seat] = before[seat]
        table.points[seat] = points_in(table.rules, table.taken[seat])
    settle_scores(table)
    close_hand(table)
    points, totals = table.points, table.totals
    return (
        (points[0], points[1], points[2], points[3]),
        (totals[0], totals[1], totals[2], totals[3]),
        not ends_match(table.rules, before, 0),
    )
