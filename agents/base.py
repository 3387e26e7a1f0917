"""Base classes that give an agent the other ways to be asked, from the one method it writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import Card
from kafa.envs.decoding import info_states_from
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.rng import Keys, Stream, derive_range, root_key
from kafa.envs.engine.table import TABLE, Cards, InfoStates
from kafa.envs.observation import Mask, Observation
from kafa.envs.view import View

ActBatch = TypeVar("ActBatch", bound=Callable[..., Cards])


class BuiltInAgent(ABC):
    """Subclasses write `act_batch`. The other two methods call it, with keys from the seed."""

    def __init__(self, seed: int = 0) -> None:
        self._key = root_key(seed, Stream.AGENT)
        self._decisions = 0

    @abstractmethod
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        """Choose a legal card for each `InfoState`. Any chance in it comes from that row's key."""

    def act(self, view: View) -> Card:
        return int(self._act_on(info_states_to_act(view))[0])

    def act_observations(self, observation: Observation, action_mask: Mask) -> Cards:
        """A legal card for each row of the env's (N, 532) observations and (N, 52) masks."""
        return self._act_on(info_states_from(observation, action_mask))

    def _act_on(self, info_states: InfoStates) -> Cards:
        first, self._decisions = self._decisions + 1, self._decisions + len(info_states)
        return self.act_batch(info_states, derive_range(self._key, first, first + len(info_states)))


class ViewAgent(ABC):
    """Subclasses write `act`, and take one view at a time."""

    @abstractmethod
    def act(self, view: View) -> Card:
        """Choose one of `view.legal`."""

    def act_observations(self, observation: Observation, action_mask: Mask) -> Cards:
        """As `BuiltInAgent`'s. An observation names no seat, so each view is seat 0's."""
        views = (View.from_table(info, 0) for info in info_states_from(observation, action_mask))
        return np.array(
            [self.act(view) if view.hand else view.legal[0] for view in views], np.int64
        )


def require_move(view: View) -> None:
    if isinstance(view, np.ndarray | Mapping):
        raise BadInput("act takes a View. Give observations to act_observations.")
    if not view.legal:
        raise BadInput(f"Seat {view.seat} is not to act: its view has no legal card.")


def info_states_to_act(view: View) -> InfoStates:
    """The view as an array of one `InfoState`, provided that its seat has a move."""
    require_move(view)
    return view.info_states()


def checks_input(act_batch: ActBatch) -> ActBatch:
    """Decorates an `act_batch` that calls kernels, which check nothing themselves."""

    @wraps(act_batch)
    def checked(self: Any, info_states: Any, keys: Keys) -> Cards:
        is_array = isinstance(info_states, np.ndarray) and info_states.ndim == 1
        if not is_array or info_states.dtype.names != TABLE.names:
            raise BadInput(
                "act_batch takes an array of info states. Give observations to act_observations."
            )
        keys = np.asarray(keys)
        if keys.shape != info_states.shape or keys.dtype.kind not in "iu":
            raise BadInput("act_batch takes one whole number as a key for each info state.")
        # Any other layout would have every kernel compiled again.
        if not (info_states.dtype.isalignedstruct and info_states.flags.carray):
            info_states = info_states.astype(TABLE)
        if (row := _first_not_to_act(info_states)) >= 0:
            raise BadInput(f"Row {row} has no legal card: its seat is not to act.")
        return act_batch(self, info_states, keys.astype(np.int64))

    return cast(ActBatch, checked)


@lean_kernel
def _first_not_to_act(info_states: InfoStates) -> int:
    for row in range(len(info_states)):
        if not info_states[row].legal:
            return row
    return -1
