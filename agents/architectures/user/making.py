"""Makes a user's module for training, in this process or in another."""

import copy
import sys
from contextlib import ExitStack
from importlib.machinery import PathFinder
from typing import Any

import cloudpickle
import torch
from torch import nn

from kafa.agents.architectures.user.checks import check_trainable
from kafa.agents.architectures.user.network import ModuleNetwork
from kafa.agents.architectures.user.shape import ModuleShape
from kafa.agents.external.python_factory import find_factory, users_code
from kafa.configs.errors import BadInput, quote


def make_network(shape: ModuleShape) -> ModuleNetwork:
    network = ModuleNetwork(make_module(shape), shape)
    check_trainable(network.module, shape.name)
    return network


def make_module(shape: ModuleShape) -> nn.Module:
    """A module of our own on the CPU, even where the user gave, or always returns, the same one."""
    maker = shape.maker
    if maker is None:
        if shape.factory is None:
            raise BadInput(
                f"The network {shape.name} was given as a Python object, which a run cannot "
                f"keep. Give it again: network={shape.name}, or --network FILE.py:{shape.name}."
            )
        with torch.random.fork_rng(devices=[]):  # Only the first import would draw, or seed.
            maker = find_factory(shape.factory, "a torch module")
    with users_code(f"Calling {shape.name}()"):
        module = maker if isinstance(maker, nn.Module) else maker()
    if not isinstance(module, nn.Module):
        raise BadInput(f"{shape.name}() must return a torch.nn.Module, not {quote(module)}.")
    with users_code(f"Copying {shape.name}"):
        return copy.deepcopy(module).cpu()


def pickle_for_workers(content: object, maker: Any) -> bytes:
    """`content` holds `maker`, whose code goes with it unless a worker could import that."""
    parts = maker.modules() if isinstance(maker, nn.Module) else [maker]
    with ExitStack() as cleanup:
        for name in {getattr(part, "__module__", None) for part in parts}:
            if name in sys.modules and not PathFinder.find_spec(name.partition(".")[0]):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(content))
