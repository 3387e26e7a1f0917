"""The model at tables that lie on its device."""

from typing import NamedTuple

import torch
from torch import Tensor

from kafa.agents.architectures.input_records import width_before
from kafa.agents.architectures.reader.inputs import HOLDING_FACTS
from kafa.agents.architectures.reader.network import Reader
from kafa.envs.cards import NUM_RANKS
from kafa.envs.engine.table import Indices
from kafa.train.on_device.facts import Seen, hidden_facts_on, truths_on
from kafa.train.ppo.actor_critic import ActorCritic
from kafa.train.ppo.guessing import surprise
from kafa.train.ppo.precision import has_fast_bfloat16

_MAY_HOLD = width_before(HOLDING_FACTS, "may_hold")


def judge(model: ActorCritic, tables: Tensor) -> tuple[Tensor, Tensor]:
    """As `ActorCritic.forward`."""
    is_mixed = model.mixed_precision and tables.is_cuda and has_fast_bfloat16(model.device)
    with torch.autocast(model.device.type, torch.bfloat16, enabled=is_mixed):
        inputs = Seen(tables).inputs(model.reader)
        logits, understanding = model.actor(inputs)
        values = model.critic(inputs, understanding, hidden_facts_on(tables))
    return logits.float(), values.float()


class DevicePositions(NamedTuple):
    """The `Positions` from which an update learns."""

    tables: Tensor

    def judge(self, model: ActorCritic, rows: Indices) -> tuple[Tensor, Tensor]:
        return judge(model, self._at(rows))

    def guess_error(self, reader: Reader, rows: Indices) -> Tensor:
        tables = self._at(rows)
        holdings, suits, rivals = Seen(tables).reader_inputs()
        may_hold = holdings.narrow(3, _MAY_HOLD, NUM_RANKS)
        return surprise(reader.read(holdings, suits, rivals), may_hold, truths_on(tables))

    def _at(self, rows: Indices) -> Tensor:
        return self.tables.index_select(0, torch.from_numpy(rows).to(self.tables.device))
