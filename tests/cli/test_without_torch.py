"""Playing with our own networks imports no torch."""

import subprocess
import sys

from helpers import DATA, ROOT

PROGRAM = """
import io, runpy, sys

class NoTorch:
    def find_spec(self, name, *_):
        assert name != "torch", "torch was imported"

sys.meta_path.insert(0, NoTorch())
policy, position = sys.argv[1:]
for command in [
    ["eval", "expert@2", "--vs", "medium", "--deals", "1", "--record", "hands.jsonl"],
    ["compare", policy, "pretrained-v1", "--vs", "pretrained@1", "--deals", "2"],
    ["tournament", "pretrained", "easy", "--deals", "2"],
    ["advise", position, "--agent", "expert@2"],
    ["review", "hands.jsonl", "--player", "expert@2", "--deals", "4"],
    ["bot", "pretrained"],
]:
    sys.argv[1:] = command
    try:
        runpy.run_module("kafa", run_name="__main__")
    except SystemExit as stop:
        assert not stop.code, command

import gymnasium, kafa.envs, kafa.play.app, kafa.play.server
gymnasium.make("kafa/Hearts-v0", opponents="pretrained").reset(seed=0)
"""


def test_no_command_that_plays_imports_torch(tmp_path):
    given = DATA / "v2-policy-v1.safetensors", ROOT / "examples" / "agents" / "position.json"
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *given],
        cwd=tmp_path,
        input=(DATA / "position-v1.json").read_text("utf-8"),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
