"""Networks such as users bring, for the tests in several folders."""

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn


class Small(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(532, width), nn.Tanh(), nn.Linear(width, 52))

    def forward(self, observation):
        return self.layers(observation)


class Awkward(nn.Module):
    """It has every kind of weight, buffer and layer that needs care."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(532, 8).requires_grad_(False)
        self.order = nn.Embedding(60, 8, padding_idx=0)
        self.norm, self.dropout = nn.BatchNorm1d(8), nn.Dropout(0.3)
        self.first, self.tied = nn.Linear(8, 8), nn.Linear(8, 8)
        self.tied.weight = self.first.weight
        self.unused, self.logits = nn.Linear(3, 3), nn.Linear(8, 52)
        self.register_buffer("floor", torch.full((8,), -torch.inf))
        self.register_buffer("is_used", torch.ones(8, dtype=torch.bool))

    def forward(self, observation):
        numbers = (observation[:, 364:416] * 52).round().long()
        hidden = self.frozen(observation) + self.order(numbers).mean(1)
        hidden = self.dropout(self.first(self.norm(hidden)).relu())
        return self.logits(self.tied(hidden).maximum(self.floor) * self.is_used)


class Answering(Small):
    """It returns whatever `change` makes of its logits."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, observation):
        return self.change(super().forward(observation))


def linear_graph(weights, *, batch="B", opset=13, then="Identity", domain=""):
    """An ONNX model of `observation @ weights`, with a second output before that one."""
    inputs, outputs = weights.shape
    port = helper.make_tensor_value_info
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["x", "w"], ["card"]),  # A name that an export has too.
            helper.make_node(then, ["card"], ["y"], domain=domain),
            helper.make_node("Size", ["x"], ["size"]),
        ],
        "mine",
        [port("x", TensorProto.FLOAT, [batch, inputs])],
        [port("size", TensorProto.INT64, []), port("y", TensorProto.FLOAT, [batch, outputs])],
        [numpy_helper.from_array(weights.astype("float32"), "w")],
    )
    opsets = [helper.make_opsetid("", opset), *[helper.make_opsetid(domain, 1)] * bool(domain)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
