import logging
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from kafa.configs.processes import collect_garbage_rarely

collect_garbage_rarely()

# Seeded and quick. No deadline, since the first example may compile kernels.
settings.register_profile(
    "kafa",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("kafa")

# A suite that is started in the background ignores Ctrl-C, and its child processes would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_logger():
    """Otherwise what a test sees logged would depend on the tests before it.

    The command line sets the logger up, and whichever test first needs a kernel hears it compile.
    """
    logger = logging.getLogger("kafa")
    logger.setLevel(logging.NOTSET)
    logger.handlers, logger.filters = [], [lambda record: record.module != "jit"]


@pytest.fixture
def samples():
    """The folder of other engines' hands, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("../shared/samples is absent")
    return folder


@pytest.fixture
def kafa(capsys):
    """Runs the command line in this process; gives (exit status, stdout, stderr)."""
    from kafa.cli.main import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run
