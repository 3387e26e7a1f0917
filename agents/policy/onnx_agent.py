"""An ONNX graph as an agent: an export, so that what a game ships can be benchmarked, or any
graph from the observation to 52 logits. Needs no torch.
"""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.sight_arrays import Logits, logits_by_slot
from kafa.agents.base import BuiltInAgent, sights_to_act
from kafa.agents.graphs.observation_graph import ObservationGraph
from kafa.agents.graphs.reading import (
    metadata_of,
    opset_of,
    outside_weights,
    parse_model,
    read_file,
    take_in_weights,
)
from kafa.agents.graphs.session import Session
from kafa.agents.policy.card_choice import (
    cards_at,
    check_temperature,
    choose_slots,
    rows_with_a_choice,
)
from kafa.agents.policy.onnx_format import (
    FORMAT,
    FORMAT_VERSION,
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    SMALLEST_PROBABILITY,
    Numbers,
    checksum_of,
    inputs_of,
)
from kafa.configs.errors import BadInput, quote
from kafa.configs.settings import validate
from kafa.envs.cards import HAND_SIZE, NUM_CARDS
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import Cards, Sights
from kafa.envs.rules import Rules, RulesLike
from kafa.envs.view import View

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

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        cards = cards_at(sights, np.zeros(len(sights), np.int64))
        with_a_choice = rows_with_a_choice(sights)
        for start in range(0, len(with_a_choice), _CHUNK):
            rows = with_a_choice[start : start + _CHUNK]
            cards[rows] = self._choose(Sights(sights.take(rows)), draws[rows])
        return cards

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """The policy's probability for each of the 52 cards, whatever the temperature."""
        sights, legal = sights_to_act(view), sorted(set(view.legal))
        if not self.plain_graph:
            return self.run(inputs_of(sights))[1].ravel()
        logits = self.logits(sights)[0, : len(legal)]
        weights = np.zeros(NUM_CARDS, np.float32)
        weights[legal] = np.exp(logits - logits.max())
        return np.asarray(weights / weights.sum(), np.float32)

    def logits(self, sights: Sights) -> Logits:
        if not len(sights):
            return np.empty((0, HAND_SIZE), np.float32)
        if self.plain_graph:
            return self.plain_graph.logits(sights)
        _, probabilities = self.run(inputs_of(sights))
        return logits_by_slot(np.log(probabilities.clip(SMALLEST_PROBABILITY)), sights)

    def run(self, inputs: dict[str, Numbers]) -> tuple[Numbers, NDArray[np.float32]]:
        """An export's outputs, `card` and `probabilities`, from one run on these inputs."""
        cards, probabilities = self._session.run(list(OUTPUT_SHAPES), inputs)
        return cards, probabilities

    def _choose(self, sights: Sights, draws: Keys) -> Cards:
        if self.temperature == 0 and not self.plain_graph:
            return self.run(inputs_of(sights))[0].astype(np.int64)
        return cards_at(sights, choose_slots(sights, self.logits(sights), self.temperature, draws))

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
