"""Plays a job's batches in this process."""

import random
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from kafa.agents.baselines import RandomAgent
from kafa.agents.external.program import ProgramAgent
from kafa.configs.errors import BadInput
from kafa.envs.engine.randomness import Key, derive
from kafa.envs.engine.table import Cards, Indices
from kafa.envs.protocols import Agent, moves_in_batches
from kafa.envs.running.agent_moves import AgentFailure, ask_agent
from kafa.envs.view import View
from kafa.eval.arena import Duel, Player, Room, player_of
from kafa.eval.duplicate_deals import SEATINGS, SIDE_A, SIDE_B, agents_key
from kafa.eval.records.writing import format_tables
from kafa.eval.run.failures import MoveNote
from kafa.eval.run.jobs import Job, Share, Sums
from kafa.eval.statistics import Moments
from kafa.eval.tally import RANKING_COLUMNS, Tally

# Deals have the addresses from 0 up under the agents' key.
_LOADING_ADDRESS = -2
_SEED_BITS = 31  # Any language's generator takes a seed of this size.


@dataclass
class Host:
    """Seats a job's agents, and plays batches with them."""

    job: Job
    note: MoveNote
    check_stop: Callable[[], None] = lambda: None
    """Called between moves; it raises to stop the run."""
    owns_process: bool = False
    """In a worker, the global random generators are ours to seed."""
    batched_agents: dict[int, Agent] = field(default_factory=dict)
    """Those of kafa's own agents that have been loaded, by entrant."""

    def warm_up(self) -> None:
        """Load agents and compile kernels, so that no move is timed with that in it."""
        for index, entrant in enumerate(self.job.entrants):
            if not entrant.is_outside and index not in self.batched_agents:
                self.batched_agents[index] = entrant.load(self.job.format.rules, 0)
        format = replace(self.job.format, seating="2v2", is_match=False)
        for agent in self.batched_agents.values() or [RandomAgent()]:
            duel = Duel(format, range(1), [player_of(agent)] * 2)
            duel.play(lambda room: View.from_table(room.tables[0], 0))

    def play(self, share: Share) -> Generator[Sums, None, None]:
        for deals in self.job.batches(share):
            records: list[bytes] = []
            with _one_torch_thread():
                duels = [self._play_pair(pair, deals, records) for pair in self.job.pairs]
            sums = Sums([duel.tally() for duel in duels], [], None, b"".join(records))
            if self.job.is_tournament:
                sums.entrants, sums.standings = _against_the_field(self.job, duels)
            yield sums

    def _play_pair(self, pair: tuple[int, int], deals: range, records: list[bytes]) -> Duel:
        format = self.job.format
        key = derive(derive(agents_key(format.seed, format.stream), _LOADING_ADDRESS), deals.start)
        names = [self.job.entrants[index].name for index in pair]

        def record(room: Room) -> None:
            match_numbers = room.deals * len(SEATINGS[format.seating]) + room.seatings
            numbers = match_numbers if format.is_match else room.deals
            records.append(format_tables(room.tables, names, room.sides, numbers))

        with ExitStack() as open_agents:
            players = [
                self._seat(entrant, side, derive(key, side), open_agents)
                for side, entrant in enumerate(pair)
            ]
            self._seed_generators(_seed_from(key))
            duel = Duel(format, deals, players)
            duel.play(record if self.job.is_recorded else None)
        return duel

    def _seat(self, entrant: int, side: int, key: Key, open_agents: ExitStack) -> Player:
        if entrant in self.batched_agents:
            agent = self.batched_agents[entrant]
            return lambda room, rows: self._ask(entrant, agent, room, rows)
        seatings = SEATINGS[self.job.format.seating]
        # Isolation gives each chair, a seat in one seating, an agent of its own.
        chairs = np.flatnonzero(seatings == side).tolist() if self.job.isolate else [0]
        agents = {chair: self._start(entrant, derive(key, chair), open_agents) for chair in chairs}

        def play(room: Room, rows: Indices) -> Cards:
            owners = np.zeros_like(rows)
            if self.job.isolate:
                seats = room.tables["turn"][rows]
                owners = np.ravel_multi_index((room.seatings[rows], seats), seatings.shape)
            cards = np.empty_like(rows)
            for chair, agent in agents.items():
                places = np.flatnonzero(owners == chair)
                is_batched = moves_in_batches(agent) and len(places) > 0
                for asked in [places] if is_batched else places[:, None]:
                    cards[asked] = self._ask(entrant, agent, room, rows[asked])
            return cards

        return play

    def _start(self, index: int, key: Key, open_agents: ExitStack) -> Agent:
        entrant = self.job.entrants[index]
        self.note.starting(index)
        self._seed_generators(_seed_from(key))
        try:
            agent = entrant.load(self.job.format.rules, _seed_from(key))
        except BadInput as error:
            raise self.note.failure(str(error)) from error
        except (Exception, SystemExit) as error:
            raise self.note.failure(f"It raised {type(error).__name__}: {error}", error) from error
        if isinstance(agent, ProgramAgent) and not entrant.is_object:
            agent.move_timeout = self.job.move_timeout
        if hasattr(agent, "close") and not entrant.is_object:
            open_agents.callback(self._close, entrant.name, agent.close)
        self.note.done()
        return agent

    @staticmethod
    def _close(name: str, close: Callable[[], None]) -> None:
        try:
            close()
        except Exception as error:
            # Its moves are all made, so the results stand.
            print(f"Warning: agent {name!r} raised {error!r} on closing.", file=sys.stderr)

    def _ask(self, entrant: int, agent: Agent, room: Room, rows: Indices) -> Cards:
        self.check_stop()
        # A program is timed by its own agent, which allows for its start.
        is_timed = self.job.entrants[entrant].is_outside and not isinstance(agent, ProgramAgent)
        self.note.moving(entrant, room, rows[0], len(rows) if is_timed else None)
        try:
            cards = ask_agent(agent, room.tables, rows, room.draws[rows])
        except AgentFailure as error:
            self.note.moving(entrant, room, error.row)
            raise self.note.failure(str(error), error.__cause__) from error.__cause__
        self.note.done()
        return cards

    def _seed_generators(self, seed: int) -> None:
        """Outside agents often draw from these, and must draw alike in whichever worker."""
        if self.owns_process and self.job.has_outside_agents:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            if torch := sys.modules.get("torch"):
                torch.manual_seed(seed)


def _seed_from(key: Key) -> int:
    return key % (1 << _SEED_BITS)


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """Threads change the order of a network's sums, and so now and then its choice."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def _against_the_field(job: Job, duels: list[Duel]) -> tuple[list[Tally], Moments]:
    """Pool each entrant's duels deal by deal, since they share the deal's luck too."""
    counts = np.zeros((len(job.entrants), *duels[0].counts.shape), np.int64)
    tallies = []
    for entrant, pooled in enumerate(counts):
        scores: list[Counter[int]] = [Counter(), Counter()]
        decisions, seconds = [0, 0], [0.0, 0.0]
        for pair, duel in zip(job.pairs, duels, strict=True):
            for side in (SIDE_A, SIDE_B) if entrant in pair else ():
                pooled_side = SIDE_A if pair[side] == entrant else SIDE_B
                pooled[:, pooled_side] += duel.counts[:, side]
                scores[pooled_side].update(duel.scores[side])
                decisions[pooled_side] += duel.decisions[side]
                seconds[pooled_side] += duel.seconds[side]
        tallies.append(Tally(Moments(pooled), scores, decisions, seconds))
    return tallies, Moments(counts[..., RANKING_COLUMNS].swapaxes(0, 1))
