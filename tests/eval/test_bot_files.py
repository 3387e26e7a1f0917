from pathlib import Path

import pytest

from kafa.eval.bot_files import bots_in

BOT = "class Bot:\n    def act(self, view): return view.legal[0]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
        Path(name).chmod(0o755 if text.startswith("#!") else 0o644)


def test_a_folder_enters_each_bot_under_a_short_name(caplog):
    files = {
        "ayşe.py": f"import cards\nWEIGHTS = 'net.onnx'\n{BOT}",
        "broken.py": "class Bot(:",
        "can/bot.py": "from strategy import Bot",
        "can/strategy.py": BOT,
        "deniz/player.js": "require('./cards')",
        "deniz/cards.js": "",
        "my program": "#!/bin/sh",
        "script.py": "#!/usr/bin/env python3\nimport sys",
        "trained/policy.safetensors": "",
        "update-12.safetensors": "",
        "zeki.py": f"WEIGHTS = 'ağır lık.onnx'\n{BOT}",
        # None of these is a bot.
        "cards.py": "class Card: pass",
        "net.onnx": "",
        "ağır lık.onnx": "",
        "zeki.safetensors": "",
        "notes.py": "print('notes')",
        "README.md": "",
        "_draft.py": BOT,
        "__MACOSX/._can": "",
        "slides/week-1.pdf": "",
    }
    write({f"bots/{name}": text for name, text in files.items()})
    assert {name: agent for name, _, agent in bots_in(Path("bots"))} == {
        "ayşe": "bots/ayşe.py",
        "broken": "bots/broken.py",
        "can": "bots/can/bot.py",
        "deniz": "exec:node ./bots/deniz/player.js",
        "my program": "exec:'./bots/my program'",
        "script": "exec:./bots/script.py",
        "trained": "./bots/trained",
        "update-12": "bots/update-12.safetensors",
        "zeki": "bots/zeki.py",
    }
    assert [message.split()[5] for message in caplog.messages] == ["bots/notes.py,", "bots/slides,"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"README.md": ""}, "There is no bot in bots."),
        ({"a.py": BOT, "a.sh": ""}, "'a' is named twice, for bots/a.py and exec:sh ./bots/a.sh"),
        ({"duck.py": BOT}, "'duck' is named twice"),
        ({"two.py": BOT + BOT.replace("Bot", "Other")}, "has 2 agent classes: Bot, Other"),
    ],
)
def test_a_bad_folder_gets_one_message_and_replaces_no_file(kafa, files, message):
    write({f"bots/{name}": text for name, text in files.items()} | {"result.json": "precious"})
    status, printed, error = kafa("tournament", "duck", "bots", "--json", "result.json")
    assert (status, printed, error.count("Error"), "Traceback" in error) == (2, "", 1, False)
    assert message in error
    assert Path("result.json").read_text() == "precious"


def test_a_bots_own_folder_is_that_bot(kafa):
    write({"bots/ali/bot.py": BOT, "bots/can/main.py": BOT})
    assert "A: bots/ali |" in kafa("eval", "bots/ali/", "--deals", 1)[1]
    assert "bots holds 2 bots" in kafa("eval", "bots")[2]


def test_a_script_is_entered_rather_than_the_run_files_beside_it():
    write({"bots/ada/mine.py": BOT, "bots/ada/policy.safetensors": ""})
    write({"bots/can/bot.js": "", "bots/can/metrics.jsonl": ""})
    write({"bots/run/net.py": "class Net: pass", "bots/run/policy.safetensors": ""})
    agents = [agent for _, _, agent in bots_in(Path("bots"))]
    assert agents == ["bots/ada/mine.py", "exec:node ./bots/can/bot.js", "./bots/run"]
