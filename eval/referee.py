"""The referee holds the tables, asks the agents for their cards, and deals with their faults."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from kafa.agents.baselines import RandomAgent
from kafa.envs.cards import NUM_CARDS, NUM_SEATS
from kafa.envs.engine.table import Cards, Indices, info_states_of
from kafa.envs.position import position_of
from kafa.envs.protocols import Agent, AgentFailure, AgentTimeout, act_batch
from kafa.envs.rollout import ask_agent, check_cards
from kafa.envs.view import View
from kafa.eval.arena import SEATINGS, Duel, TableBatch, one_torch_thread, player_of
from kafa.eval.bots import Bot, Chair, StartFailure, open_bot
from kafa.eval.job import Job, Pair
from kafa.eval.paired_replay import Divergences, PairedReplay
from kafa.eval.records.writing import format_tables
from kafa.eval.results import RunFailed, place_of
from kafa.eval.statistics import Moments
from kafa.eval.tally import Counts, Fault, Faults, Tally

MAX_LOADED_BOTS = 8
"""In a larger tournament, a bot is loaded again rather than kept in memory between its pairs."""
MAX_REASON_LENGTH = 1_000


class Task(NamedTuple):
    """A batch of deals for some pairs, which any referee plays to the same outcome."""

    pairs: tuple[Pair, ...]
    deals: range
    retired: frozenset[int] = frozenset()
    """Those of its entrants that are no longer asked."""


@dataclass
class Outcome:
    """The lists have an item for each of the task's pairs."""

    tallies: list[Tally]
    counts: list[Counts]
    records: bytes = b""
    divergences: Divergences | None = None


