"""The open tables, and the agents and games that the page may choose among."""

import logging
import secrets
import time
from collections.abc import Collection, Sequence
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
from kafa.play.match import NUM_OPPONENTS, Match, Phase, Refusal, describe_rules, summary
from kafa.play.saves import SaveFile, Saves
from kafa.play.table import Table

DEFAULT_OPPONENT = "medium"
DEFAULT_ADVISER = "expert"
MAX_TABLES = 16
IDLE_SECONDS = 60
"""When every table is taken, one left alone this long makes room. Its save opens it again."""
MATCHES_LISTED = 20
"""In one answer. Each is read by playing its moves again."""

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
        table = Table("", match, self._adviser, self._offered, SaveFile(None))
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
        """Start a match and give its table's id. The table that it `replaces` stays saved."""
        if rules not in self._games:
            raise BadInput(unknown_name("game", rules, self._games))
        for name in opponents:
            if name not in self._offered:
                raise BadInput(unknown_name("agent", name, self._offered))
        with self._lock:
            match = self._new_match(self._games[rules], opponents, self._opened)
            self._make_room(replaces)
            self._opened += 1
        table_id = secrets.token_urlsafe(16)
        table = Table(table_id, match, self._adviser, self._offered, self.saves.file(table_id))
        try:
            # Loading can be slow, so the lock is let go, and the room is checked again after it.
            table.seat_opponents()
            with self._lock:
                self._make_room(replaces)
                table.file.write(match)
                if replaces and self._can_close(replaces):
                    self._close(replaces)
                self._tables[table_id] = table
        except BaseException:
            table.close()
            raise
        return table_id

    def table(self, table_id: str) -> Table:
        """An open table, or a saved one opened again. A newer save takes an open one's place."""
        with self._lock:
            if table_id in self._tables and self._tables[table_id].is_stale():
                self._close(table_id)
            if table_id not in self._tables:
                match = _read_for_page(file := self.saves.file(table_id))
                self._make_room()
                self._tables[table_id] = Table(table_id, match, self._adviser, self._offered, file)
            self._tables[table_id].last_used = time.monotonic()
            return self._tables[table_id]

    def matches(self, only: Collection[str] | None = None, skip: int = 0) -> dict[str, Any]:
        """The next `MATCHES_LISTED` after `skip`, the last played first, and how many follow."""
        with self._lock:
            unsaved = {table.id: table for table in self._tables.values() if table.file.is_behind}
        times = self.saves.last_played()
        ids = [each for each in unsaved | times if only is None or each in only]
        listed = []
        for table_id in ids[skip : skip + MATCHES_LISTED]:
            try:
                table = unsaved.get(table_id)
                details = summary(table.match if table else self.saves.file(table_id).read())
            except BadInput:
                details = {"phase": "unreadable"}
            saved_at = None if table_id in unsaved else times.get(table_id)
            listed.append({"id": table_id, "saved_at": saved_at, **details})
        return {"matches": listed, "more": max(len(ids) - skip - MATCHES_LISTED, 0)}

    def delete(self, table_id: str) -> None:
        """The only way in which a match goes for good."""
        with self._lock:
            if table_id in self._tables:
                self._close(table_id)
            self.saves.file(table_id).delete()

    def match(self, table_id: str) -> Match:
        return self.table(table_id).match

    def close(self) -> None:
        with self._lock:
            tables, self._tables = self._tables, {}
        for table in tables.values():
            table.save_if_behind()
        _close_and_wait(list(tables.values()))

    def _make_room(self, replaces: str | None = None) -> None:
        if len(self._tables) < MAX_TABLES or (replaces and self._can_close(replaces)):
            return
        for table in sorted(self._tables.values(), key=lambda table: table.last_used):
            if time.monotonic() - table.last_used >= IDLE_SECONDS and self._can_close(table.id):
                self._close(table.id)
                return
        raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"All {MAX_TABLES} tables are in use.")

    def _can_close(self, table_id: str) -> bool:
        """A table whose moves could not be saved is their only copy."""
        return table_id in self._tables and not self._tables[table_id].file.is_behind

    def _close(self, table_id: str) -> None:
        self._tables.pop(table_id).close()

    def _new_match(self, rules: Rules, opponents: Sequence[str], number: int) -> Match:
        deal_key = derive(root_key(self._seed, Stream.ENV), number)
        agent_key = derive(root_key(self._seed, Stream.AGENT), number)
        return Match(rules, opponents, number, deal_key, agent_key)


def _read_for_page(file: SaveFile) -> Match:
    try:
        return file.read()
    except Refusal:
        raise
    except BadInput as error:
        # The reason may list hidden cards.
        logging.getLogger("kafa").warning("%s", error)
        raise Refusal(
            HTTPStatus.UNPROCESSABLE_ENTITY,
            "The saved match cannot be read; see the warning in the terminal.",
        ) from None


def _close_and_wait(tables: Sequence[Table]) -> None:
    """Gives agents a moment to close, but does not wait for one that hangs."""
    deadline = time.monotonic() + _CLOSING_SECONDS
    for table in tables:
        table.close()
    for table in tables:
        for worker in table.workers:
            worker.join(max(0, deadline - time.monotonic()))
