"""`chances_of` for a GPU: each set of totals walks through the futures in a thread of its own."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.search.win_chances import Chances, draw_together, futures_of
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.scoring import ends_match, win_share
from kafa.envs.engine.table import TABLE, Tables, new_tables
from kafa.envs.rules import Rules
from kafa.train.on_device.launching import Records, RowKernel, to_device


def chances_on(device: torch.device, totals: NDArray[Any], rules: Rules) -> Chances:
    """`win_chances` for (..., 4) totals."""
    flat = torch.as_tensor(totals.reshape(-1, NUM_SEATS), dtype=torch.int32, device=device)
    rising, order = flat.contiguous().sort(1)  # As there, so that no seat is luckier.
    tables = to_device(new_tables(rules), device).repeat(len(flat), 1)
    added = torch.as_tensor(futures_of(rules)[1], device=device)
    wins, chances = torch.zeros(2, *flat.shape, dtype=torch.float64, device=device)
    _write_chances(Records(tables, TABLE), rising, added, wins, chances)
    return np.asarray(chances.gather(1, order.argsort(1)).cpu()).reshape(totals.shape)


@RowKernel
def _write_chances(
    row: int, tables: Tables, totals: Any, added: Any, wins: Chances, chances: Chances
) -> None:
    rules, now = tables[row].rules, (totals[row, 0], totals[row, 1], totals[row, 2], totals[row, 3])
    if ends_match(rules, now, 0):
        for seat in range(NUM_SEATS):
            chances[row, seat] = win_share(now, seat)
        return
    first = second = third = fourth = 0.0
    for future in range(added.shape[2]):
        for stage in range(len(added)):
            more = added[stage, :, future]
            final = now[0] + more[0], now[1] + more[1], now[2] + more[2], now[3] + more[3]
            if ends_match(rules, final, 0):
                break
        first, second = first + win_share(final, 0), second + win_share(final, 1)
        third, fourth = third + win_share(final, 2), fourth + win_share(final, 3)
    wins[row, 0], wins[row, 1], wins[row, 2], wins[row, 3] = first, second, third, fourth
    draw_together(rules, now, wins[row], chances[row])
