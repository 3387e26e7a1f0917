"""A training process that `kafa train` starts beside itself, one for each further core."""

import os
import signal
import sys
import threading
from pathlib import Path

from kafa.configs.errors import BadInput
from kafa.configs.signals import STOP_SIGNALS
from kafa.train.distributed import READY, Team, TrainingStopped, choose_device, meet_locally
from kafa.train.run.loop import follow


def _exit_with_leader() -> None:
    # The pipe closes however the leader ends, even under `kill -9`.
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main(rank: str, size: str, meeting_place: str, device: str) -> None:
    # Until the loop listens for them, stopping is left to the leader.
    for stop in STOP_SIGNALS:
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_leader, daemon=True).start()
    os.write(sys.stdout.fileno(), READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    meet_locally(int(rank), int(size), Path(meeting_place))
    try:
        follow(Team(int(rank), int(size)), choose_device(device))
    except BadInput as error:
        if not isinstance(error, TrainingStopped):  # The leader meets and reports those too.
            print(f"Worker {rank}: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    # Leaving first could cut off the last message to the leader.
    _exit_with_leader()


if __name__ == "__main__":
    main(*sys.argv[1:])
