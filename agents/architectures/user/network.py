"""A user's module, or a graph of one, behind the interface that train, play and export share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.architectures.network import Network
from kafa.agents.architectures.sight_arrays import (
    MASKED_LOGIT,
    Logits,
    legal_by_slot,
    logits_by_slot,
    observations_of,
)
from kafa.agents.architectures.tensor_observation import observation_of
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.user.checks import Answer, ask, check_answers
from kafa.agents.architectures.user.shape import ModuleShape
from kafa.agents.architectures.user.tracer import Tracer
from kafa.agents.graphs.observation_graph import ObservationGraph
from kafa.configs.errors import BadInput
from kafa.envs.cards import NO_CARD
from kafa.envs.encoding.observation import Observation
from kafa.envs.engine.table import Cards, Sights


class Inputs(NamedTuple):
    observations: Observation
    legal: Cards  # (B, 13)


class ObservationNetwork(Network):
    """It reads the env's observation, and the critic cannot look inside it."""

    shape: ModuleShape
    widths = None

    @abstractmethod
    def answer(self, observations: Observation) -> Answer: ...

    @abstractmethod
    def graph(self) -> ObservationGraph:
        """Its ONNX graph, with the weights that it has now."""

    def inputs_of(self, sights: Sights, *, in_bfloat16: bool = False) -> Inputs:
        return Inputs(observations_of(sights), legal_by_slot(sights))

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        logits, values = self.answer(inputs.observations)
        legal = torch.from_numpy(inputs.legal).to(logits.device)
        by_slot = logits.gather(1, legal.clamp(min=0)).float()
        return by_slot.masked_fill(legal == NO_CARD, MASKED_LOGIT), values

    def card_logits(self, known: Known) -> Tensor:
        return self.answer(observation_of(known).numpy()).logits


class ModuleNetwork(ObservationNetwork):
    def __init__(self, module: nn.Module, shape: ModuleShape) -> None:
        super().__init__()
        self.module, self.shape = module, shape
        self._tracer = Tracer(shape.name)
        with _in_eval_mode(module):
            self.has_values = check_answers(module, shape.name)

    def answer(self, observations: Observation) -> Answer:
        return ask(self.module, observations, self.shape.name)

    def logits(self, sights: Sights) -> Logits:
        with torch.no_grad(), _in_eval_mode(self.module):
            card_logits = self.answer(observations_of(sights)).logits.float().cpu().numpy()
        logits = logits_by_slot(card_logits, sights)
        if not np.isfinite(logits).all():
            raise BadInput(f"{self.shape.name} gave a legal card a logit that is not finite.")
        return logits

    def graph(self) -> ObservationGraph:
        return self._tracer.graph_of(self.module)

    def attachments(self) -> dict[str, Tensor]:
        return self._tracer.attachments_of(self.module)

    def switches(self) -> list[nn.Module]:
        return list(self.modules())  # We cannot tell what a stranger's silent unit is for.


class GraphNetwork(ObservationNetwork):
    """It plays and exports, and cannot be trained."""

    def __init__(self, graph: ObservationGraph | None, shape: ModuleShape) -> None:
        super().__init__()
        self._graph, self.shape = graph, shape

    def answer(self, observations: Observation) -> Answer:
        return Answer(torch.from_numpy(self.graph().card_logits(observations)), None)

    def logits(self, sights: Sights) -> Logits:
        return self.graph().logits(sights)

    def for_play(self) -> Callable[[Sights], Logits]:
        return self.graph().logits

    def graph(self) -> ObservationGraph:
        assert self._graph is not None
        return self._graph


@contextmanager
def _in_eval_mode(module: nn.Module) -> Iterator[None]:
    """Each layer gets its own mode back, since the module may be in the midst of training."""
    training = [layer for layer in module.modules() if layer.training]
    if training:
        module.eval()
    try:
        yield
    finally:
        for layer in training:
            layer.training = True
