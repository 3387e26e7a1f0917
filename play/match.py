"""One person's match against three agents, and what the page may be told of it."""

import logging
from collections.abc import Iterable, Sequence
from copy import deepcopy
from enum import StrEnum
from http import HTTPStatus
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import (
    CLUBS,
    DIAMONDS,
    HAND_SIZE,
    HEARTS,
    NUM_CARDS,
    NUM_SEATS,
    NUM_SUITS,
    PASS_SIZE,
    SPADES,
    Card,
    Seat,
    card_name,
    to_card_set,
)
from kafa.envs.engine.rng import Key, derive_range
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import PASSING, Tables, to_info_state
from kafa.envs.game import Game
from kafa.envs.legality import IllegalAction, restriction_on
from kafa.envs.protocols import Agent, AgentFailure
from kafa.envs.refusals import Restriction
from kafa.envs.rollout import ask_agent
from kafa.envs.rules import Rules
from kafa.envs.view import View
from kafa.eval.records.writing import format_tables

HUMAN: Seat = 0
HUMAN_NAME = "human"
NUM_OPPONENTS = NUM_SEATS - 1

# Black and red alternate, so that suits are easy to tell apart in a fan.
_SUIT_ORDER = (CLUBS, DIAMONDS, SPADES, HEARTS)


class Refusal(BadInput):
    """A reason that is safe to send to the page, and the HTTP status that goes with it."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def no_such_table() -> Refusal:
    return Refusal(HTTPStatus.NOT_FOUND, "There is no such table; it may have been closed.")


def agent_refusal(name: str, failure: BaseException) -> Refusal:
    """Logs why an agent failed. The page is not told, since the reason may list its cards."""
    logging.getLogger("kafa").warning("The agent %s failed: %s", name, failure)
    return Refusal(
        HTTPStatus.BAD_GATEWAY, f"The agent {name} failed; see the warning in the terminal."
    )


class Phase(StrEnum):
    """What the match waits for."""

    PASS = "pass"
    PLAY = "play"
    WAIT = "wait"  # An agent is to play.
    HAND_OVER = "hand_over"
    MATCH_OVER = "match_over"


_WAITING_FOR = {
    Phase.PASS: "it is your turn to pass",
    Phase.PLAY: "it is your turn to play",
    Phase.WAIT: "it is an opponent's turn",
    Phase.HAND_OVER: "the hand is over",
    Phase.MATCH_OVER: "the match is over",
}


class SheetRow(NamedTuple):
    """A finished hand on the score sheet."""

    pass_direction: str
    scores: list[int]
    totals: list[int]
    sweeper: Seat | None
    is_moon_subtracted: bool
    """Whether a moon came off the shooter's score, rather than going on the others'."""
    reset_from: list[int | None]
    """By seat, the total that `reset_totals` replaced."""
    is_tie_break: bool
    """Whether the match goes on only because the lowest total is shared."""


def _sheet_row(game: Game, before: Sequence[int]) -> SheetRow:
    rules, scores, totals = game.rules, game.points, game.totals
    reached = [total + score for total, score in zip(before, scores, strict=True)]
    return SheetRow(
        game.pass_direction,
        scores,
        totals,
        game.sweeper,
        is_moon_subtracted=game.sweeper is not None
        and rules.moon != "none"
        and sum(scores) < rules.jack_points,
        reset_from=[old if old != new else None for old, new in zip(reached, totals, strict=True)],
        is_tie_break=not game.is_over and max(totals) >= rules.match_points,
    )


class Match:
    """The person has seat 0; `opponents` name seats 1 to 3: Left, Top and Right.

    A move is made on a copy of the game, so one that fails changes nothing.
    Each change quotes the `step` that it answers, so a repeated request cannot move twice.
    One thread moves. It holds `lock` only to publish a move, so readers never wait for an agent.
    """

    def __init__(
        self, rules: Rules, opponents: Sequence[str], number: int, deal_key: Key, agent_key: Key
    ) -> None:
        self.rules, self.opponents = rules, list(opponents)
        self.number, self.deal_key, self.agent_key = number, deal_key, agent_key
        self.lock = RLock()
        self.game = Game(rules, deal_key, is_match=True)
        self.step = 0
        self.sheet: list[SheetRow] = []
        self.finished_hands: list[Tables] = []
        self.hints: dict[tuple[int, int], tuple[Card, ...]] = {}
        """The cards of each hint that was shown, sorted, by hand and `trick_number`."""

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

    def totals_before(self, hand: int) -> list[int]:
        """`hand` counts from 1."""
        return self.sheet[hand - 2].totals if hand > 1 else [0] * NUM_SEATS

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
                self.sheet.append(_sheet_row(game, self.totals_before(len(self.sheet) + 1)))
                self.finished_hands.append(game.tables)

    def _move_agent(self, game: Game, agents: Sequence[Agent]) -> None:
        place = game.turn - 1
        # The agents' nine passes share one step, so the cards still held tell them apart.
        counter = self.step * NUM_CARDS + NUM_CARDS - sum(map(len, game.hands))
        keys = derive_range(self.agent_key, counter, counter + 1)
        try:
            game.move(ask_agent(agents[place], game.tables, np.zeros(1, np.int64), keys)[0])
        except AgentFailure as failure:
            raise agent_refusal(self.opponents[place], failure) from failure


# What the page is told.


def trick_number(view: View) -> int:
    """Counts from 1; 0 for the pass."""
    return 0 if view.is_passing else len(view.plays) // NUM_SEATS + 1


def snapshot(match: Match) -> dict[str, Any]:
    """Cards come from the person's info state, so no hidden one can be sent."""
    game = match.game
    info = game.tables.copy()[0]
    to_info_state(info, HUMAN)
    view = View.from_table(info, HUMAN)
    players = [seat for seat, _ in view.plays]
    return {
        "step": match.step,
        "phase": match.phase,
        "rules": describe_rules(view.rules),
        "opponents": match.opponents,
        "hand_number": int(info["hand_number"]),
        "dealer": game.dealer,
        "pass_direction": view.pass_direction,
        "pass_size": PASS_SIZE,
        "turn": None if game.is_hand_over else game.turn,
        "hand": sorted_names(view.hand),
        "legal": sorted_names(view.legal),
        "restriction": _restriction(view, info),
        "received": sorted_names(view.received),
        "cards_held": [HAND_SIZE - players.count(seat) for seat in range(NUM_SEATS)],
        "cards_played": len(view.plays),
        "trick": describe_plays(view.trick),
        "last_trick": _last_trick(view, info),
        "hearts_broken": bool(info["hearts_broken"]),
        "points": game.points,
        "totals": game.totals,
        "sheet": [row._asdict() for row in match.sheet],
        "winners": game.winners,
    }