class Referee:
    """Plays a job's tasks in this process. `check_stop` is called between moves, and may raise."""

    def __init__(self, job: Job, check_stop: Callable[[], None] = lambda: None) -> None:
        self.job, self.check_stop = job, check_stop
        self._built_in: dict[int, Agent] = {}
        self._bots: dict[int, Bot] = {}
        self._seated: tuple[Pair, ...] = ()
        self._field_repeats = True

    def warm_up(self) -> None:
        """Load the built-in agents and compile kernels, so that no move is timed with that."""
        entrants, format = (
            self.job.entrants,
            replace(self.job.format, seating="2v2", is_match=False),
        )
        for index, entrant in enumerate(entrants):
            if not entrant.is_outside:
                self._built_in[index] = entrant.load_built_in(format.rules)
        quick = [agent for index, agent in self._built_in.items() if not entrants[index].is_slow]
        for agent in quick or [RandomAgent()]:
            duel = Duel(format, range(1), [player_of(agent)] * 2)
            duel.play(lambda batch: View.from_table(batch.tables[0], 0))

    def takes_one_deal_at_a_time(self, index: int) -> bool:
        """True of a bot that has only `act`, which may have a memory, and of a slow search."""
        entrant = self.job.entrants[index]
        if not entrant.is_outside:
            return entrant.is_slow and not self.job.batch
        try:
            return self._bot(index, keep=(index,)).method() == "act" or entrant.is_slow
        except StartFailure as failure:
            if self.job.keep_going:  # It gets another try, which counts, at its first move.
                return True
            raise RunFailed(f"Agent {entrant.name!r} could not start. {failure}") from failure

    def play(self, task: Task) -> Outcome:
        if task.pairs != self._seated:  # New opponents bring the same deals again.
            self.end_instances()
            self._seated = task.pairs
        with one_torch_thread():
            if self.job.positions is None:
                return self._play_pairs(task)
            try:
                return self._play_comparison(task)
            except _Contradicted:
                self._field_repeats = False
                self.end_instances()
                return self._play_comparison(task)

    def end_instances(self) -> None:
        for bot in self._bots.values():
            for chair in list(bot.chairs):
                bot.end(chair)

    def close(self) -> None:
        with ExitStack() as closing:
            while self._bots:
                closing.callback(self._bots.popitem()[1].close)

    def _play_pairs(self, task: Task) -> Outcome:
        format, records = self.job.format, []

        def record(batch: TableBatch) -> None:
            match_numbers = batch.deals * len(SEATINGS[format.seating]) + batch.seatings
            numbers = match_numbers if format.is_match else batch.deals
            names = [entrant.name for entrant in self.job.entrants]
            records.append(format_tables(batch.tables, names, batch.sides, numbers))

        outcome = Outcome([], [])
        for pair in task.pairs:
            sides = self._seat(task, pair)
            duel = Duel(format, task.deals, sides).play(record if self.job.is_recorded else None)
            _add_duel(outcome, duel, sides)
        return replace(outcome, records=b"".join(records))

    def _play_comparison(self, task: Task) -> Outcome:
        """A against the field, and then B in a paired replay."""
        format = self.job.format
        replay = PairedReplay(format, task.deals, self.job.positions or 0)
        outcome = Outcome([], [], divergences=replay.divergences)
        with_a, (b, field) = (self._seat(task, pair) for pair in task.pairs)
        _add_duel(outcome, Duel(format, task.deals, with_a).play(replay.end_hands_of_a), with_a)

        def play_b(batch: TableBatch, rows: Indices) -> Cards:
            return replay.watch(batch, rows, b(batch, rows), is_b=True)

        def play_field(batch: TableBatch, rows: Indices) -> Cards:
            if not self._field_repeats:
                return replay.watch(batch, rows, field(batch, rows), is_b=False)
            in_step = replay.cards_in_step(batch, rows)
            cards = np.bitwise_count((in_step & -in_step) - 1).astype(np.int64)  # The lowest.
            if field.is_outside:  # It may have a memory, so it is asked for every move.
                chosen = field(batch, rows)
                stands = (in_step == 0) | (in_step >> chosen & 1 == 1)
                field.is_overruled |= not stands.all()
                return np.where(stands, chosen, cards)
            if (is_free := in_step == 0).any():
                cards[is_free] = field(batch, rows[is_free])
            return cards

        duel = Duel(format, task.deals, [play_b, play_field]).play(replay.end_hands_of_b)
        _add_duel(outcome, duel, [b, field])
        return outcome

    def _seat(self, task: Task, pair: Pair) -> list["_Side"]:
        playing = tuple(index for each in task.pairs for index in each)
        return [
            _Side(self, pair, side, self._player(index, playing), index in task.retired)
            for side, index in enumerate(pair)
        ]

    def _player(self, index: int, playing: tuple[int, ...]) -> Agent | Bot:
        is_outside = self.job.entrants[index].is_outside
        return self._bot(index, playing) if is_outside else self._built_in[index]

    def _bot(self, index: int, keep: tuple[int, ...]) -> Bot:
        if index not in self._bots:
            if len(self._bots) >= MAX_LOADED_BOTS:
                self._bots.pop(max(self._bots.keys() - set(keep))).close()
            entrant = self.job.entrants[index]
            self._bots[index] = open_bot(entrant, self.job.move_timeout, self.check_stop)
        return self._bots[index]


def _add_duel(outcome: Outcome, duel: Duel, sides: list["_Side"]) -> None:
    decisions, seconds = [each.decisions for each in sides], [each.seconds for each in sides]
    faults = [each.faults for each in sides]
    outcome.tallies.append(Tally(Moments(duel.counts), duel.scores, decisions, seconds, faults))
    outcome.counts.append(duel.counts)


class _Contradicted(Exception):
    """A field failed after its card was overruled. It may remember what it chose, so from then on
    the referee plays the field's own cards, and fewer hands cancel."""


