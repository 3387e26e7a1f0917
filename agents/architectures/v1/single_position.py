"""The policy network on one position, in numpy: at this size torch's calls cost more than its sums.

It follows `PolicyNetwork.forward` step by step, and a test holds the two equal.
"""

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.v1.input_layout import Facts, as_vectors
from kafa.agents.architectures.v1.network import MASKED_LOGIT, PolicyNetwork
from kafa.envs.cards import HAND_SIZE

_Floats = NDArray[np.float32]

_KIND_OF_SUIT = np.array([0, 0, 1, 2])


class SinglePositionNetwork:
    """Shares its weights with a network on the CPU, so it sees that network's updates."""

    def __init__(self, network: PolicyNetwork) -> None:
        self._weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        self._shape = network.shape

    def logits(self, facts: Facts) -> _Floats:
        """(1, 13), for the facts of one sight."""
        suits = _relu(self._layer("suit_tower", as_vectors(facts.suits)[0]))
        clubs, diamonds, hearts, spades = suits
        pooled = np.concatenate([clubs + diamonds, hearts, spades, facts.table.view(np.float32)])
        trunk = self._layer("trunk_input", pooled)
        trunk = _relu(trunk + self._layer("match_input", facts.match.view(np.float32)))
        for block in range(self._shape.trunk_blocks):
            trunk += _relu(self._layer(f"trunk_blocks.{block}", trunk))

        by_kind = self._layer("trunk_to_cards", trunk).reshape(-1, self._shape.card_width)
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
