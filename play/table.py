"""An open table: a match, the agents that play and explain it, and its saved copy."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from http import HTTPStatus
from typing import Any

from kafa.envs.cards import Card, Seat
from kafa.envs.engine.rng import derive
from kafa.envs.protocols import Agent
from kafa.play.hints import hint
from kafa.play.match import HUMAN, Match, Phase
from kafa.play.refusal import Refusal, agent_refusal, no_such_table
from kafa.play.reviews import review
from kafa.play.saves import SaveFile
from kafa.play.snapshot import snapshot
from kafa.play.worker import Worker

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
        self._review = cache(partial(review, match))
        self._is_closed = False

    def seat_opponents(self) -> None:
        """Load them now, rather than at their first move."""
        self._mover.do(self._opponents)

    def state(self) -> Answer:
        with self.match.lock:
            return {"id": self.id, **snapshot(self.match)}

    def pass_cards(self, step: int, cards: Sequence[Card]) -> Answer:
        return self._move(lambda: self.match.pass_cards(step, cards, self._opponents()))

    def play_card(self, step: int, card: Card) -> Answer:
        return self._move(lambda: self.match.play_card(step, card))

    def advance(self, step: int) -> Answer:
        return self._move(lambda: self.match.advance(step, self._opponents()))

    def next_hand(self, step: int) -> Answer:
        return self._move(lambda: self.match.next_hand(step))

    def hint(self, step: int | None = None) -> Answer:
        def job() -> Answer:
            with self.match.lock:
                self.match.require(step, Phase.PASS, Phase.PLAY)
                view = self.match.game.view(HUMAN)
            adviser = self._agent(self._hinter, self._adviser, HUMAN)
            try:
                return {"agent": self._adviser, **hint(adviser, view)}
            except (Exception, SystemExit) as failure:
                raise agent_refusal(self._adviser, failure) from failure

        return self._hinter.do(job)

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

    def close(self) -> None:
        """Returns at once. A move that is still being thought about will not be saved."""
        with self.match.lock:
            self._is_closed = True
        for worker in self.workers:
            worker.close()

    def _move(self, change: Callable[[], None]) -> Answer:
        def job() -> Answer:
            change()
            with self.match.lock:
                if self._is_closed:
                    raise no_such_table()
                self.file.write(self.match)
            return self.state()

        return self._mover.do(job)

    def _opponents(self) -> list[Agent]:
        # A name can start a program, so one from a saved file is not taken on trust.
        for name in self.match.opponents:
            if name not in self._offered:
                raise Refusal(
                    HTTPStatus.FAILED_DEPENDENCY,
                    f"This match is against {name}. Name that agent to kafa play to go on.",
                )
        seats = enumerate(self.match.opponents, 1)
        return [self._agent(self._mover, name, seat) for seat, name in seats]

    def _agent(self, worker: Worker, name: str, seat: Seat) -> Agent:
        return worker.agent(name, self.match.rules, derive(self.match.draws, -1 - seat))
