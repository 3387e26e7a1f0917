"""An exported policy as an agent, so that what a game ships can be benchmarked. Needs no torch."""

import hashlib
import json
import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, sights_to_act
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
    parts_of,
)
from kafa.configs.errors import BadInput, quote
from kafa.configs.extras import require_extra
from kafa.configs.files import read_bytes
from kafa.configs.settings import validate
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import Cards, Sights
from kafa.envs.rules import Rules, RulesLike
from kafa.envs.view import View

MAX_ONNX_BYTES = 512 << 20

# Positions a run: enough to hide the cost of a call, few enough to stay in the processor's cache.
_CHUNK = 64
_FATAL_ERRORS_ONLY = 4


class OnnxAgent(BuiltInAgent):
    """Plays the graph's best card. Above a temperature of 0 it samples, as `bot.mjs` does."""

    def __init__(
        self, content: bytes, seed: int = 0, temperature: float = 0.0, path: Path | None = None
    ) -> None:
        super().__init__(seed)
        require_extra("export", "An .onnx agent", "onnx", "onnxruntime")
        self.temperature = check_temperature(temperature)
        self.path, self.sha256 = path, hashlib.sha256(content).hexdigest()
        self._name = str(path or "The graph")
        self._content = content
        self.rules = _read_rules(content, self._name)
        self._check_signature()

    @classmethod
    def load(
        cls,
        source: str | Path,
        rules: RulesLike | None = None,
        seed: int = 0,
        temperature: float = 0.0,
    ) -> "OnnxAgent":
        """From a file that `kafa export` wrote. Warns if it was exported for other `rules`."""
        path = Path(source)
        agent = cls(read_bytes(path, "policy", MAX_ONNX_BYTES), seed, temperature, path)
        if rules is not None and (differences := agent.rules.differences(Rules.load(rules))):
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
        _, probabilities = self.run(inputs_of(sights_to_act(view)))
        return probabilities.ravel()

    def logits(self, sights: Sights) -> NDArray[np.float32]:
        """(B, 13): one for each legal card, lowest id first. The rest mean nothing."""
        inputs = inputs_of(sights)
        by_slot = np.take_along_axis(self.run(inputs)[1], inputs["legal"], 1)
        return np.log(by_slot.clip(SMALLEST_PROBABILITY))

    def run(self, inputs: dict[str, Numbers]) -> tuple[Numbers, NDArray[np.float32]]:
        """The graph's outputs, `card` and `probabilities`, from one run on these inputs."""
        try:
            cards, probabilities = self._session.run(list(OUTPUT_SHAPES), inputs)
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise BadInput(f"{self._name} failed to run: {error}") from None
        return cards, probabilities

    def _choose(self, sights: Sights, draws: Keys) -> Cards:
        inputs = inputs_of(sights)
        best, probabilities = self.run(inputs)
        if self.temperature == 0:
            return best.astype(np.int64)
        by_slot = np.take_along_axis(probabilities, inputs["legal"], 1)
        logits = np.log(by_slot.clip(SMALLEST_PROBABILITY))
        return cards_at(sights, choose_slots(sights, logits, self.temperature, draws))

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # One thread gives the same results however many workers a benchmark has.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ERRORS_ONLY
        try:
            return onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise BadInput(f"{self._name} is damaged: onnxruntime says: {error}") from None

    def _check_signature(self) -> None:
        for found, wanted in (
            (self._session.get_inputs(), INPUT_SHAPES),
            (self._session.get_outputs(), OUTPUT_SHAPES),
        ):
            if {port.name: tuple(port.shape[1:]) for port in found} != wanted:
                raise BadInput(f"{self._name} lacks the inputs and outputs of a kafa policy.")

    def __getstate__(self) -> dict[str, Any]:
        """A session cannot be pickled; the copy opens its own."""
        return {name: value for name, value in vars(self).items() if name != "_session"}


def _read_rules(content: bytes, name: str) -> Rules:
    """The rules of a sound export. Anything else is refused before onnxruntime sees it."""
    import onnx

    try:
        model = onnx.load_model_from_string(content)
    except Exception:  # Each of protobuf's back ends has errors of its own.
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise BadInput(f"{name} is damaged, or is not an ONNX file.")
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if metadata.get("format") != FORMAT:
        raise BadInput(f"{name} is an ONNX file, but not a policy that kafa export wrote.")
    if (version := metadata.get("format_version")) != str(FORMAT_VERSION):
        raise BadInput(
            f"{name} has format version {quote(version)}; this kafa reads {FORMAT_VERSION}."
        )
    tensors = (part for part in parts_of(model) if isinstance(part, onnx.TensorProto))
    if any(tensor.external_data or tensor.data_location == tensor.EXTERNAL for tensor in tensors):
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
