import io
import subprocess
import sys

import pytest

from helpers import ROOT
from kafa import __version__
from kafa.cli.main import COMMANDS, main


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(kafa, command):
    status, out, _ = kafa(command, "--help")
    assert status == 0
    assert f"Usage: kafa {command}" in out


def test_version(kafa):
    assert kafa("--version") == (0, f"kafa {__version__}\n", "")


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("kafa.cli.main", {"numba", "numpy", "pydantic", "torch"}), ("kafa.envs", {"torch"})],
)
def test_light_imports_stay_light(module, heavy):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert not heavy & set(loaded.decode().split())


def test_a_lack_of_memory_is_one_message(kafa, monkeypatch):
    monkeypatch.setattr("kafa.cli.main.app", lambda *_, **__: bytearray(1 << 60))
    status, _, error = kafa("bench")
    assert (status, error.count("\n")) == (2, 1)
    assert "not enough memory" in error


def test_piped_text_is_utf8_whatever_the_code_page(monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    position = str(ROOT / "examples" / "agents" / "position.json")
    for agent in ("duck", "dağ♠"):
        with pytest.raises(SystemExit):
            main(["advise", position, "--agent", agent])
    assert "Q♠" in sys.stdout.buffer.getvalue().decode()
    assert "dağ♠" in sys.stderr.buffer.getvalue().decode()
