"""Mixed precision: the network computes in bfloat16, while its weights stay in float32."""

from functools import cache

import numpy as np
import torch

from kafa.envs.engine.table import Indices

# On a CPU, torch compiles a bfloat16 product anew for every shape, which costs more than
# bfloat16 saves. Padded batches come in few shapes, and those stay cached.
_ROW_STEP = 64


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # A torch too old to say is taken to mean no, which costs only speed.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16"))


def padded_rows(rows: Indices) -> Indices:
    """`rows`, then at least one spare row."""
    return np.resize(rows, (len(rows) // _ROW_STEP + 1) * _ROW_STEP)
