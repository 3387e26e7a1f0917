"""Mixed precision: the network computes in bfloat16, while its weights stay in float32."""

from functools import cache

import numpy as np
import torch
from torch.nn.functional import pad

from kafa.agents.architectures.v1.network import Inputs
from kafa.envs.cards import HAND_SIZE
from kafa.envs.engine.table import Indices

# On a CPU, torch compiles a bfloat16 product anew for every shape, which costs more than
# bfloat16 saves. Padded batches come in few shapes, and those stay cached.
_ROW_STEP = 64
_CARD_STEP = 512


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


def padded_rows(rows: Indices) -> Indices:
    """`rows`, then at least one spare row."""
    return np.resize(rows, (len(rows) // _ROW_STEP + 1) * _ROW_STEP)


def in_bfloat16(inputs: Inputs) -> Inputs:
    """The inputs of `padded_rows`, with spare cards that all go to the last spare row."""
    spare = -len(inputs.cards) % _CARD_STEP
    return Inputs(
        inputs.table.bfloat16(),
        inputs.match.bfloat16(),
        inputs.suits.bfloat16(),
        pad(inputs.cards.bfloat16(), (0, 0, 0, spare)),
        pad(inputs.card_suits, (0, spare)),
        pad(inputs.card_slots, (0, spare), value=len(inputs.table) * HAND_SIZE - 1),
    )
