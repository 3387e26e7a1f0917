"""The open tables, and the agents and games that the page may choose among."""

import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import cycle, islice
from typing import Any

from kafa.agents.kinds import BASELINES, PRETRAINED
from kafa.agents.loading import opened_agent
from kafa.configs.errors import BadInput, unknown_name
from kafa.envs.cards import NUM_SEATS, parse_card
from kafa.envs.engine.randomness import MAX_SEED, Key, Stream, check_seed, derive, root_key
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.play.hints import hint
from kafa.play.match import Match, Opponent, Phase
from kafa.play.refusal import Refusal
from kafa.play.snapshot import describe_rules, snapshot

MAX_TABLES = 16
IDLE_SECONDS = 30 * 60
"""When every table is taken, one left alone for this long makes room."""
NUM_OPPONENTS = NUM_SEATS - 1

_GAMES = ("maca-kizi", "spot")


@dataclass
class _OpenTable:
    match: Match
    adviser: Opponent
    agents: ExitStack
    """Closes the agents that hold a process."""
    last_used: float = field(default_factory=time.monotonic)


class Lobby:
    """`agents` take Left, Top and Right in turn; all of them join the built-in ones on offer.

    With no `seed`, nobody can know the deals. One thread at a time may use a lobby.
    """

    def __init__(
        self,
        agents: Sequence[str] = (),
        rules: RulesLike = DEFAULT_RULES,
        seed: int | None = None,
        adviser: str = PRETRAINED,
    ) -> None:
        self._rules = Rules.load(rules)
        self._games = {name: Rules.load(name) for name in _GAMES} | {self._rules.name: self._rules}
        self._named = list(dict.fromkeys(agents or [PRETRAINED]))
        self._lineup = list(islice(cycle(agents or [PRETRAINED]), NUM_OPPONENTS))
        self._offered = list(dict.fromkeys([*self._named, PRETRAINED, *BASELINES]))
        self._adviser = adviser
        self._seed = secrets.randbelow(MAX_SEED) if seed is None else check_seed(seed)
        self._tables: dict[str, _OpenTable] = {}
        self._opened = 0

    def menu(self) -> dict[str, Any]:
        return {
            "games": [describe_rules(rules) for rules in self._games.values()],
            "agents": self._offered,
            "defaults": {"rules": self._rules.name, "opponents": self._lineup},
        }

    def rehearse(self) -> None:
        """Load every named agent and play a trick, before anyone sits down.

        A bad name then fails at once, and the first match does not wait for the compiler.
        """
        with ExitStack() as agents:
            for name in self._named:
                if name not in self._lineup:
                    _load(name, self._rules, 0, agents)
        table = self._new_table(self._rules, self._lineup, number=-1)
        with table.agents:
            match = table.match
            while snapshot(match)["last_trick"] is None:
                if match.phase == Phase.WAIT:
                    match.advance(match.step)
                    continue
                cards = list(map(parse_card, hint(match, table.adviser)["best"]))
                if match.phase == Phase.PASS:
                    match.pass_cards(match.step, cards)
                else:
                    match.play_card(match.step, cards[0])

    def open_table(self, rules: str, opponents: Sequence[str], replaces: str | None = None) -> str:
        """Start a match and give its table's id. The table that it `replaces` is closed."""
        if rules not in self._games:
            raise BadInput(unknown_name("game", rules, self._games))
        for name in opponents:
            if name not in self._offered:
                raise BadInput(unknown_name("agent", name, self._offered))
        leaving = replaces if replaces in self._tables else self._table_to_give_up()
        table = self._new_table(self._games[rules], opponents, self._opened)
        if leaving:
            self._tables.pop(leaving).agents.close()
        self._opened += 1
        table_id = secrets.token_urlsafe(16)
        self._tables[table_id] = table
        return table_id

    def match(self, table_id: str) -> Match:
        return self._table(table_id).match

    def hint(self, table_id: str) -> dict[str, Any]:
        table = self._table(table_id)
        return hint(table.match, table.adviser)

    def close(self) -> None:
        with ExitStack() as closing:
            while self._tables:
                closing.push(self._tables.popitem()[1].agents)

    def _table(self, table_id: str) -> _OpenTable:
        if table_id not in self._tables:
            raise Refusal(HTTPStatus.NOT_FOUND, "There is no such table; it may have been closed.")
        table = self._tables[table_id]
        table.last_used = time.monotonic()
        return table

    def _table_to_give_up(self) -> str | None:
        if len(self._tables) < MAX_TABLES:
            return None
        oldest = min(self._tables, key=lambda table_id: self._tables[table_id].last_used)
        if time.monotonic() - self._tables[oldest].last_used < IDLE_SECONDS:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"All {MAX_TABLES} tables are in use.")
        return oldest

    def _new_table(self, rules: Rules, names: Sequence[str], number: int) -> _OpenTable:
        deals = derive(root_key(self._seed, Stream.ENV), number)
        draws = derive(root_key(self._seed, Stream.AGENT), number)
        with ExitStack() as agents:
            adviser, *opponents = (
                _load(name, rules, derive(draws, -1 - seat), agents)
                for seat, name in enumerate([self._adviser, *names])
            )
            match = Match(rules, opponents, number, deals, draws)
            return _OpenTable(match, adviser, agents.pop_all())


def _load(name: str, rules: Rules, seed: Key, closing: ExitStack) -> Opponent:
    return Opponent(name, closing.enter_context(opened_agent(name, rules, seed)))
