"""The open tables, and the agents and games that the page may choose among."""

import secrets
import time
from collections.abc import Sequence
from http import HTTPStatus
from itertools import cycle, islice
from pathlib import Path
from threading import Lock
from typing import Any

from kafa.agents.registry import BASELINES, PRETRAINED, opened_agent
from kafa.configs.errors import BadInput, unknown_name
from kafa.envs.cards import parse_card
from kafa.envs.engine.rng import MAX_SEED, Stream, check_seed, derive, root_key
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.play.match import NUM_OPPONENTS, Match, Phase
from kafa.play.refusal import Refusal
from kafa.play.saves import Saves
from kafa.play.snapshot import describe_rules
from kafa.play.table import Table

DEFAULT_OPPONENT = "medium"
DEFAULT_ADVISER = "expert"
MAX_TABLES = 16
IDLE_SECONDS = 30 * 60
"""When every table is taken, one left alone for this long makes room. Its saved copy stays."""

_GAMES = ("maca-kizi", "spot")
_BUILT_IN = ("easy", "medium", "hard", "expert", PRETRAINED, *BASELINES)
_CLOSING_SECONDS = 3


class Lobby:
    """`agents` take Left, Top and Right in turn; all of them join the built-in ones on offer.

    With no `seed`, nobody can know the deals. Matches are kept in the folder `saves`, if there
    is one. Any thread may use a lobby, and none waits for an agent at another table.
    """

    def __init__(
        self,
        agents: Sequence[str] = (),
        rules: RulesLike = DEFAULT_RULES,
        seed: int | None = None,
        adviser: str = DEFAULT_ADVISER,
        saves: Path | None = None,
    ) -> None:
        self.saves = Saves(saves)
        self._rules = Rules.load(rules)
        self._games = {name: Rules.load(name) for name in _GAMES} | {self._rules.name: self._rules}
        self._named = list(dict.fromkeys(agents))
        self._lineup = list(islice(cycle(agents or [DEFAULT_OPPONENT]), NUM_OPPONENTS))
        self._offered = list(dict.fromkeys([*self._named, *_BUILT_IN]))
        self._adviser = adviser
        self._seed = secrets.randbelow(MAX_SEED) if seed is None else check_seed(seed)
        self._tables: dict[str, Table] = {}
        self._opened = 0
        self._lock = Lock()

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
        for name in self._named:
            if name not in self._lineup:
                with opened_agent(name, self._rules, 0):
                    pass
        match = self._new_match(self._rules, self._lineup, number=-1)
        table = Table("", match, self._adviser, self._offered, Saves(None))
        try:
            table.seat_opponents()
            while table.state()["last_trick"] is None:
                if match.phase == Phase.WAIT:
                    table.advance(match.step)
                    continue
                cards = list(map(parse_card, table.hint()["best"]))
                if match.phase == Phase.PASS:
                    table.pass_cards(match.step, cards)
                else:
                    table.play_card(match.step, cards[0])
        finally:
            _close_and_wait([table])

    def open_table(self, rules: str, opponents: Sequence[str], replaces: str | None = None) -> str:
        """Start a match and give its table's id. The match that it `replaces` is gone for good."""
        if rules not in self._games:
            raise BadInput(unknown_name("game", rules, self._games))
        for name in opponents:
            if name not in self._offered:
                raise BadInput(unknown_name("agent", name, self._offered))
        with self._lock:
            match = self._new_match(self._games[rules], opponents, self._opened)
            self._make_room(replaces)
            self._opened += 1
        table = Table(secrets.token_urlsafe(16), match, self._adviser, self._offered, self.saves)
        try:
            # Loading can be slow, so the lock is let go, and the room is checked again after it.
            table.seat_opponents()
            with self._lock:
                self._make_room(replaces)
                self._tables[table.id] = table
                if replaces is not None:
                    self._abandon(replaces)
        except BaseException:
            table.close()
            raise
        self.saves.keep(table.id, match)
        self.saves.drop_oldest()
        return table.id

    def table(self, table_id: str) -> Table:
        """An open table, or a saved one opened again."""
        with self._lock:
            if table_id not in self._tables:
                match = self.saves.open(table_id)
                self._make_room()
                table = Table(table_id, match, self._adviser, self._offered, self.saves)
                self._tables[table_id] = table
            self._tables[table_id].last_used = time.monotonic()
            return self._tables[table_id]

    def match(self, table_id: str) -> Match:
        return self.table(table_id).match

    def close(self) -> None:
        with self._lock:
            tables, self._tables = self._tables, {}
        _close_and_wait(list(tables.values()))

    def _make_room(self, replaces: str | None = None) -> None:
        if replaces in self._tables or len(self._tables) < MAX_TABLES:
            return
        oldest = min(self._tables.values(), key=lambda table: table.last_used)
        if time.monotonic() - oldest.last_used < IDLE_SECONDS:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"All {MAX_TABLES} tables are in use.")
        self._tables.pop(oldest.id).close()

    def _abandon(self, table_id: str) -> None:
        if table_id in self._tables:
            self._tables.pop(table_id).close()
        self.saves.drop(table_id)

    def _new_match(self, rules: Rules, opponents: Sequence[str], number: int) -> Match:
        deals = derive(root_key(self._seed, Stream.ENV), number)
        keys = derive(root_key(self._seed, Stream.AGENT), number)
        return Match(rules, opponents, number, deals, keys)


def _close_and_wait(tables: Sequence[Table]) -> None:
    """Gives agents a moment to close, but does not wait for one that hangs."""
    deadline = time.monotonic() + _CLOSING_SECONDS
    for table in tables:
        table.close()
    for table in tables:
        for worker in table.workers:
            worker.join(max(0, deadline - time.monotonic()))
