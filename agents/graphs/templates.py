"""A template is a graph that takes a module's weights as inputs, named as in its `state_dict`.

Tracing takes seconds and filling a template takes none, so one trace serves a whole run.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from kafa.agents.graphs.reading import parse_model


def fill_template(template: bytes, weights: Mapping[str, Tensor], name: str) -> Any:
    """The ONNX model that has these weights."""
    model = parse_model(template, name)
    from onnx.numpy_helper import from_array

    for port in list(model.graph.input):
        if port.name in weights:
            array = weights[port.name].detach().cpu().numpy()
            model.graph.initializer.append(from_array(array, port.name))
            model.graph.input.remove(port)
    return model
