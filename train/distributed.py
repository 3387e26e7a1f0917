"""The processes that train one policy together, and the few things that they share."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor

import kafa
from kafa.agents.nets.custom import pickle_for_workers
from kafa.agents.nets.shape import Shape
from kafa.configs.counts import check_count, torchrun_place, usable_cores
from kafa.configs.errors import BadInput
from kafa.configs.files import write_atomically
from kafa.eval.run.options import MAX_WORKERS

# Each worker holds its own copy of torch, so more than this is for the user to ask for.
_MOST_WORKERS_BY_DEFAULT = 4
_INTERFACE_VARIABLE = "GLOO_SOCKET_IFNAME"
READY = b"ready\n"
NETWORK = "network.pickle"
"""In the folder, open to this user alone, through which local processes find each other."""
SMALLER_RUN = "Lower `tables`, `minibatch` or --workers, or train a smaller network."


class TrainingStopped(BadInput):
    """The run cannot go on. Its last good checkpoint is intact."""


class ProcessGroup:
    """One rank's end of the group. With a size of one, nothing is sent anywhere."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size

    @property
    def is_leader(self) -> bool:
        """Only the leader touches the run folder, so machines need no shared disk."""
        return self.rank == 0

    def share_of(self, count: int) -> int:
        return max(1, -(-count // self.size))

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` with its sum over all ranks."""
        if self.size > 1:
            with _connection():
                dist.all_reduce(tensor)
        return tensor

    def all_reduce_numbers(self, *numbers: float) -> list[float]:
        return self.all_reduce(torch.tensor(numbers, dtype=torch.float64)).tolist()

    def broadcast(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` with the leader's."""
        if self.size > 1:
            with _connection():
                dist.broadcast(tensor, 0)
        return tensor

    def bytes_from_leader(self, content: bytes) -> bytes:
        size = int(self.broadcast(torch.tensor(len(content))))
        buffer = bytearray(content if self.is_leader else size)
        self.broadcast(torch.frombuffer(buffer, dtype=torch.uint8))
        return bytes(buffer)


@contextmanager
def _connection() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TrainingStopped("Another training process stopped.") from error


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu` or `cuda`. Under torchrun each local rank takes its own GPU."""
    if name == "cuda" and not torch.cuda.is_available():
        raise BadInput("The device cuda was asked for, but this torch finds no GPU.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())


def choose_workers(workers: int | None, device: torch.device) -> int:
    if workers is None:
        return 1 if device.type == "cuda" else min(usable_cores(), _MOST_WORKERS_BY_DEFAULT)
    return check_count("The number of workers", workers, MAX_WORKERS)


def check_team(workers: int, network: Shape) -> None:
    """Refuse, before anything is written, a team that could not be formed on this machine."""
    if workers > 1 and not torchrun_place():
        _pickled(network)
        with tempfile.TemporaryDirectory() as folder:
            meet_locally(0, 1, Path(folder))
            dist.destroy_process_group()


def _pickled(network: Shape) -> bytes:
    try:
        return pickle_for_workers(network, getattr(network, "maker", None))
    except Exception as error:
        raise BadInput(
            f"The network cannot be copied to other processes ({error}). Give it by name, as "
            "'file.py:Net', or train with workers=1."
        ) from error


@contextmanager
def _starting_gloo() -> Iterator[None]:
    try:
        if not (dist.is_available() and dist.is_gloo_available()):
            raise RuntimeError("this torch is built without it")
        yield
    except (RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].rpartition("] ")[2].rstrip(".")
        raise TrainingStopped(
            f"The training processes cannot talk to each other, as gloo failed to start: {cause}. "
            f"Check {_INTERFACE_VARIABLE}, if it is set, or train in one process with --workers 1."
        ) from error


@contextmanager
def form_team(workers: int, device: torch.device, network: Shape) -> Iterator[ProcessGroup]:
    """Join torchrun's ranks, or else lead `workers - 1` new processes on this machine."""
    with ExitStack() as cleanup:
        if torchrun_place():
            with _starting_gloo():
                dist.init_process_group("gloo")
        elif workers > 1:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            write_atomically(folder / NETWORK, _pickled(network))
            arguments = [str(workers), str(folder), device.type]
            followers = [
                cleanup.enter_context(_follower([str(rank), *arguments]))
                for rank in range(1, workers)
            ]
            for follower in followers:
                if follower.stdout is None or follower.stdout.readline() != READY:
                    raise TrainingStopped("A training process failed to start.")
            meet_locally(0, workers, folder)
        else:
            yield ProcessGroup()
            return
        cleanup.callback(dist.destroy_process_group)
        yield ProcessGroup(dist.get_rank(), dist.get_world_size())


def meet_locally(rank: int, size: int, folder: Path) -> None:
    """Meet through a file and talk over loopback, so that no port faces the network."""
    loopbacks = [name for _, name in socket.if_nameindex() if name in ("lo", "lo0")]
    with _starting_gloo(), ExitStack() as cleanup:
        if loopbacks and _INTERFACE_VARIABLE not in os.environ:
            os.environ[_INTERFACE_VARIABLE] = loopbacks[0]
            cleanup.callback(os.environ.pop, _INTERFACE_VARIABLE)
        store = dist.FileStore(str(folder / "ranks"), size)  # type: ignore[attr-defined]
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size)


@contextmanager
def _follower(arguments: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    """A fresh interpreter, unlike multiprocessing's, does not run the user's script again."""
    paths = [str(Path(kafa.__file__).parents[1]), *map(os.path.abspath, sys.path)]
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "kafa.train.follower", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C goes to the leader, which stops the team in step.
    ) as process:
        yield process  # Leaving closes its input, which ends it.
