"""Turns Ctrl-C and SIGTERM into a request that the loop heeds between updates."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


class StopRequest:
    signal_number: int | None = None

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        # A second Ctrl-C does not wait for the update to end.
        if self.signal_number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_number = number


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Every rank listens, since torchrun and schedulers signal them all."""
    request = StopRequest()
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.callback(signal.signal, number, signal.signal(number, request._receive))
        yield request
