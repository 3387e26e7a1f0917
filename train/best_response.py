"""A local best response: the expert's search, with its target as the rivals in every rollout."""

import math
from dataclasses import replace
from functools import cached_property
from time import perf_counter, process_time
from typing import Any

import numpy as np

from kafa.agents.logits import MASKED_LOGIT, HasLogits, Logits, legal_by_slot, trial_info_states
from kafa.agents.search.expert import ExpertAgent
from kafa.agents.search.lookahead import LookAhead
from kafa.agents.search.search import hash_of
from kafa.envs.cards import HAND_SIZE
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Keys, Stream, derive, root_key
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.protocols import Agent, AgentFailure, act_batch
from kafa.envs.rollout import check_cards
from kafa.eval.bots import Bot, Place
from kafa.eval.job import Job

_DEALS = 128  # For each move.
_PROPOSALS = 8  # For each deal. A target that is certain of its card rules most of them out.
_PLACE: Place = ((0,), 0, 0)
_TIMED_POSITIONS, _TIMING_SECONDS = (1, 1, 8, 64, 512, 512), 0.2


class StandIn:
    """A copy of a job's one entrant, for play that is not scored.

    An outside bot gets an instance apart from those that the referee asks. It is started, isolated
    and timed as they are.
    """

    def __init__(self, job: Job) -> None:
        self.job, (self.entrant,) = job, job.entrants
        self.key = root_key(job.format.seed, Stream.AGENT)
        self._bot = Bot(self.entrant, job, lambda: None) if self.entrant.is_outside else None

    def __reduce__(self) -> tuple[Any, ...]:
        return StandIn, (replace(self.job, entrants=(self.entrant.packed(),)),)

    @cached_property
    def _built_in(self) -> Agent:
        return self.entrant.load_built_in(self.job.format.rules)

    @cached_property
    def has_only_act(self) -> bool:
        """True of a bot that may keep a memory of the hand."""
        return self._bot is not None and self._bot.method() == "act"

    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        try:
            cards = self._ask(info_states, keys)
            check_cards(info_states, np.arange(len(cards)), cards)
        except AgentFailure as failure:
            where = f"Asked about a position of no scored hand, {self.entrant.name} failed."
            raise AgentFailure(f"{where} {failure}") from None
        return cards

    def _ask(self, info_states: InfoStates, keys: Keys) -> Cards:
        if self._bot is None:
            return act_batch(self._built_in, info_states, keys)
        ask = self._bot.instance(_PLACE, self.key)
        step = 1 if self.has_only_act else len(keys)  # Each `act` has a time limit of its own.
        parts = (slice(row, row + step) for row in range(0, len(keys), step))
        return np.concatenate([ask(InfoStates(info_states[part]), keys[part]) for part in parts])

    def logits(self, info_states: InfoStates) -> Logits:
        """Certain of the card that it plays. A position always gets the same key."""
        cards = self.act_batch(info_states, _keys_of(info_states, self.key))
        is_played = legal_by_slot(info_states) == cards[:, None]
        return np.where(is_played, np.float32(0), np.float32(MASKED_LOGIT))

    def as_policy(self) -> HasLogits:
        """A policy that plays its best card has logits of its own, which are quicker."""
        agent: Any = None if self._bot else self._built_in
        policy: HasLogits = agent if getattr(agent, "temperature", None) == 0 else self
        return policy

    def seconds_per_move(self) -> float:
        """The least that it takes, in batches that grow for as long as they are quick."""
        least, positions = math.inf, trial_info_states(512, self.job.format.rules)
        # Other work on the machine must not cost a built-in agent its attackers.
        clock = perf_counter if self._bot else process_time
        for number, size in enumerate(_TIMED_POSITIONS):
            started = clock()
            self.logits(InfoStates(positions[-size:].copy()))
            seconds = clock() - started
            least = min(least, seconds / size)
            if number and seconds > _TIMING_SECONDS:  # The first call may have to load it.
                break
        return least

    def close(self) -> None:
        if self._bot:
            self._bot.close()


@kernel
def _keys_of(info_states: InfoStates, key: Key) -> Keys:
    keys = np.empty(len(info_states), np.int64)
    for row in range(len(keys)):
        keys[row] = derive(key, hash_of(info_states[row : row + 1]))  # type: ignore[arg-type]
    return keys


class _Indifferent:
    """The search takes two judges. This one favours no card, and costs nothing."""

    def logits(self, info_states: InfoStates) -> Logits:
        return np.zeros((len(info_states), HAND_SIZE), np.float32)


class LocalBestResponse(ExpertAgent):
    """It knows how its rivals play, but sees no more of their cards than any agent does."""

    name = "local best response"

    def __init__(self, target: StandIn) -> None:
        self._target, rivals = target, target.as_policy()
        look = LookAhead.load(target.job.format.rules)
        look = replace(look, opponent_model=rivals, knows_rivals=True)
        # The target weighs each deal by whether it would have played as the rivals did.
        proposals = _PROPOSALS if rivals is target else look.proposals
        look = replace(look, judges=(rivals, _Indifferent()), proposals=proposals)
        super().__init__(look, deals=_DEALS)

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalBestResponse, (self._target,)
