"""The base of the built-in agents, whose single and batched moves are the same code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import Card
from kafa.envs.encoding.observation import Mask, Observation
from kafa.envs.encoding.sights import sights_from
from kafa.envs.engine.kernels import lean_kernel
from kafa.envs.engine.randomness import Keys, Stream, derive_range, root_key
from kafa.envs.engine.table import TABLE, Cards, Sights
from kafa.envs.view import View

_SIGHTS = (1, TABLE.names)


def require_move(view: View) -> None:
    if isinstance(view, np.ndarray | Mapping):
        raise BadInput("act takes a View. Give observations to act_observations.")
    if not view.legal:
        raise BadInput(f"Seat {view.seat} is not to act: its view has no legal card.")


def sights_to_act(view: View) -> Sights:
    """The view as an array of one `Sight`, provided that its seat has a move."""
    require_move(view)
    return view.sights()


def _checking_sights(act_batch: Callable[..., Cards]) -> Callable[..., Cards]:
    @wraps(act_batch)
    def checked(self: "BuiltInAgent", sights: Any, draws: Keys) -> Cards:
        if not isinstance(sights, np.ndarray) or (sights.ndim, sights.dtype.names) != _SIGHTS:
            raise BadInput(
                "act_batch takes an array of sights. Give observations to act_observations."
            )
        draws = np.asarray(draws)
        if draws.shape != sights.shape or draws.dtype.kind not in "iu":
            raise BadInput("act_batch takes one whole number as a draw for each sight.")
        if (row := _first_not_to_act(Sights(sights))) >= 0:
            raise BadInput(f"Row {row} has no legal card: its seat is not to act.")
        return act_batch(self, sights, draws)

    return checked


@lean_kernel
def _first_not_to_act(sights: Sights) -> int:
    for row in range(len(sights)):
        if not sights[row].legal:
            return row
    return -1


class BuiltInAgent(ABC):
    """Subclasses write `act_batch`. The other ways to ask run it, with draws from the seed."""

    def __init_subclass__(cls) -> None:
        # Kernels check nothing, so every agent's way into them is guarded here.
        if "act_batch" in vars(cls) and cls.__module__.startswith("kafa."):
            cls.act_batch = _checking_sights(cls.act_batch)  # type: ignore[method-assign]

    def __init__(self, seed: int = 0) -> None:
        self._key = root_key(seed, Stream.AGENT)
        self._decisions = 0

    @abstractmethod
    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        """Choose a legal card for each `Sight`. Any chance in it comes from that row's draw."""

    def act(self, view: View) -> Card:
        return int(self._act_on(sights_to_act(view))[0])

    def act_observations(self, observation: Observation, action_mask: Mask) -> Cards:
        """A legal card for each row of the env's (N, 532) observations and (N, 52) masks."""
        return self._act_on(sights_from(observation, action_mask))

    def _act_on(self, sights: Sights) -> Cards:
        first, self._decisions = self._decisions + 1, self._decisions + len(sights)
        return self.act_batch(sights, derive_range(self._key, first, first + len(sights)))


class ViewAgent(ABC):
    """The base of the agents that take one view at a time."""

    @abstractmethod
    def act(self, view: View) -> Card:
        """Choose one of `view.legal`."""

    def act_observations(self, observation: Observation, action_mask: Mask) -> Cards:
        """As `BuiltInAgent`'s. An observation names no seat, so each view is seat 0's."""
        views = (View.from_table(sight, 0) for sight in sights_from(observation, action_mask))
        return np.array(
            [self.act(view) if view.hand else view.legal[0] for view in views], np.int64
        )
