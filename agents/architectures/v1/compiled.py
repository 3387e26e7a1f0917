"""The network as it plays on a CPU. A test holds it to `PolicyNetwork.forward`."""

from collections.abc import Mapping

import numpy as np

from kafa.agents.architectures.facts import as_vectors
from kafa.agents.architectures.network import MASKED_LOGIT
from kafa.agents.architectures.sparse_layers import Floats, SparseLayer
from kafa.agents.architectures.v1.input_kernels import facts_of
from kafa.envs.cards import DIAMONDS, HAND_SIZE, NUM_SUITS
from kafa.envs.engine.kernels import lean_kernel
from kafa.envs.engine.table import Indices, Sights


class CompiledNetwork:
    """Holds a copy of a network's weights, which it takes by their names in torch."""

    def __init__(self, weights: Mapping[str, Floats], blocks: int) -> None:
        def layer(name: str) -> SparseLayer:
            return SparseLayer(weights[f"{name}.weight"], weights.get(f"{name}.bias"))

        both = np.hstack([weights["trunk_input.weight"], weights["match_input.weight"]])
        self._suit_tower = layer("suit_tower")
        self._trunk_input = SparseLayer(both, weights["trunk_input.bias"])
        self._trunk_blocks = [layer(f"trunk_blocks.{block}") for block in range(blocks)]
        self._trunk_to_cards, self._suit_to_cards = layer("trunk_to_cards"), layer("suit_to_cards")
        self._card_input, self._card_hidden = layer("card_input"), layer("card_hidden")
        self._card_logit = weights["card_logit.weight"][0].copy()

    def logits(self, sights: Sights) -> Floats:
        facts = facts_of(sights)
        suits = self._suit_tower(as_vectors(facts.suits.ravel()), relu=True)
        clubs, diamonds, hearts, spades = (suits[suit::NUM_SUITS] for suit in range(NUM_SUITS))
        parts = [clubs + diamonds, hearts, spades, as_vectors(facts.table), as_vectors(facts.match)]
        trunk = self._trunk_input(np.concatenate(parts, 1), relu=True)
        for block in self._trunk_blocks:
            trunk += block(trunk, relu=True)

        cards = self._card_input(as_vectors(facts.cards))
        _add_contexts(
            cards, facts.card_suits, self._suit_to_cards(suits), self._trunk_to_cards(trunk)
        )
        logits = np.full(len(sights) * HAND_SIZE, MASKED_LOGIT, np.float32)
        # Unlike `@`, this sums in the same order whatever the number of rows.
        logits[facts.card_slots] = np.einsum(
            "ij,j", self._card_hidden(cards, relu=True), self._card_logit
        )
        return logits.reshape(-1, HAND_SIZE)


@lean_kernel
def _add_contexts(cards: Floats, card_suits: Indices, by_suit: Floats, by_kind: Floats) -> None:
    """Add to each card what its suit and the trunk tell it, and apply the ReLU."""
    width = cards.shape[1]
    for row in range(len(cards)):
        sight, suit = divmod(card_suits[row], NUM_SUITS)
        card, own = cards[row], by_suit[card_suits[row]]
        shared = by_kind[sight, max(suit - DIAMONDS, 0) * width :]
        for unit in range(width):
            card[unit] = max(card[unit] + (own[unit] + shared[unit]), np.float32(0))
