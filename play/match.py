"""One person's match against three agents. A move that fails changes nothing."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from enum import StrEnum
from http import HTTPStatus
from typing import NamedTuple

import numpy as np

from kafa.envs.cards import NUM_CARDS, PASS_SIZE, Card, Seat
from kafa.envs.engine.randomness import Key, derive_range
from kafa.envs.engine.table import PASSING
from kafa.envs.game import Game
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules
from kafa.envs.running.agent_moves import AgentFailure, ask_agent
from kafa.envs.running.legality import IllegalAction
from kafa.eval.records.writing import format_tables
from kafa.play.refusal import Refusal

HUMAN: Seat = 0
HUMAN_NAME = "human"


class Phase(StrEnum):
    """What the match waits for."""

    PASS = "pass"
    PLAY = "play"
    WAIT = "wait"  # An agent is to play.
    HAND_OVER = "hand_over"
    MATCH_OVER = "match_over"


class Opponent(NamedTuple):
    name: str
    agent: Agent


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
    """The person has seat 0; `opponents` have seats 1 to 3: Left, Top and Right.

    Each change quotes the `step` that it answers, so a repeated request cannot move twice.
    """

    def __init__(
        self, rules: Rules, opponents: Sequence[Opponent], number: int, deals: Key, draws: Key
    ) -> None:
        self.game = Game(rules, deals, is_match=True)
        self.opponents = opponents
        self.step = 0
        self.sheet: list[SheetRow] = []
        self.record = b""
        """Finished hands only: every card of those has been seen."""
        self._number, self._draws = number, draws

    @property
    def phase(self) -> Phase:
        game = self.game
        if game.is_hand_over:
            return Phase.MATCH_OVER if game.is_over else Phase.HAND_OVER
        if game.table["phase"] == PASSING:
            return Phase.PASS
        return Phase.PLAY if game.turn == HUMAN else Phase.WAIT

    def pass_cards(self, step: int, cards: Sequence[Card]) -> None:
        """Pass the person's three cards; the agents then pass theirs."""
        game = self._draft(step, Phase.PASS)
        if len(set(cards)) != PASS_SIZE or len(cards) != PASS_SIZE:
            raise IllegalAction("A pass is three different cards.")
        for card in cards:
            game.move(card)
        while game.table["phase"] == PASSING:
            self._move_agent(game)
        self._commit(game)

    def play_card(self, step: int, card: Card) -> None:
        game = self._draft(step, Phase.PLAY)
        game.move(card)
        self._commit(game)

    def advance(self, step: int) -> None:
        """Let the agent whose turn it is play one card."""
        game = self._draft(step, Phase.WAIT)
        self._move_agent(game)
        self._commit(game)

    def next_hand(self, step: int) -> None:
        game = self._draft(step, Phase.HAND_OVER)
        game.next_hand()
        self._commit(game)

    def require(self, *phases: Phase) -> None:
        if self.phase not in phases:
            raise Refusal(HTTPStatus.CONFLICT, f"Out of turn: {_WAITING_FOR[self.phase]}.")

    def _draft(self, step: int, phase: Phase) -> Game:
        if step != self.step:
            raise Refusal(
                HTTPStatus.CONFLICT,
                f"This request is repeated or out of date: the table is at step {self.step}.",
            )
        self.require(phase)
        return deepcopy(self.game)

    def _commit(self, game: Game) -> None:
        self.game = game
        self.step += 1
        if game.is_hand_over:
            self.sheet.append(SheetRow(game.pass_direction, game.points, game.totals, game.sweeper))
            names = [HUMAN_NAME, *(opponent.name for opponent in self.opponents)]
            self.record += format_tables(game.tables, names, numbers=self._number)

    def _move_agent(self, game: Game) -> None:
        name, agent = self.opponents[game.turn - 1]
        # The agents' nine passes share one step, so the cards still held tell them apart.
        address = self.step * NUM_CARDS + NUM_CARDS - sum(map(len, game.hands))
        draws = derive_range(self._draws, address, address + 1)
        try:
            game.move(ask_agent(agent, game.tables, np.zeros(1, np.int64), draws)[0])
        except AgentFailure as failure:
            raise agent_refusal(name, failure) from failure


def agent_refusal(name: str, failure: BaseException) -> Refusal:
    """Logs why an agent failed. The page is not told, since the reason may list its cards."""
    logging.getLogger("kafa").warning("The agent %s failed: %s", name, failure)
    return Refusal(
        HTTPStatus.BAD_GATEWAY, f"The agent {name} failed; see the warning in the terminal."
    )
