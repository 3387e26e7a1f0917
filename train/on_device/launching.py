"""Runs a kernel once for every row of some tensors: on a GPU, in one thread a row.

numba compiles the engine and the facts for the GPU from the source that the CPU runs.
"""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from kafa.agents.architectures.input_records import width_of
from kafa.configs.errors import BadInput
from kafa.envs.engine.kernels import lean_kernel
from kafa.envs.engine.table import TABLE, Tables

_THREADS_A_BLOCK = 64  # Few, so that even a small batch spreads over the whole GPU.


class Records(NamedTuple):
    """A contiguous tensor that a kernel reads as records: its last axis holds one."""

    tensor: Tensor
    record: np.dtype[Any]


def zeroed(record: np.dtype[Any], *shape: int, device: torch.device) -> Records:
    """Records of floats, whose tensor is what a network reads."""
    return Records(torch.zeros(*shape, width_of(record), device=device), record)


def to_device(tables: Tables, device: torch.device) -> Tensor:
    """A copy, with each table as a row of words."""
    return torch.from_numpy(tables.view(np.int64).reshape(len(tables), -1)).to(device, copy=True)


def to_host(tables: Tensor) -> Tables:
    return tables.cpu().numpy().view(TABLE).ravel()


def require_compiler(device: torch.device) -> None:
    if device.type == "cuda" and find_spec("numba_cuda") is None:
        raise BadInput(
            "On a GPU, tables_on_device needs numba-cuda, for the CUDA that torch uses: "
            f'pip install "numba-cuda[cu{str(torch.version.cuda).partition(".")[0]}]"'
        )


class RowKernel:
    """Decorates `function(row, *arguments)`. A call leaves out `row`, and begins with `Records`.

    The first argument's length is the number of rows, and its device is where they run.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._for_one_row = lean_kernel(function)

    def __call__(self, first: Records, *rest: Records | Tensor | int) -> None:
        size, arguments = len(first.tensor), tuple(map(_as_array, (first, *rest)))
        if first.tensor.is_cuda:
            self.on_gpu[-(-size // _THREADS_A_BLOCK), _THREADS_A_BLOCK](size, arguments)
        else:
            self._on_cpu(size, arguments)

    @cached_property
    def on_gpu(self) -> Any:
        cuda: Any = import_module("numba.cuda")
        for_one_row = self._for_one_row
        cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # A hand's last moves are few.

        def in_every_thread(size: int, arguments: tuple[Any, ...]) -> None:
            row = cuda.grid(1)
            if row < size:
                for_one_row(row, *arguments)

        return cuda.jit(in_every_thread)

    @cached_property
    def _on_cpu(self) -> Any:
        for_one_row = self._for_one_row

        def row_by_row(size: int, arguments: tuple[Any, ...]) -> None:
            for row in range(size):
                for_one_row(row, *arguments)

        return numba.njit(row_by_row)


def _as_array(argument: Records | Tensor | int) -> Any:
    """The same memory, as numba takes it."""
    if isinstance(argument, int):
        return argument
    tensor, record = argument if isinstance(argument, Records) else (argument, None)
    if not tensor.is_cuda:
        return tensor.numpy() if record is None else tensor.numpy().view(record)[..., 0]
    interface = dict(tensor.__cuda_array_interface__)
    if record is not None:
        interface |= {"shape": interface["shape"][:-1], "typestr": record}
    # torch and numba both use the default stream, which keeps their work in order.
    return import_module("numba.cuda").from_cuda_array_interface(
        interface, owner=tensor, sync=False
    )
