"""How well a model finds the hidden cards: its surprise at their true holders, in nats a card."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import NUM_RIVALS
from kafa.agents.search.hidden.beliefs import Beliefs
from kafa.agents.search.hidden.model import HiddenModel
from kafa.envs.cards import NUM_CARDS, NUM_SEATS
from kafa.envs.engine.randomness import Key, derive_range
from kafa.envs.engine.sampling import Hands, sample_deals
from kafa.train.hidden_cards.examples import Examples

_DEALS = 64


class Surprise(NamedTuple):
    model: float
    uniform: float
    """With every deal that the rules allow equally likely."""


def surprise_of(model: HiddenModel, examples: Examples, key: Key) -> Surprise:
    """Both are read from sampled deals, so they judge the sampler as well as the network."""
    sights = examples.sights
    keys = derive_range(key, 0, len(sights) * _DEALS).reshape(-1, _DEALS)
    believed = Beliefs.about(sights, model).sample(keys[:, 0], _DEALS)["hands"]
    return Surprise(
        _surprise(believed.reshape(-1, _DEALS, NUM_SEATS), examples),
        _surprise(sample_deals(sights, keys), examples),
    )


def _surprise(hands: Hands, examples: Examples) -> float:
    rivals = (examples.sights["turn"][:, None, None] + 1 + np.arange(NUM_RIVALS)) % NUM_SEATS
    sampled = np.take_along_axis(hands, rivals, 2)
    hits = _as_flags((sampled & examples.hands[:, None]).sum(2)).sum(1)
    shares = (hits + 1 / NUM_RIVALS) / (_DEALS + 1)
    return float(-np.log(shares[_as_flags(examples.hands.sum(1))]).mean())


def _as_flags(card_sets: NDArray[np.int64]) -> NDArray[np.bool_]:
    octets = card_sets.astype("<i8")[..., None].view(np.uint8)
    return np.unpackbits(octets, -1, NUM_CARDS, "little").view(np.bool_)
