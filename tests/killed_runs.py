"""Leaves a run folder as `kill -9` does."""

import subprocess
import sys
import time

from kafa.train.folder import RunFolder

_ALWAYS_SAVING = """
from kafa.cli.main import main
from kafa.train import logging, run
run.CHECKPOINT_EVERY_SECONDS = 0
logging.RunLog.draw_curve = lambda _: None
main()
"""


def killed_run(recipe, home, workers):
    """Trains in `home / "run"`, and kills the leader when it has three checkpoints."""
    (home / "recipe.toml").write_text(recipe.to_toml())
    folder = RunFolder(home / "run")
    command = [sys.executable, "-c", _ALWAYS_SAVING, "train", home / "recipe.toml"]
    with subprocess.Popen(
        [*command, "--out", folder.path, "--workers", str(workers)], stderr=subprocess.PIPE
    ) as process:
        while len(folder.checkpoints()) < 3:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.kill()
        # Workers share this pipe, so it closes only when they have gone too.
        process.communicate(timeout=120)
    return folder
