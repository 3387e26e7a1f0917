"""An ONNX graph as an agent, and what an exported graph takes and gives."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.logits import (
    Logits,
    cards_at,
    check_temperature,
    choose_slots,
    logits_by_slot,
    rows_with_a_choice,
)
from kafa.agents.nets.onnx_graph import (
    ObservationGraph,
    Session,
    metadata_of,
    opset_of,
    outside_weights,
    parse_model,
    read_file,
    take_in_weights,
)
from kafa.configs.errors import BadInput, quote
from kafa.configs.settings import validate
from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_CARDS, NUM_SEATS, PASS_SIZE
from kafa.envs.engine.bitboards import list_cards
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.table import Cards, InfoStates, received_cards
from kafa.envs.rules import Rules, RulesLike
from kafa.envs.view import View

# What an exported graph takes, gives and says about itself.

FORMAT = "kafa-onnx"
FORMAT_VERSION = 1

INPUT_SHAPES: dict[str, tuple[int, ...]] = {
    "hand": (HAND_SIZE,),
    "legal": (HAND_SIZE,),
    "passed": (PASS_SIZE,),
    "received": (PASS_SIZE,),
    "plays": (NUM_CARDS,),
    "players": (NUM_CARDS,),
    "seat": (),
    "pass_direction": (),
    "totals": (NUM_SEATS,),
}
"""Each input is int32, with the batch axis before this shape."""
OUTPUT_SHAPES: dict[str, tuple[int, ...]] = {"card": (), "probabilities": (NUM_CARDS,)}

SMALLEST_PROBABILITY = 1e-30
"""As a share of the best card's. A smaller one counts as this, as runtimes round differently."""

Numbers: TypeAlias = NDArray[np.int32]


def graph_inputs_of(info_states: InfoStates) -> dict[str, Numbers]:
    """The graph's inputs, by name."""
    inputs = {
        name: np.full((len(info_states), *shape), NO_CARD, np.int32)
        for name, shape in INPUT_SHAPES.items()
    }
    _write_inputs(info_states, *inputs.values())
    return inputs


@kernel
def _write_inputs(
    info_states: InfoStates,
    hand: Numbers,
    legal: Numbers,
    passed: Numbers,
    received: Numbers,
    plays: Numbers,
    players: Numbers,
    seat: Numbers,
    pass_direction: Numbers,
    totals: Numbers,
) -> None:
    for row in range(len(info_states)):
        info = info_states[row]
        list_cards(info.hands[info.turn], hand[row])
        list_cards(info.legal, legal[row])
        list_cards(info.passed[info.turn], passed[row])
        list_cards(received_cards(info, info.turn), received[row])
        for number in range(info.num_played):
            plays[row, number], players[row, number] = info.plays[number], info.players[number]
        seat[row], pass_direction[row] = info.turn, info.direction
        for other in range(NUM_SEATS):
            totals[row, other] = info.totals[other]


def checksum_of(model: Any) -> str:
    """A digest of an ONNX model's graph and weights, which the format itself does not keep."""
    return hashlib.sha256(model.graph.SerializeToString(deterministic=True)).hexdigest()


# An ONNX graph as an agent: an export, so that what a game ships can be benchmarked, or any
# graph from the observation to 52 logits. Needs no torch.

# Positions a run: enough to hide the cost of a call, few enough to stay in the processor's cache.
_CHUNK = 64


