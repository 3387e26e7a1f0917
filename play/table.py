"""An open table: a match, the agents that play and explain it, and the threads that they run on.

The threads are daemons, unlike an executor's, so Ctrl-C ends the program while an agent hangs.
"""

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache, partial
from http import HTTPStatus
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, TypeVar

from kafa.agents.registry import opened_agent, parse_agent
from kafa.envs.cards import Card, parse_card
from kafa.envs.engine.rng import Key, derive
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules
from kafa.envs.view import View
from kafa.play.coaching import ADVICE_SEED, hint, review
from kafa.play.match import (
    HUMAN,
    Match,
    Phase,
    Refusal,
    agent_refusal,
    no_such_table,
    snapshot,
    trick_number,
)
from kafa.play.saves import SaveFile

Result = TypeVar("Result")
Answer = dict[str, Any]


class Table:
    """Any thread may call it. Moves, hints and reviews wait only for their own kind."""

    def __init__(
        self, table_id: str, match: Match, adviser: str, offered: Collection[str], file: SaveFile
    ) -> None:
        self.id, self.match, self.file = table_id, match, file
        self.last_used = time.monotonic()
        self._adviser, self._offered = adviser, offered
        self._mover, self._hinter, self._reviewer = self.workers = Worker(), Worker(), Worker()
        self._hints: dict[View, Answer] = {}
        self._review = cache(self._review_of)
        self._is_closed = self._has_begun_hint = False

    def seat_opponents(self) -> None:
        """Load them now, rather than at their first move."""
        self._mover.do(self._opponents)

    def state(self) -> Answer:
        with self.match.lock:
            is_our_move = self.match.phase in (Phase.PASS, Phase.PLAY)
            if is_our_move and not self._has_begun_hint:
                # The first hint loads the adviser, so it is worked out before it is asked for.
                self._has_begun_hint = True
                self._hinter.submit(partial(self._hint_for, self.match.game.view(HUMAN)))
            return {"id": self.id, "is_saved": not self.file.is_behind, **snapshot(self.match)}

    def pass_cards(self, step: int, cards: Sequence[Card]) -> Answer:
        return self._move(lambda: self.match.pass_cards(step, cards, self._opponents()))

    def play_card(self, step: int, card: Card) -> Answer:
        return self._move(lambda: self.match.play_card(step, card))

    def advance(self, step: int) -> Answer:
        return self._move(lambda: self.match.advance(step, self._opponents()))

    def next_hand(self, step: int) -> Answer:
        return self._move(lambda: self.match.next_hand(step))

    def hint(self, step: int | None = None) -> Answer:
        with self.match.lock:
            self.match.require(step, Phase.PASS, Phase.PLAY)
            view = self.match.game.view(HUMAN)
            place = len(self.match.sheet) + 1, trick_number(view)
        answer = self._hinter.do(partial(self._hint_for, view))
        cards = tuple(sorted(map(parse_card, answer["best"])))
        with self.match.lock:
            if self.match.hints.get(place) != cards:
                self.match.hints[place] = cards
                self._save()
        return answer

    def review(self, hand: int | None = None) -> Answer:
        """Of a finished hand, counted from 1; by default, of the last one."""
        finished = len(self.match.finished_hands)
        number = finished if hand is None else hand
        if not 1 <= number <= finished:
            raise Refusal(HTTPStatus.CONFLICT, "That hand has not been finished.")
        return self._reviewer.do(lambda: self._review(number))

    def is_stale(self) -> bool:
        """Whether another server has played on in this match, or deleted it."""
        with self.match.lock:
            return self.file.has_changed()

    def save_if_behind(self) -> None:
        """Try again, since no further move may come to do so."""
        with self.match.lock, suppress(Refusal):
            if self.file.is_behind:
                self._save()

    def close(self) -> None:
        """Returns at once. A move that is still being thought about will not be saved."""
        with self.match.lock:
            self._is_closed = True
        for worker in self.workers:
            worker.close()

    def _move(self, change: Callable[[], None]) -> Answer:
        def job() -> Answer:
            change()
            self._save()
            return self.state()

        return self._mover.do(job)

    def _save(self) -> None:
        with self.match.lock:
            if self._is_closed:
                raise no_such_table()
            self.file.write(self.match)

    def _hint_for(self, view: View) -> Answer:
        if view not in self._hints:
            adviser = self._hinter.agent(self._adviser, self.match.rules, ADVICE_SEED)
            try:
                self._hints[view] = {"agent": self._adviser, **hint(adviser, view)}
            except (Exception, SystemExit) as failure:
                raise agent_refusal(self._adviser, failure) from failure
        return self._hints[view]

    def _review_of(self, hand: int) -> Answer:
        name = self._adviser if parse_agent(self._adviser).source == "expert" else "expert"
        expert: Any = self._reviewer.agent(name, self.match.rules, ADVICE_SEED)
        return review(self.match, expert, hand)

    def _opponents(self) -> list[Agent]:
        # A name can start a program, so one from a saved file is not taken on trust.
        for name in self.match.opponents:
            if name not in self._offered:
                raise Refusal(
                    HTTPStatus.FAILED_DEPENDENCY,
                    f"This match is against {name}. Name that agent to kafa play to go on.",
                )
        return [
            self._mover.agent(name, self.match.rules, derive(self.match.agent_key, -1 - seat))
            for seat, name in enumerate(self.match.opponents, 1)
        ]


class Worker:
    """Does one job at a time. Its agents are made, asked and closed on its one thread."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._lock, self._is_closed = Lock(), False
        self._agents: dict[tuple[str, Key], Agent] = {}
        self._closing = ExitStack()
        self._thread = Thread(target=self._work, name="kafa-table", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        result: Future[Result] = Future()
        with self._lock:
            if self._is_closed:
                result.set_exception(no_such_table())
            else:
                self._jobs.put((job, result))
        return result

    def do(self, job: Callable[[], Result]) -> Result:
        """Wait for the job's turn, and then for its result."""
        return self.submit(job).result()

    def agent(self, name: str, rules: Rules, seed: Key) -> Agent:
        """For jobs: the agent, loaded when it is first needed."""
        if (name, seed) not in self._agents:
            self._agents[name, seed] = self._closing.enter_context(opened_agent(name, rules, seed))
        return self._agents[name, seed]

    def close(self) -> None:
        """Refuse every job that has not begun. It does not wait for the one that has."""
        with self._lock:
            self._is_closed = True
            self._jobs.put(None)

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _work(self) -> None:
        with self._closing:
            for job, result in iter(self._jobs.get, None):
                if self._is_closed:
                    result.set_exception(no_such_table())
                else:
                    _settle(result, job)


def in_background(job: Callable[[], Result]) -> Future[Result]:
    """Start a job on a thread of its own."""
    result: Future[Result] = Future()
    Thread(target=_settle, args=[result, job], name="kafa-request", daemon=True).start()
    return result


def _settle(result: Future[Result], job: Callable[[], Result]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            result.set_result(job())
        except BaseException as error:
            result.set_exception(error)
