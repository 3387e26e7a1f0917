"""Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, which long work checks when safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # The last is Ctrl-Break, on Windows.
STOP_SIGNALS = [each for each in signal.Signals if each.name in _NAMES]


class StopRequest:
    signal_number: int | None = None

    def check(self) -> None:
        if self.signal_number:
            raise KeyboardInterrupt

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        # A second Ctrl-C does not wait, in case the work never comes back to look.
        if self.signal_number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_number = number


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN:
                    continue  # Under `nohup`, the work is meant to outlive its terminal.
                if (before := signal.signal(number, request._receive)) is not None:
                    cleanup.callback(signal.signal, number, before)
        yield request
