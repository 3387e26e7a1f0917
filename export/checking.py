"""Holds an export to the PyTorch policy, and writes the test positions that games can check by."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kafa.agents.levels import LEVELS, at_level
from kafa.agents.logits import rows_with_a_choice
from kafa.agents.onnx import FORMAT_VERSION, Numbers, graph_inputs_of
from kafa.agents.policy import PolicyAgent
from kafa.agents.search.expert import load_expert
from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Card, card_name
from kafa.envs.engine.episodes import PENALTY, advance
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import MAX_SEED, Stream, derive_range, root_key, uniform
from kafa.envs.engine.table import PASSING, Cards, InfoStates, Tables, info_states_of
from kafa.envs.position import position_of
from kafa.envs.protocols import Agent, act_batch
from kafa.envs.rollout import ask_agent
from kafa.envs.rules import Rules
from kafa.envs.view import View
from kafa.eval.arena import deal_tables

TOLERANCE = 1e-4
NUM_TEST_POSITIONS = 200

_CHUNK = 1_000
_SEARCHES, _SEARCH_DEALS = 40, 16
# Somewhat under a usual match's length, so that one round of matches is mostly enough.
_MOVES_PER_MATCH = 400
# Rules can make a match all but endless; such matches are cut off here.
_MOST_MOVES = 3_000


class Export(Protocol):
    def outputs(self, info_states: InfoStates) -> tuple[Numbers, NDArray[np.float32]]:
        """Its best card (B) and its probabilities (B, 52), under the info states' own rules."""


class ExportMismatch(BadInput):
    """The export does not play as the policy does."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"The export failed its check: {fault}. Nothing was written.")


@dataclass(frozen=True)
class Agreement:
    positions: int
    passing_positions: int
    batch_sizes: tuple[int, ...]
    largest_difference: float
    reference: str
    """What it differs from: "PyTorch", or "the source graph" where there is nothing else."""


def check_agreement(
    export: Export,
    policy: PolicyAgent,
    info_states: InfoStates,
    batch_sizes: tuple[int, ...] = (1, _CHUNK),
    tolerance: float = TOLERANCE,
) -> Agreement:
    """Runs every position at every batch size. Raises `ExportMismatch` at the first fault."""
    network, reference, inherited = getattr(policy.policy, "network", None), "PyTorch", 0.0
    if network is not None and hasattr(network, "difference"):
        # A run's module is not here to ask. Its graph was held to it when the run was saved.
        inherited = network.difference
        reference = "PyTorch" if network.is_from_module else "the source graph"
    largest = inherited
    for start in range(0, len(info_states), _CHUNK):
        chunk = InfoStates(info_states[start : start + _CHUNK])
        wanted = policy.card_probabilities(chunk)
        legal = chunk["legal"][:, None] >> np.arange(NUM_CARDS) & 1 == 1
        for size in batch_sizes:
            parts = (InfoStates(chunk[at : at + size]) for at in range(0, len(chunk), size))
            cards, probabilities = map(
                np.concatenate, zip(*map(export.outputs, parts), strict=True)
            )
            chosen = cards[:, None] == np.arange(NUM_CARDS)
            difference = inherited + float(np.abs(probabilities - wanted).max())
            if not difference <= tolerance:
                raise ExportMismatch(
                    f"its probabilities differ from {reference}'s by {difference:.2g} at batch "
                    f"size {size:,}"
                )
            if not (chosen & legal).any(1).all() or probabilities[~legal].any():
                raise ExportMismatch("it offers an illegal card")
            if (wanted.max(1) - wanted[chosen] > 2 * tolerance).any():
                raise ExportMismatch("its card is not the policy's best")
            largest = max(largest, difference)
    passing = int((info_states["phase"] == PASSING).sum())
    return Agreement(len(info_states), passing, batch_sizes, largest, reference)


def check_search(
    search: Callable[[InfoStates, int], Card], rules: Rules, info_states: InfoStates
) -> None:
    """Rounded weights may turn a rollout, and now and then a choice, but not many."""
    expert, differences = load_expert(rules, 0, str(_SEARCH_DEALS)), 0
    for row in rows_with_a_choice(info_states)[:_SEARCHES]:
        root = InfoStates(info_states[row : row + 1])
        view = View.from_table(root[0], int(root["turn"][0]))
        differences += search(root, _SEARCH_DEALS) != expert.act(view)
    if differences > _SEARCHES // 10:
        raise ExportMismatch(
            f"its search differs from Python's in {differences} of {_SEARCHES} cards"
        )


def positions_to_check(agent: Agent, rules: Rules, number: int, seed: int) -> InfoStates:
    """A tenth of them are under other rules, such as a game may choose at load."""
    other = Rules.load(
        rules,
        jack_points=0 if rules.jack_points else -10,
        moon="choose",
        match_points=rules.match_points // 2 + 1,
        tie_break=True,
    )
    parts = [
        match_positions(agent, rules, number - number // 10, seed),
        match_positions(agent, other, number // 10, seed),
    ]
    return InfoStates(np.concatenate(parts, dtype=parts[0].dtype))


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


# The test positions.

_POSITION_KEYS = (
    "seat",
    "pass_direction",
    "hand",
    "legal",
    "passed",
    "received",
    "plays",
    "totals",
)
_NEARBY_KEY = MAX_SEED // 500


@dataclass(frozen=True)
class Case:
    """A position with Python's answers. During the pass, a card is the next one to pass."""

    info: InfoStates
    """Of length 1."""
    probabilities: NDArray[np.float32]
    random: float
    cards: dict[str, Card]
    """What each level chooses, given that random number."""


