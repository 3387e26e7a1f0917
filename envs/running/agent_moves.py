"""Asks any agent for its moves at many tables, and checks what it answers."""

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS
from kafa.envs.encoding.many_tables import masks_of, observations_of
from kafa.envs.engine.cardsets import holds
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import Cards, Indices, Tables, sights_of
from kafa.envs.protocols import Agent, way_to_ask
from kafa.envs.running.legality import IllegalAction, check_action
from kafa.envs.view import View


class AgentFailure(BadInput):
    """An agent raised, or chose no legal card, at the table with index `row`."""

    def __init__(self, reason: str, row: int = 0) -> None:
        super().__init__(reason)
        self.row = row


@kernel
def first_illegal(tables: Tables, rows: Indices, cards: Cards) -> int:
    """The first place at which `cards` is not legal at `tables[rows]`, or -1."""
    for place, row in enumerate(rows):
        if not (0 <= cards[place] < NUM_CARDS and holds(tables[row].legal, cards[place])):
            return place
    return -1


def ask_agent(agent: Agent, tables: Tables, rows: Indices, draws: Keys) -> Cards:
    """The agent's legal card for the seat to act at each of `tables[rows]`.

    It is given sights, observations or views only. One with `act` alone is asked view by view.
    """
    sights = sights_of(tables, rows)
    row = rows[0] if len(rows) else 0
    try:
        if (method := way_to_ask(agent)) != "act":
            is_arrays = method == "act_observations"
            given = (observations_of(sights), masks_of(sights)) if is_arrays else (sights, draws)
            cards = np.asarray(getattr(agent, method or "act")(*given))
            if cards.shape != rows.shape or cards.dtype.kind not in "iu":
                raise IllegalAction(f"{method} must return {len(rows)} integer card ids.")
            cards = np.ascontiguousarray(cards, np.int64)
            if (place := first_illegal(tables, rows, cards)) >= 0:
                row = rows[place]
                check_action(tables[row], int(cards[place]))
            return cards
        cards = np.empty(len(rows), np.int64)
        for place, row in enumerate(rows):
            view = View.from_table(sights[place], int(sights[place]["turn"]))
            cards[place] = check_action(tables[row], agent.act(view))
        return cards
    except BadInput as error:
        raise AgentFailure(str(error), int(row)) from error
    except (Exception, SystemExit) as error:
        raise AgentFailure(f"It raised {type(error).__name__}: {error}", int(row)) from error
