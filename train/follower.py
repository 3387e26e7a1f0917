"""A training process that `kafa train` starts beside itself, one for each further core."""

import os
import pickle
import signal
import sys
import threading
from pathlib import Path

from kafa.agents.external.python_factory import users_code
from kafa.configs.errors import BadInput, within_memory
from kafa.configs.signals import STOP_SIGNALS
from kafa.train.distributed import (
    NETWORK,
    READY,
    SMALLER_RUN,
    ProcessGroup,
    TrainingStopped,
    choose_device,
    meet_locally,
)
from kafa.train.run import follow


def _exit_with_leader(lifeline: int) -> None:
    # The pipe closes however the leader ends, even under `kill -9`.
    os.read(lifeline, 1)
    os._exit(0)


def main(rank: str, size: str, folder: str, device: str) -> None:
    # Until the loop listens for them, stopping is left to the leader.
    for stop in STOP_SIGNALS:
        signal.signal(stop, signal.SIG_IGN)
    # On Windows, loading a native library hangs while a thread waits on standard input itself.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_exit_with_leader, args=[lifeline], daemon=True).start()
    os.write(sys.stdout.fileno(), READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        meet_locally(int(rank), int(size), Path(folder))
        with users_code("Copying the network"):
            network = pickle.loads(Path(folder, NETWORK).read_bytes())  # The leader wrote it.
        with within_memory(SMALLER_RUN):
            follow(ProcessGroup(int(rank), int(size)), choose_device(device), network)
    except BadInput as error:
        if not isinstance(error, TrainingStopped):  # The leader meets and reports those too.
            print(f"Worker {rank}: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    # Leaving first could cut off the last message to the leader.
    _exit_with_leader(lifeline)


if __name__ == "__main__":
    main(*sys.argv[1:])
