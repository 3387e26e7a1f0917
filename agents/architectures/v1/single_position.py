"""The policy network on one position, in numpy: at this size torch's calls cost more than its sums.

It follows `PolicyNetwork.forward` step by step, and a test holds the two equal.
"""

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.facts import as_vectors
from kafa.agents.architectures.network import MASKED_LOGIT, Logits, Network
from kafa.agents.architectures.v1.input_kernels import facts_of
from kafa.envs.cards import HAND_SIZE
from kafa.envs.engine.table import Sights

_Floats = NDArray[np.float32]

_KIND_OF_SUIT = np.array([0, 0, 1, 2])


class SinglePositionNetwork:
    """Shares its weights with a network on the CPU, so it sees that network's updates."""

    def __init__(self, network: Network) -> None:
        self._weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        self._network = network

    def logits(self, sights: Sights) -> Logits:
        if len(sights) > 1:
            return self._network.logits(sights)
        facts = facts_of(sights)
        suits = _relu(self._layer("suit_tower", as_vectors(facts.suits)[0]))
        clubs, diamonds, hearts, spades = suits
        pooled = np.concatenate([clubs + diamonds, hearts, spades, facts.table.view(np.float32)])
        trunk = self._layer("trunk_input", pooled)
        trunk = _relu(trunk + self._layer("match_input", facts.match.view(np.float32)))
        for block, _ in enumerate(self._network.get_submodule("trunk_blocks").children()):
            trunk += _relu(self._layer(f"trunk_blocks.{block}", trunk))

        by_kind = self._layer("trunk_to_cards", trunk).reshape(_KIND_OF_SUIT[-1] + 1, -1)
        contexts = self._layer("suit_to_cards", suits) + by_kind[_KIND_OF_SUIT]
        cards = self._layer("card_input", as_vectors(facts.cards)) + contexts[facts.card_suits]
        scores = self._layer("card_logit", _relu(self._layer("card_hidden", _relu(cards))))
        logits = np.full((1, HAND_SIZE), MASKED_LOGIT, np.float32)
        logits[0, : len(scores)] = scores[:, 0]
        return logits

    def _layer(self, name: str, inputs: _Floats) -> _Floats:
        outputs: _Floats = inputs @ self._weights[f"{name}.weight"].T
        if (bias := self._weights.get(f"{name}.bias")) is not None:
            outputs += bias
        return outputs


def _relu(values: _Floats) -> _Floats:
    return np.maximum(values, 0)
