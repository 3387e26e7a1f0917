"""Plays many hands to their end, with an agent in each seat."""

from collections.abc import Sequence

import numpy as np

from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.cardsets import count, nth_card
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.randomness import Keys, derive, pick
from kafa.envs.engine.table import Indices, Table, Tables
from kafa.envs.protocols import Agent
from kafa.envs.running.agent_moves import ask_agent
from kafa.envs.running.play_out import apply_cards, play_out
from kafa.envs.running.seating import seat_agents


def finish_hands(
    tables: Tables, agents: Sequence[Agent], keys: Keys, *, only_choices: bool = False
) -> None:
    """Play on in place, with four agents by seat. Any chance at a table follows from its key.

    No agent is asked for a forced card. With `only_choices`, nor once the scores are decided.
    """
    if all(map(_plays_at_random, agents)):
        _finish_at_random(tables, keys)
        return
    players, seating = seat_agents(dict(enumerate(agents)), len(tables))
    for player, rows, _ in play_out(
        tables, seating, range(len(players)), only_choices=only_choices, skip_forced=True
    ):
        draws = _draws(tables, keys, rows)
        apply_cards(tables, rows, ask_agent(players[player], tables, rows, draws))


def _plays_at_random(agent: Agent) -> bool:
    """Its own class must say so, since a subclass or a patched instance may play otherwise."""
    is_patched = any(name.startswith("act") for name in getattr(agent, "__dict__", ()))
    return bool(vars(type(agent)).get("plays_at_random")) and not is_patched


@kernel
def moves_made(table: Table) -> int:
    """The cards passed and played in this hand."""
    moves = table.num_played
    for seat in range(NUM_SEATS):
        moves += count(table.passed[seat])
    return moves


@kernel
def _draws(tables: Tables, keys: Keys, rows: Indices) -> Keys:
    draws = np.empty_like(rows)
    for place, row in enumerate(rows):
        draws[place] = derive(keys[row], moves_made(tables[row]))
    return draws


@lean_kernel
def _finish_at_random(tables: Tables, keys: Keys) -> None:
    """The cards that `random` would choose, without a sight for each of them."""
    for row in range(len(tables)):
        table, key = tables[row], keys[row]
        move = moves_made(table)
        while table.legal:
            apply_card(table, nth_card(table.legal, pick(derive(key, move), count(table.legal))))
            move += 1