class _Side:
    """The `Player` of one side of one duel. It keeps that side's time and faults."""

    def __init__(
        self, referee: Referee, pair: Pair, side: int, agent: Agent | Bot, is_retired: bool
    ) -> None:
        self._job, self._check_stop = referee.job, referee.check_stop
        self._pair, self._side, self._agent = pair, side, agent
        self.is_outside, self.is_overruled = isinstance(agent, Bot), False
        self.decisions, self.seconds, self.faults = 0, 0.0, Faults(is_retired=is_retired)

    def __call__(self, batch: TableBatch, rows: Indices) -> Cards:
        if not self.is_outside or self.faults.is_retired:
            return self._move(batch, rows, None)
        cards = np.empty_like(rows)
        chairs = batch.seatings[rows] * NUM_SEATS + batch.tables["turn"][rows]
        for chair in dict.fromkeys(chairs.tolist()):
            places = chairs == chair
            cards[places] = self._move(batch, rows[places], (self._pair, chair))
        return cards

    def _move(self, batch: TableBatch, rows: Indices, chair: Chair) -> Cards:
        """The cards of one chair, or of a built-in agent at all its tables."""
        self._check_stop()
        if self.faults.is_retired:
            return _play_for(batch, rows)
        try:
            cards = self._ask(batch, rows, chair)
        except AgentFailure as failure:
            self._count(failure, batch, rows[failure.row], chair, faults=1, asked=1)
            return _play_for(batch, rows)
        try:
            check_cards(batch.tables, rows, cards)
        except AgentFailure as failure:
            is_card = (cards >= 0) & (cards < NUM_CARDS)
            is_illegal = ~is_card | (batch.tables["legal"][rows] >> cards % NUM_CARDS & 1 == 0)
            self._count(failure, batch, failure.row, chair, int(is_illegal.sum()), len(rows))
            cards = cards.copy()
            cards[is_illegal] = _play_for(batch, rows[is_illegal])
        else:
            self.faults.asked += len(rows)
        return cards

    def _ask(self, batch: TableBatch, rows: Indices, chair: Chair) -> Cards:
        agent, keys = self._agent, batch.keys[rows]
        if isinstance(agent, Bot) and chair not in agent.chairs:
            agent.start(chair, int(keys[0]))
        started = perf_counter()
        try:
            info_states = info_states_of(batch.tables, rows)
            if isinstance(agent, Bot):
                return agent.ask(chair, info_states, keys)
            return act_batch(agent, info_states, keys)
        finally:
            self.decisions += len(rows)
            self.seconds += perf_counter() - started

    def _count(
        self,
        failure: AgentFailure,
        batch: TableBatch,
        row: int,
        chair: Chair,
        faults: int,
        asked: int,
    ) -> None:
        """Count a failed call, and end its instance, so that the next move makes a new one."""
        late = int(isinstance(failure, AgentTimeout | StartFailure))
        self.faults.add(Faults(faults, late, asked, self._fault(batch, row, failure)))
        if isinstance(self._agent, Bot):
            self._agent.end(chair)

    def _fault(self, batch: TableBatch, row: int, failure: AgentFailure) -> Fault:
        """The failure as a `Fault`, if the run is to go on."""
        if self.is_overruled:
            raise _Contradicted
        format, table = self._job.format, batch.tables[row]
        names = [self._job.entrants[index].name for index in self._pair]
        fault = Fault(
            reason=str(failure)[:MAX_REASON_LENGTH],
            opponent=names[1 - self._side],
            deal=int(batch.deals[row]),
            seating=format.seating_name(batch.seatings[row]),
            hand=int(table["hand_number"]),
            position=position_of(View.from_table(table, int(table["turn"]))),
        )
        if self._job.keep_going:
            return fault
        message = f"could not start. {fault.reason}"
        if not isinstance(failure, StartFailure):
            message = (
                f"failed in {place_of(fault, format.is_match)} (seed {format.seed}, seating "
                f"{fault.seating}). {fault.reason}\nPosition: {json.dumps(fault.position)}"
            )
        raise RunFailed(f"Agent {names[self._side]!r} {message}") from failure.__cause__


def _play_for(batch: TableBatch, rows: Indices) -> Cards:
    """Seeded random cards for seats that have failed. The duel charges them for the hand."""
    batch.failed_in_hand[rows, batch.tables["turn"][rows]] = True
    return ask_agent(RandomAgent(), batch.tables, rows, batch.keys[rows])
