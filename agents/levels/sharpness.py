"""How far apart a policy's logits lie, so that a close choice means the same for any policy."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kafa.agents.baselines import DuckAgent
from kafa.agents.levels.judgement import WIDEST_GAP
from kafa.agents.policy.card_choice import rows_with_a_choice
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.hand import deal, start_hand
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Key, Stream, derive, root_key
from kafa.envs.engine.table import Sights, Tables, new_tables, sights_of
from kafa.envs.rules import Rules
from kafa.envs.running.play_out import apply_cards, play_out

_HANDS = 12
_LEAST = 1e-6  # A policy that likes every card alike must still have a temperature.


class HasLogits(Protocol):
    def logits(self, sights: Sights) -> NDArray[np.float32]:
        """(B, 13): one for each legal card, lowest id first. The rest are not read."""


def sharpness_of(policy: HasLogits, rules: Rules) -> float:
    """The mean gap from the best logit to another legal card's, in some fixed positions.

    It is rounded, so that a policy and its exported graph give the same number.
    """
    sights = _fixed_positions(rules)
    choices = np.array([legal.bit_count() for legal in sights["legal"].tolist()])
    gaps = [
        np.minimum(logits[:size].max() - logits[:size], WIDEST_GAP).sum() / (size - 1)
        for logits, size in zip(policy.logits(sights), choices, strict=True)
    ]
    return max(float(f"{np.mean(gaps):.3g}"), _LEAST)


def _fixed_positions(rules: Rules) -> Sights:
    """The choices that `duck`, which never changes, meets in the same few hands."""
    tables, duck, met = new_tables(rules, _HANDS), DuckAgent(), []
    _deal_hands(tables, root_key(0, Stream.VALIDATION))
    for _, rows, _ in play_out(tables, np.zeros((_HANDS, NUM_SEATS), np.int64), [0]):
        sights = sights_of(tables, rows)
        met.append(sights[rows_with_a_choice(sights)])
        apply_cards(tables, rows, duck.act_batch(sights, rows))
    return Sights(np.concatenate(met, dtype=tables.dtype))


@kernel
def _deal_hands(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        deal(tables[row], derive(key, row))
        start_hand(tables[row], row % NUM_SEATS)