def clear_cases(
    policy: PolicyAgent, rules: Rules, info_states: InfoStates, seed: int
) -> list[Case]:
    """Every position but the near ties, in which a sound export may choose either card."""
    probabilities = policy.card_probabilities(info_states)
    second, best = np.sort(probabilities, 1)[:, -2:].T
    is_clear = best - second > 10 * TOLERANCE
    keys = derive_range(root_key(seed, Stream.VALIDATION), 0, len(info_states))
    keys = keys.clip(_NEARBY_KEY, MAX_SEED - _NEARBY_KEY)
    cards = {}
    for name in LEVELS:
        agent = at_level(policy, name, rules)
        lower, cards[name], higher = (
            act_batch(agent, info_states, keys + shift) for shift in (-_NEARBY_KEY, 0, _NEARBY_KEY)
        )
        is_clear &= lower == higher
    return [
        Case(
            InfoStates(info_states[row : row + 1]),
            probabilities[row],
            round(uniform(keys[row]), 6),
            {name: int(cards[name][row]) for name in LEVELS},
        )
        for row in np.flatnonzero(is_clear).tolist()
    ]


def cases_as_json(cases: Sequence[Case]) -> str:
    """test-positions.json, with a case on each line."""
    lines = []
    for case in cases:
        position = position_of(View.from_table(case.info[0], int(case.info[0]["turn"])))
        values = {
            "phase": position["phase"],
            "position": {key: position[key] for key in _POSITION_KEYS},
            "best": card_name(case.cards["hard"]),
            "random": case.random,
            "levels": {name: card_name(card) for name, card in case.cards.items()},
            "inputs": {name: rows[0].tolist() for name, rows in graph_inputs_of(case.info).items()},
            "outputs": {
                "card": case.cards["hard"],
                "probabilities": [round(float(chance), 7) for chance in case.probabilities],
            },
        }
        lines.append(json.dumps(values, separators=(",", ":")))
    head = f'"format_version": {FORMAT_VERSION}, "tolerance": {TOLERANCE}'
    return f'{{{head}, "cases": [\n' + ",\n".join(lines) + "\n]}\n"
