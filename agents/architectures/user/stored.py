"""A user's network as a policy file has it: weights and a graph, and none of the user's code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kafa.agents.architectures.user.network import GraphNetwork
from kafa.agents.architectures.user.shape import ModuleShape
from kafa.agents.architectures.user.tracer import DIFFERENCE, OBSTACLE, TEMPLATE
from kafa.agents.graphs.observation_graph import ObservationGraph
from kafa.agents.graphs.templates import fill_template
from kafa.configs.errors import BadInput

_LONGEST_OBSTACLE = 1_000


class StoredNetwork(GraphNetwork):
    """Its graph is made when first needed: fine-tuning wants only the weights."""

    def __init__(
        self,
        shape: ModuleShape,
        weights: Mapping[str, Tensor],
        attachments: Mapping[str, Tensor],
        path: Path,
    ) -> None:
        super().__init__(None, shape.model_copy(update={"factory": None}))
        self._weights, self._attachments, self._path = dict(weights), dict(attachments), path

    @property
    def difference(self) -> float:
        """Between its graph's probabilities and PyTorch's, when it was saved."""
        return float(self._attachments.get(DIFFERENCE, torch.zeros(1)).sum())

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return dict(self._weights)

    def attachments(self) -> dict[str, Tensor]:
        return dict(self._attachments)

    def graph(self) -> ObservationGraph:
        if self._graph is None:
            if TEMPLATE not in self._attachments:
                obstacle = self._bytes(OBSTACLE)[:_LONGEST_OBSTACLE].decode(errors="replace")
                raise BadInput(
                    f"{self._path} has no graph to play or export, since {self.shape.name} could "
                    f"not be exported: {obstacle}. Its weights are whole. Mend that and run kafa "
                    "train --resume, or play it in Python through kafa.train.load_network."
                )
            name = str(self._path)
            model = fill_template(self._bytes(TEMPLATE), self._weights, name)
            self._graph = ObservationGraph(model, name)
        return self._graph

    def _bytes(self, name: str) -> bytes:
        tensor = self._attachments.get(name, torch.empty(0))
        return tensor.flatten().view(torch.uint8).numpy().tobytes()
