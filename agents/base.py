"""The base of the built-in agents, whose single and batched moves are the same code."""

from abc import ABC, abstractmethod

from kafa.configs.errors import BadInput
from kafa.envs.cards import Card
from kafa.envs.engine.randomness import Keys, Stream, derive_range, root_key
from kafa.envs.engine.table import Cards, Sights
from kafa.envs.view import View


def require_move(view: View) -> None:
    if not view.legal:
        raise BadInput(f"Seat {view.seat} is not to act: its view has no legal card.")


def sights_to_act(view: View) -> Sights:
    """The view as an array of one `Sight`, provided that its seat has a move."""
    require_move(view)
    return view.sights()


class BuiltInAgent(ABC):
    """Subclasses write `act_batch`. `act` runs it on one view, with draws from the seed."""

    def __init__(self, seed: int = 0) -> None:
        self._key = root_key(seed, Stream.AGENT)
        self._decisions = 0

    @abstractmethod
    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        """Choose a legal card for each `Sight`. Any chance in it comes from that row's draw."""

    def act(self, view: View) -> Card:
        sights = sights_to_act(view)
        self._decisions += 1
        draws = derive_range(self._key, self._decisions, self._decisions + 1)
        return int(self.act_batch(sights, draws)[0])