class OnnxAgent(BuiltInAgent):
    """Plays the graph's best card. Above a temperature of 0 it samples, as `bot.mjs` does."""

    def __init__(
        self, content: bytes, seed: int = 0, temperature: float = 0.0, path: Path | None = None
    ) -> None:
        super().__init__(seed)
        self.temperature = check_temperature(temperature)
        name = str(path or "The graph")
        model = parse_model(content, name)
        self.opset = opset_of(model)
        self.plain_graph: ObservationGraph | None = None
        """None for an export. A plain graph names no rules: they are in its observation."""
        if metadata_of(model).get("format") == FORMAT:
            self.rules, self._session = _read_rules(model, name), Session(content, name)
            self._check_signature()
        else:
            if path and outside_weights(model):
                take_in_weights(model, path)
                content = model.SerializeToString(deterministic=True)
            self.rules, self.plain_graph = Rules(), ObservationGraph(model, name)
        self.path, self.sha256 = path, hashlib.sha256(content).hexdigest()

    @classmethod
    def load(
        cls,
        source: str | Path,
        rules: RulesLike | None = None,
        seed: int = 0,
        temperature: float = 0.0,
    ) -> "OnnxAgent":
        """From a file. Warns if it was exported for other `rules`."""
        path = Path(source)
        agent = cls(read_file(path), seed, temperature, path)
        if rules is not None and agent.plain_graph:
            agent.rules = Rules.load(rules)
        elif rules is not None and (differences := agent.rules.differences(Rules.load(rules))):
            logging.getLogger("kafa").warning(
                f"{path} was exported for {agent.rules.name} rules, which differ from these in "
                f"{', '.join(differences)}. It counts points by its own."
            )
        return agent

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        cards = cards_at(info_states, np.zeros(len(info_states), np.int64))
        with_a_choice = rows_with_a_choice(info_states)
        for start in range(0, len(with_a_choice), _CHUNK):
            rows = with_a_choice[start : start + _CHUNK]
            cards[rows] = self._choose(InfoStates(info_states.take(rows)), keys[rows])
        return cards

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """The policy's probability for each of the 52 cards, whatever the temperature."""
        info_states, legal = info_states_to_act(view), sorted(set(view.legal))
        if not self.plain_graph:
            return self.run(graph_inputs_of(info_states))[1].ravel()
        logits = self.logits(info_states)[0, : len(legal)]
        weights = np.zeros(NUM_CARDS, np.float32)
        weights[legal] = np.exp(logits - logits.max())
        return np.asarray(weights / weights.sum(), np.float32)

    def logits(self, info_states: InfoStates) -> Logits:
        if not len(info_states):
            return np.empty((0, HAND_SIZE), np.float32)
        if self.plain_graph:
            return self.plain_graph.logits(info_states)
        _, probabilities = self.run(graph_inputs_of(info_states))
        shares = probabilities / probabilities.max(1, keepdims=True)
        return logits_by_slot(np.log(shares.clip(SMALLEST_PROBABILITY)), info_states)

    def run(self, inputs: dict[str, Numbers]) -> tuple[Numbers, NDArray[np.float32]]:
        """An export's outputs, `card` and `probabilities`, from one run on these inputs."""
        cards, probabilities = self._session.run(list(OUTPUT_SHAPES), inputs)
        return cards, probabilities

    def _choose(self, info_states: InfoStates, keys: Keys) -> Cards:
        if self.temperature == 0 and not self.plain_graph:
            return self.run(graph_inputs_of(info_states))[0].astype(np.int64)
        return cards_at(
            info_states, choose_slots(info_states, self.logits(info_states), self.temperature, keys)
        )

    def _check_signature(self) -> None:
        for found, wanted in (
            (self._session.runtime.get_inputs(), INPUT_SHAPES),
            (self._session.runtime.get_outputs(), OUTPUT_SHAPES),
        ):
            if {port.name: tuple(port.shape[1:]) for port in found} != wanted:
                raise BadInput(
                    f"{self._session.name} lacks the inputs and outputs of a kafa policy."
                )


def _read_rules(model: Any, name: str) -> Rules:
    """The rules of a sound export. Any other is refused before onnxruntime sees it."""
    metadata = metadata_of(model)
    if (version := metadata.get("format_version")) != str(FORMAT_VERSION):
        raise BadInput(
            f"{name} has format version {quote(version)}; this kafa reads {FORMAT_VERSION}."
        )
    if outside_weights(model):
        raise BadInput(f"{name} keeps weights in other files; a kafa policy holds them all.")
    if "checksum" in metadata and metadata["checksum"] != checksum_of(model):
        raise BadInput(
            f"{name} is damaged: its graph does not match its checksum. If you changed it on "
            "purpose, remove `checksum` from its metadata."
        )
    try:
        rules = json.loads(metadata["rules"])
    except (KeyError, ValueError, RecursionError):
        raise BadInput(f"{name} is damaged: its rules cannot be read.") from None
    return validate(Rules, rules, f"{name}, rules")
