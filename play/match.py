"""One person's match against three agents. A move that fails changes nothing."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from enum import StrEnum
from http import HTTPStatus
from threading import RLock
from typing import NamedTuple

import numpy as np

from kafa.envs.cards import NUM_CARDS, NUM_SEATS, PASS_SIZE, Card, Seat
from kafa.envs.engine.rng import Key, derive_range
from kafa.envs.engine.table import PASSING, Tables
from kafa.envs.game import Game
from kafa.envs.legality import IllegalAction
from kafa.envs.protocols import Agent
from kafa.envs.rollout import AgentFailure, ask_agent
from kafa.envs.rules import Rules
from kafa.eval.records.writing import format_tables
from kafa.play.refusal import Refusal, agent_refusal

HUMAN: Seat = 0
HUMAN_NAME = "human"
NUM_OPPONENTS = NUM_SEATS - 1


class Phase(StrEnum):
    """What the match waits for."""

    PASS = "pass"
    PLAY = "play"
    WAIT = "wait"  # An agent is to play.
    HAND_OVER = "hand_over"
    MATCH_OVER = "match_over"


class SheetRow(NamedTuple):
    pass_direction: str
    scores: list[int]
    totals: list[int]
    sweeper: Seat | None


_WAITING_FOR = {
    Phase.PASS: "it is your turn to pass",
    Phase.PLAY: "it is your turn to play",
    Phase.WAIT: "it is an opponent's turn",
    Phase.HAND_OVER: "the hand is over",
    Phase.MATCH_OVER: "the match is over",
}


class Match:
    """The person has seat 0; `opponents` name seats 1 to 3: Left, Top and Right.

    Each change quotes the `step` that it answers, so a repeated request cannot move twice.
    One thread moves. It holds `lock` only to publish a move, so readers never wait for an agent.
    """

    def __init__(
        self, rules: Rules, opponents: Sequence[str], number: int, deals: Key, draws: Key
    ) -> None:
        self.rules, self.opponents = rules, list(opponents)
        self.number, self.deals, self.draws = number, deals, draws
        self.lock = RLock()
        self.game = Game(rules, deals, is_match=True)
        self.step = 0
        self.sheet: list[SheetRow] = []
        self.finished_hands: list[Tables] = []

    @property
    def phase(self) -> Phase:
        game = self.game
        if game.is_hand_over:
            return Phase.MATCH_OVER if game.is_over else Phase.HAND_OVER
        if game.table["phase"] == PASSING:
            return Phase.PASS
        return Phase.PLAY if game.turn == HUMAN else Phase.WAIT

    @property
    def record(self) -> bytes:
        """Finished hands only: every card of those has been seen."""
        if not self.finished_hands:
            return b""
        tables = np.concatenate(self.finished_hands, dtype=self.game.tables.dtype)
        return format_tables(tables, [HUMAN_NAME, *self.opponents], numbers=self.number)

    def pass_cards(self, step: int, cards: Sequence[Card], agents: Sequence[Agent]) -> None:
        """Pass the person's three cards; the agents then pass theirs."""
        game = self._draft(step, Phase.PASS)
        if len(set(cards)) != PASS_SIZE or len(cards) != PASS_SIZE:
            raise IllegalAction("A pass is three different cards.")
        for card in cards:
            game.move(card)
        while game.table["phase"] == PASSING:
            self._move_agent(game, agents)
        self._commit(game)

    def play_card(self, step: int, card: Card) -> None:
        game = self._draft(step, Phase.PLAY)
        game.move(card)
        self._commit(game)

    def advance(self, step: int, agents: Sequence[Agent]) -> None:
        """Let the agent whose turn it is play one card."""
        game = self._draft(step, Phase.WAIT)
        self._move_agent(game, agents)
        self._commit(game)

    def next_hand(self, step: int) -> None:
        game = self._draft(step, Phase.HAND_OVER)
        game.next_hand()
        self._commit(game)

    def replay(self, cards: Iterable[Card]) -> None:
        """Repeat moves of this hand for all four seats, in a match that nobody watches yet."""
        for card in cards:
            self.game.move(card)
            # The whole pass is one step.
            if self.phase != Phase.PASS:
                self._commit(self.game)

    def require(self, step: int | None, *phases: Phase) -> None:
        """Refuse a request that answers another step than this, or comes out of turn."""
        if step not in (None, self.step):
            raise Refusal(
                HTTPStatus.CONFLICT,
                f"This request is repeated or out of date: the table is at step {self.step}.",
            )
        if self.phase not in phases:
            raise Refusal(HTTPStatus.CONFLICT, f"Out of turn: {_WAITING_FOR[self.phase]}.")

    def _draft(self, step: int, phase: Phase) -> Game:
        self.require(step, phase)
        return deepcopy(self.game)

    def _commit(self, game: Game) -> None:
        with self.lock:
            self.game = game
            self.step += 1
            if game.is_hand_over:
                row = SheetRow(game.pass_direction, game.points, game.totals, game.sweeper)
                self.sheet.append(row)
                self.finished_hands.append(game.tables)

    def _move_agent(self, game: Game, agents: Sequence[Agent]) -> None:
        place = game.turn - 1
        # The agents' nine passes share one step, so the cards still held tell them apart.
        address = self.step * NUM_CARDS + NUM_CARDS - sum(map(len, game.hands))
        draws = derive_range(self.draws, address, address + 1)
        try:
            game.move(ask_agent(agents[place], game.tables, np.zeros(1, np.int64), draws)[0])
        except AgentFailure as failure:
            raise agent_refusal(self.opponents[place], failure) from failure
