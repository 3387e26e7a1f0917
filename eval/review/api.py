"""`review_record`: goes through a file, and has each seat's hand reviewed."""

import logging
import os
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, unknown_name
from kafa.configs.files import user_path
from kafa.configs.processes import MAX_WORKERS
from kafa.configs.signals import stop_requests
from kafa.envs.engine.rng import check_seed
from kafa.envs.rules import Rules, RulesLike
from kafa.eval.records.replay import ReplayedHand, replay_file
from kafa.eval.records.replay_text import describe_fault
from kafa.eval.report.console import printable
from kafa.eval.review.results import (
    DEFAULT_DEALS,
    Review,
    ReviewedHand,
    SkippedHand,
    check_deals,
    rank_findings,
)

if TYPE_CHECKING:
    from kafa.agents.search.lookahead import LookAhead


_HANDS_AHEAD = 3
"""How many hands for each worker are read before they are needed."""
_POLL_SECONDS = 0.05
_NAMES_LISTED = 20


class ReviewInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the review. `result` holds the hands that were finished."""

    def __init__(self, result: Review) -> None:
        super().__init__()
        self.result = result


def review_record(
    record: str | Path,
    *,
    player: str | None = None,
    rules: RulesLike | None = None,
    deals: int = DEFAULT_DEALS,
    seed: int = 0,
    workers: int = 1,
    on_progress: Callable[[int, int | None], None] | None = None,
) -> Review:
    """Judge every decision in a record, or only those of `player`. Bad hands are skipped.

    Each loss is measured over `deals` sampled deals. `on_progress` is told how many hands are
    finished, and how many there are, unless the record is a pipe.
    """
    deals = check_deals(deals)
    workers = check_count("The number of workers", workers, MAX_WORKERS)
    seed = check_seed(seed)
    hands = _WantedHands(record, None if rules is None else Rules.load(rules), player)
    # A first reading finds a file that cannot be read, or a misspelt name, before the long work.
    total = sum(1 for _ in hands.read(None)) if user_path(record).is_file() else None

    from kafa.eval.review.judging import look_ahead_for  # It takes a moment.

    if on_progress:
        on_progress(0, total)
    pending: deque[Future[ReviewedHand]] = deque()
    reviewed: list[ReviewedHand] = []
    skipped: list[SkippedHand] = []
    is_complete, is_over = False, Event()

    def keep_all_but(ahead: int) -> None:
        """In the file's order, so that the result is the same for any number of workers."""
        while len(pending) > ahead:
            request.check()
            if wait([pending[0]], _POLL_SECONDS).done:
                reviewed.append(pending.popleft().result())
                if on_progress:
                    on_progress(len(reviewed), total)

    with ExitStack() as stack:
        request = stack.enter_context(stop_requests())
        # Threads are enough: the kernels and the networks work without the interpreter's lock.
        pool = ThreadPoolExecutor(workers)
        # What is finished is handed back at once, since a seat at many deals can take minutes.
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        stack.callback(is_over.set)
        try:
            for hand, seats in hands.read(skipped):
                assert hand.rules
                look = look_ahead_for(hand.rules)
                pending.append(pool.submit(_review, look, hand, seats, deals, seed, is_over))
                keep_all_but(_HANDS_AHEAD * workers)
            keep_all_but(0)
            is_complete = True
        except KeyboardInterrupt:
            pass

    name = os.fsencode(record).decode(errors="replace")
    result = Review(
        name, seed, deals, player, is_complete, skipped=skipped, **rank_findings(reviewed)
    )
    if not is_complete:
        raise ReviewInterrupted(result)
    return result


def _review(
    look: "LookAhead", hand: ReplayedHand, seats: list[int], deals: int, seed: int, stop: Event
) -> ReviewedHand:
    from kafa.eval.review.judging import review_decisions

    finished = hand.finished()
    names = tuple(unicodedata.normalize("NFC", name) for name in hand.names)
    decisions = {
        seat: [
            replace(decision, line=hand.line, player=names[seat])
            for decision in review_decisions(look, finished, seat, deals, seed)
        ]
        for seat in seats
        if not stop.is_set()
    }
    return ReviewedHand(hand.line, names, finished, decisions)


class _WantedHands:
    """A record's good hands in which the player sat, each with the seats to review."""

    def __init__(self, record: str | Path, rules: Rules | None, player: str | None) -> None:
        self._record, self._rules, self._player = record, rules, player

    def read(self, skipped: list[SkippedHand] | None) -> Iterator[tuple[ReplayedHand, list[int]]]:
        """Without a list to note them in, bad hands are passed over in silence."""
        wanted = None if self._player is None else _comparable(self._player)
        names: dict[str, None] = {}
        is_empty, is_found = True, False
        for hand in replay_file(self._record, self._rules, is_quiet=skipped is None):
            is_empty = False
            if hand.fault:
                if skipped is not None:
                    fault = describe_fault(hand.line, hand.fault)
                    logging.getLogger("kafa").warning("Skipped %s %s", self._record, fault)
                    skipped.append(SkippedHand(hand.line, hand.fault))
                continue
            if len(names) < _NAMES_LISTED:
                names |= dict.fromkeys(map(printable, hand.names))
            seats = [s for s, name in enumerate(hand.names) if wanted in (None, _comparable(name))]
            if seats:
                is_found = True
                yield hand, seats
        if is_empty:
            raise BadInput(f"{self._record} holds no hands.")
        if names and not is_found:
            raise BadInput(f"{self._record}: {unknown_name('player', self._player, names)}")


def _comparable(name: str) -> str:
    """A name as anyone might type it."""
    return unicodedata.normalize("NFC", name).strip().casefold()
