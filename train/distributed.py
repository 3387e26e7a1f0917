"""Data-parallel training: the workers, their devices, and what they send each other.

Each worker plays its own share of the tables, and all sum their gradients over gloo. Rank 0, the
leader, is the user's own process, and alone touches the run's folder. It starts the others, its
followers, unless torchrun has.
"""

import logging
import os
import pickle
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from kafa.agents.external.python_factory import users_code
from kafa.configs.counts import check_count, torchrun_place, usable_cores
from kafa.configs.errors import BadInput, choose
from kafa.configs.processes import MAX_WORKERS, Parent, ProcessEnded, Worker

DEVICES = ("auto", "cpu", "cuda")

_MOST_WORKERS_BY_DEFAULT = 4  # Each holds its own copy of torch, so more is for the user to ask.
_SECONDS_FOR_A_CAUSE = 2.0


def choose_device(name: str, local_rank: int | None = None) -> torch.device:
    """`auto` is the CPU, since training on CUDA is unmeasured. With `cuda`, a card that works.

    Each of a machine's ranks gets its own card, and they share only if there are too few.
    """
    if choose("device", name, DEVICES) != "cuda":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise BadInput("The device cuda was asked for, but this torch finds no GPU.")
    rank = int(os.environ.get("LOCAL_RANK", "0")) if local_rank is None else local_rank
    device = torch.device("cuda", rank % torch.cuda.device_count())
    try:
        torch.cuda.set_device(device)
        # A card that this build has no kernels for is "available" until the first one runs.
        ones = torch.ones(8, 8, device=device)
        (ones @ ones).sum().item()
    except (AssertionError, RuntimeError) as error:
        raise BadInput(
            f"This torch cannot compute on {device}: {_first_line(error)}. "
            "Install a build of torch for that card, or train with --device cpu."
        ) from error
    return device


class WorkerStopped(BadInput):
    """The connection to another worker broke."""