def summary(match: Match) -> dict[str, Any]:
    """A match's row in the list of saved ones."""
    view = match.game.view(HUMAN)
    return {
        "phase": match.phase,
        "rules": describe_rules(match.rules),
        "opponents": match.opponents,
        "hand_number": int(match.game.table["hand_number"]),
        "trick_number": trick_number(view),
        "hand": sorted_names(view.hand),
        "totals": match.game.totals,
        "winners": match.game.winners,
    }


def describe_rules(rules: Rules) -> dict[str, Any]:
    return {
        "name": rules.name,
        "match_points": rules.match_points,
        "has_moon": rules.moon != "none",
        "options": every_option(rules),
    }


def every_option(rules: Rules) -> dict[str, Any]:
    """As JSON. `model_dump` alone leaves out the house rules that are not in use."""
    written = rules.model_dump()
    unused = dict(rules) | {"pass_cycle": list(rules.pass_cycle), "reset_totals": {}}
    return {name: written.get(name, value) for name, value in unused.items()}


def sorted_names(cards: Iterable[Card]) -> list[str]:
    ordered = sorted(cards, key=lambda card: (_SUIT_ORDER.index(card % NUM_SUITS), card))
    return [card_name(card) for card in ordered]


def describe_plays(plays: Iterable[tuple[Seat, Card]]) -> list[dict[str, Any]]:
    return [{"seat": seat, "card": card_name(card)} for seat, card in plays]


def _restriction(view: View, info: Any) -> Restriction | None:
    """One rule at a time forbids cards, so any forbidden card will name it."""
    forbidden = [card for card in view.hand if card not in view.legal]
    return restriction_on(info, forbidden[0]) if view.legal and forbidden else None


def _last_trick(view: View, info: Any) -> dict[str, Any] | None:
    end = len(view.plays) - len(view.trick)
    if end == 0:
        return None
    plays = view.plays[end - NUM_SEATS : end]
    cards = to_card_set(card for _, card in plays)
    return {
        "plays": describe_plays(plays),
        "winner": next(seat for seat in range(NUM_SEATS) if info["taken"][seat] & cards),
        "points": points_in(info["rules"], cards),
    }
