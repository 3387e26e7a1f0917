"""Holds an exported graph to the PyTorch policy, on positions from whole matches."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.nets.custom import GraphNetwork, StoredNetwork
from kafa.agents.onnx import OnnxAgent, graph_inputs_of
from kafa.agents.policy import PolicyAgent
from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS, NUM_SEATS
from kafa.envs.engine.episodes import PENALTY, advance
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Stream, derive_range, root_key
from kafa.envs.engine.table import PASSING, Cards, InfoStates, Tables, info_states_of
from kafa.envs.protocols import Agent
from kafa.envs.rollout import ask_agent
from kafa.envs.rules import Rules
from kafa.eval.duplicate_deals import deal_tables

TOLERANCE = 1e-4
BATCH_SIZES = (1, 1_000)

# Somewhat under a usual match's length, so that one round of matches is mostly enough.
_MOVES_PER_MATCH = 400
# Rules can make a match all but endless; such matches are cut off here.
_MOST_MOVES = 3_000


class ExportMismatch(BadInput):
    """The graph does not play as the policy does."""


@dataclass(frozen=True)
class Agreement:
    positions: int
    passing_positions: int
    batch_sizes: tuple[int, ...]
    largest_difference: float
    reference: str
    """What it differs from: "PyTorch", or "the source graph" where there is nothing else."""


def match_positions(agent: Agent, rules: Rules, number: int, seed: int) -> InfoStates:
    """`number` info states, drawn evenly from whole matches that `agent` plays in every seat."""
    key, matches = root_key(seed, Stream.AGENT), number // _MOVES_PER_MATCH + 1
    seen: list[InfoStates] = []
    found = dealt = 0
    while found < number:
        deals = range(dealt, dealt := dealt + matches)
        tables = deal_tables(rules, seed, deals, Stream.VALIDATION, is_match=True)
        for _ in range(_MOST_MOVES):
            rows = np.arange(len(tables))
            seen.append(info_states_of(tables, rows))
            keys = derive_range(key, found, found := found + len(rows))
            is_over = _move(tables, ask_agent(agent, tables, rows, keys))
            if not len(tables := tables[~is_over]):
                break
    chosen = np.random.default_rng(seed).choice(found, number, replace=False)
    return InfoStates(np.concatenate(seen, dtype=seen[0].dtype)[chosen])


@kernel
def _move(tables: Tables, cards: Cards) -> NDArray[np.bool_]:
    is_over, rewards = np.empty(len(tables), np.bool_), np.empty(NUM_SEATS, np.float32)
    for row in range(len(tables)):
        is_over[row] = advance(tables[row], cards[row], PENALTY, rewards)
    return is_over


def legal_masks(info_states: InfoStates) -> NDArray[np.bool_]:
    return np.asarray(info_states["legal"][:, None] >> np.arange(NUM_CARDS) & 1, np.bool_)


def policy_probabilities(policy: PolicyAgent, info_states: InfoStates) -> NDArray[np.float32]:
    """(B, 52), by the path that training and `kafa eval` take."""
    legal = legal_masks(info_states)
    by_slot = torch.from_numpy(policy.logits(info_states)).softmax(1).numpy()
    slot_of_card = (legal.cumsum(1) - 1).clip(0)
    return np.asarray(np.take_along_axis(by_slot, slot_of_card, 1) * legal, np.float32)


def check_agreement(graph: OnnxAgent, policy: PolicyAgent, info_states: InfoStates) -> Agreement:
    """Runs every position at every batch size. Raises `ExportMismatch` at the first fault."""
    network, most = policy.policy.network, max(BATCH_SIZES)
    reference = "the source graph" if type(network) is GraphNetwork else "PyTorch"
    # A run's module is not here to ask. Its graph was held to it when the run was saved.
    largest = inherited = network.difference if isinstance(network, StoredNetwork) else 0.0
    for start in range(0, len(info_states), most):
        chunk = InfoStates(info_states[start : start + most])
        wanted, legal = policy_probabilities(policy, chunk), legal_masks(chunk)
        for size in BATCH_SIZES:
            runs = [
                graph.run(graph_inputs_of(InfoStates(chunk[at : at + size])))
                for at in range(0, len(chunk), size)
            ]
            cards, probabilities = map(np.concatenate, zip(*runs, strict=True))
            chosen = cards[:, None] == np.arange(NUM_CARDS)
            difference = inherited + float(np.abs(probabilities - wanted).max())
            if not difference <= TOLERANCE:
                fault = f"its probabilities differ from {reference}'s by {difference:.2g}"
            elif not (chosen & legal).any(1).all() or probabilities[~legal].any():
                fault = "it offers an illegal card"
            elif (wanted.max(1) - wanted[chosen] > 2 * TOLERANCE).any():
                fault = "its card is not the policy's best"
            else:
                largest = max(largest, difference)
                continue
            raise ExportMismatch(
                f"The exported graph failed its check at batch size {size:,}: {fault}. "
                "Nothing was written."
            )
    passing = int((info_states["phase"] == PASSING).sum())
    return Agreement(len(info_states), passing, BATCH_SIZES, largest, reference)