class ProcessGroup:
    """One worker's end of the group. With a size of one, nothing is sent anywhere."""

    def __init__(
        self,
        rank: int = 0,
        size: int = 1,
        followers: Sequence[Worker] = (),
        leader: Parent | None = None,
    ) -> None:
        self.rank, self.size, self._followers, self._leader = rank, size, followers, leader

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def share_of(self, count: int) -> int:
        """One worker's share, rounded up."""
        return max(1, -(-count // self.size))

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` with its sum over all workers."""
        if self.size > 1:
            with self._connection():
                dist.all_reduce(tensor)
        return tensor

    def sum_of(self, *numbers: float) -> list[float]:
        """Each number, summed over all workers."""
        return self.all_reduce(torch.tensor(numbers, dtype=torch.float64)).tolist()

    def broadcast(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` with the leader's."""
        if self.size > 1:
            with self._connection():
                dist.broadcast(tensor, 0)
        return tensor

    def broadcast_bytes(self, content: bytes = b"") -> bytes:
        size = int(self.broadcast(torch.tensor(len(content))))
        buffer = bytearray(content if self.is_leader else size)
        self.broadcast(torch.frombuffer(buffer, dtype=torch.uint8))
        return bytes(buffer)

    @contextmanager
    def _connection(self) -> Iterator[None]:
        # Ctrl-C cannot end a wait in gloo, and on Windows nor does a worker's death. So the leader
        # does its waiting on the followers' pipes.
        if self._leader:
            self._leader.send(None)
        if cause := _first_failure(self._followers, timeout=None):
            raise WorkerStopped(cause)
        try:
            yield
        except RuntimeError as error:
            traceback.clear_frames(error.__traceback__)  # They hold the group, and so its port.
            cause = _first_failure(self._followers, _SECONDS_FOR_A_CAUSE)
            raise WorkerStopped(cause or "Another training process stopped.") from error


@contextmanager
def torchrun_group() -> Iterator[ProcessGroup]:
    with _starting_gloo(" Check GLOO_SOCKET_IFNAME, if it is set."):
        dist.init_process_group("gloo")
    try:
        yield ProcessGroup(dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()


@contextmanager
def lead_group(
    workers: int | None,
    device: torch.device,
    follow: Callable[..., None],
    pickle_arguments: Callable[[], Sequence[bytes]],
) -> Iterator[ProcessGroup]:
    """The leader's end. Each follower that it starts runs `follow(group, device, *arguments)`.

    If followers cannot start and the user did not ask for any, the leader trains alone.
    """
    default = 1 if device.type == "cuda" else min(usable_cores(), _MOST_WORKERS_BY_DEFAULT)
    size = check_count(
        "The number of workers", default if workers is None else workers, MAX_WORKERS
    )
    with ExitStack() as cleanup:
        group = ProcessGroup()
        if torchrun_place():
            group = cleanup.enter_context(torchrun_group())
        elif size > 1:
            try:
                group = cleanup.enter_context(
                    _local_group(size, device, follow, pickle_arguments())
                )
            except BadInput as cause:
                if workers is not None:
                    raise BadInput(f"{cause} Mend that, or train with --workers 1.") from cause
                logging.getLogger("kafa").warning(f"{cause} Training with one worker.")
        yield group


@contextmanager
def _local_group(
    size: int, device: torch.device, follow: Callable[..., None], arguments: Sequence[bytes]
) -> Iterator[ProcessGroup]:
    with ExitStack() as cleanup:
        try:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            # A group of one shows whether gloo starts, while nobody waits for another.
            _meet_locally(0, 1, folder / "trial")
            dist.destroy_process_group()
            task = size, folder / "ranks", device.type, follow, arguments
            followers = [
                cleanup.enter_context(Worker(_run_follower, rank, *task)) for rank in range(1, size)
            ]
        except OSError as error:
            raise BadInput(f"The training processes cannot be started: {error}.") from error
        if cause := _first_failure(followers, timeout=None):
            raise BadInput(cause)
        _meet_locally(0, size, folder / "ranks")
        cleanup.callback(dist.destroy_process_group)
        yield ProcessGroup(0, size, followers)


def _first_failure(followers: Sequence[Worker], timeout: float | None) -> str | None:
    """Reads each follower's next message, which is None or what went wrong."""
    for rank, follower in enumerate(followers, start=1):
        try:
            with suppress(TimeoutError):
                if cause := follower.receive(timeout):
                    return f"In worker {rank}: {cause}"
        except ProcessEnded as how:
            return f"Worker {rank} {how}."
    return None


def _run_follower(
    leader: Parent,
    rank: int,
    size: int,
    meeting_place: Path,
    device_type: str,
    follow: Callable[..., None],
    pickled: Sequence[bytes],
) -> None:
    try:
        device = choose_device(device_type, rank)
        with users_code("Copying the network or the loss"):
            arguments: list[Any] = [pickle.loads(each) for each in pickled]  # From the leader.
        leader.send(None)
        _meet_locally(rank, size, meeting_place)
        follow(ProcessGroup(rank, size, leader=leader), device, *arguments)
    except BadInput as error:
        leader.send(None if isinstance(error, WorkerStopped) else str(error))
        os._exit(1)  # At once, since the others learn of it by the broken connection.
    leader.receive()  # Leaving first could cut off the last message to the leader.


def _meet_locally(rank: int, size: int, meeting_place: Path) -> None:
    """Meet through a file and talk over loopback, so that no port faces the network."""
    with _starting_gloo():
        if not hasattr(dist.Backend, "LOOPBACK"):
            dist.Backend.register_backend("loopback", _gloo_on_loopback, devices=["cpu", "cuda"])
        store = dist.FileStore(str(meeting_place), size)  # type: ignore[attr-defined]
        dist.init_process_group("loopback", store=store, rank=rank, world_size=size)


def _gloo_on_loopback(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    """By its address, since each system has another name for that interface."""
    gloo: Any = vars(dist)["ProcessGroupGloo"]
    options = gloo._Options()
    options._devices, options._timeout = [gloo.create_device(hostname="127.0.0.1")], timeout
    return gloo(store, rank, size, options)


@contextmanager
def _starting_gloo(advice: str = "") -> Iterator[None]:
    try:
        if not (dist.is_available() and dist.is_gloo_available()):
            raise RuntimeError("this torch is built without it")
        # Tracing a network imports this module, whose default arguments would keep a running
        # group and its port for good. So it is imported first.
        import_module("torch.distributed.nn")
        yield
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        raise BadInput(
            f"The training processes cannot talk to each other, as gloo failed to start: "
            f"{_first_line(error)}.{advice}"
        ) from error


def _first_line(error: Exception) -> str:
    """Of torch's message, less the place in its C++ source."""
    return str(error).strip().partition("\n")[0].rpartition("] ")[2].rstrip(".")
