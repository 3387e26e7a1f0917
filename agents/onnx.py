"""An ONNX file as an agent, with no need of torch, and the ports of an exported graph.

The file is an export, so that what a game ships can be benchmarked, or any graph from the
observation to 52 logits.
"""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.logits import (
    Logits,
    by_card,
    check_temperature,
    logits_by_slot,
    network_of,
    observations_of,
    policy_cards,
    softmax,
)
from kafa.agents.nets.onnx_graph import (
    BATCH_AXIS,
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
from kafa.envs.engine.table import Cards, InfoState, InfoStates, received_cards
from kafa.envs.observation import LAYOUT
from kafa.envs.rules import HOUSE_RULES, Rules, RulesLike
from kafa.envs.view import View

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

RULES_TENSOR = "kafa.rules"
"""A constant (1, 13): the observation's `rules`. Exports before 0.2.0 have theirs traced in."""

SMALLEST_PROBABILITY = 1e-30
"""As a share of the best card's. A smaller one counts as this, as runtimes round differently."""

Numbers: TypeAlias = NDArray[np.int32]

# Positions a run: enough to hide the cost of a call, few enough to stay in the processor's cache.
_CHUNK = 64


class OnnxAgent(BuiltInAgent):
    """Plays the graph's best card. Above a temperature of 0 it samples, ever more widely."""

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
            self.rules = _read_rules(model, name)
            self._takes_rules = _let_rules_be_given(model)
            self._session = Session(model.SerializeToString(), name)
            self._check_ports()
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
        """From a file. Warns if `rules` would need an export of their own."""
        path = Path(source)
        agent = cls(read_file(path), seed, temperature, path)
        if rules is not None and agent.plain_graph:
            agent.rules = Rules.load(rules)
        elif rules is not None:
            fixed = (
                {"heart_points"} if agent._takes_rules else {*Rules.model_fields} - {*HOUSE_RULES}
            )
            if fixed.intersection(differences := agent.rules.differences(Rules.load(rules))):
                logging.getLogger("kafa").warning(
                    f"{path} was exported for {agent.rules.name} rules, which differ from these "
                    f"in {', '.join(differences)}. Export it for these."
                )
        return agent

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        with network_of(self.logits) as network:
            return policy_cards(network, info_states, self.temperature, keys)

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """The policy's probability for each of the 52 cards, whatever the temperature."""
        info_states = info_states_to_act(view)
        if not self.plain_graph:
            return self.outputs(info_states)[1].ravel()
        return by_card(softmax(self.logits(info_states)), info_states).ravel()

    def logits(self, info_states: InfoStates) -> Logits:
        logits = np.empty((len(info_states), HAND_SIZE), np.float32)
        for start in range(0, len(info_states), _CHUNK):
            chunk = InfoStates(info_states[start : start + _CHUNK])
            if self.plain_graph:
                logits[start : start + _CHUNK] = self.plain_graph.logits(chunk)
            else:
                _, probabilities = self.outputs(chunk)
                shares = (probabilities / probabilities.max(1)[:, None]).clip(SMALLEST_PROBABILITY)
                logits[start : start + _CHUNK] = logits_by_slot(np.log(shares), chunk)
        return logits

    def outputs(self, info_states: InfoStates) -> tuple[Numbers, NDArray[np.float32]]:
        """An export's `card` (B) and `probabilities` (B, 52), under the info states' own rules."""
        inputs: dict[str, NDArray[Any]] = {**graph_inputs_of(info_states)}
        if self._takes_rules:
            inputs[RULES_TENSOR] = rule_values_of(info_states)
        return self.run(inputs)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> tuple[Numbers, NDArray[np.float32]]:
        """The same, from the graph's inputs by name."""
        cards, probabilities = self._session.run(list(OUTPUT_SHAPES), inputs)
        return cards, probabilities

    def _check_ports(self) -> None:
        runtime, name = self._session.runtime, self._session.name
        inputs, outputs = (
            {port.name: tuple(port.shape[1:]) for port in ports}
            for ports in (runtime.get_inputs(), runtime.get_outputs())
        )
        if (inputs, outputs) != (INPUT_SHAPES, OUTPUT_SHAPES):
            raise BadInput(f"{name} lacks the inputs and outputs of a kafa policy.")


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


def _let_rules_be_given(model: Any) -> bool:
    """Make an optional input of the graph's rules, if it keeps them as a constant."""
    from onnx.helper import make_tensor_value_info

    for tensor in model.graph.initializer:
        if tensor.name == RULES_TENSOR:
            shape = [BATCH_AXIS, *tensor.dims[1:]]
            model.graph.input.append(make_tensor_value_info(tensor.name, tensor.data_type, shape))
            return True
    return False


def checksum_of(model: Any) -> str:
    """A digest of an ONNX model's graph and weights, which the format itself does not keep."""
    return hashlib.sha256(model.graph.SerializeToString(deterministic=True)).hexdigest()


def rule_values_of(info_states: InfoStates) -> NDArray[np.float32]:
    """(B, 13), as `RULES_TENSOR` has them."""
    return np.ascontiguousarray(observations_of(info_states)[:, LAYOUT["rules"]])


def graph_inputs_of(info_states: InfoStates) -> dict[str, Numbers]:
    """The graph's inputs, by name."""
    inputs = {
        name: np.full((len(info_states), *shape), NO_CARD, np.int32)
        for name, shape in INPUT_SHAPES.items()
    }
    inputs["seat"][:], inputs["pass_direction"][:] = info_states["turn"], info_states["direction"]
    lists = tuple(rows for rows in inputs.values() if rows.ndim > 1)
    _write_all_inputs(info_states, lists)
    return inputs


@kernel
def _write_all_inputs(info_states: InfoStates, lists: tuple[Numbers, ...]) -> None:
    hand, legal, passed, received, plays, players, totals = lists
    for n, info in enumerate(info_states):
        write_inputs(
            info, hand[n], legal[n], passed[n], received[n], plays[n], players[n], totals[n]
        )


@kernel
def write_inputs(
    info: InfoState,
    hand: Numbers,
    legal: Numbers,
    passed: Numbers,
    received: Numbers,
    plays: Numbers,
    players: Numbers,
    totals: Numbers,
) -> None:
    """The inputs that are lists, which start as all padding."""
    list_cards(info.hands[info.turn], hand)
    list_cards(info.legal, legal)
    list_cards(info.passed[info.turn], passed)
    list_cards(received_cards(info, info.turn), received)
    for number in range(info.num_played):
        plays[number], players[number] = info.plays[number], info.players[number]
    for seat in range(NUM_SEATS):
        totals[seat] = info.totals[seat]
