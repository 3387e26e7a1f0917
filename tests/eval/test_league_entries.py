"""A league keeps a pair only while it would come out the same, and keeps its deals secret."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from helpers import DATA, PROGRAM, SHEBANG, not_on_windows
from kafa.configs.errors import BadInput
from kafa.eval import RunFailed, bot_versions, run_tournament, to_html, to_json
from kafa.eval.bot_files import bots_in
from kafa.eval.league import League
from kafa.eval.tournament import TournamentRun

BOT = "class Bot:\n    def act(self, view): return view.legal[0]\n"
SHELL_BOT = 'while read -r line; do line=${line#*\'"legal": ["\'}; echo "${line%%\\"*}"; done\n'
NO_CARD = f"{SHEBANG}import sys\nfor line in sys.stdin: print('pass', flush=True)"
NEEDS_SH = not_on_windows("sh")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def play(bots="bots", **options):
    return run_tournament([bots, "duck"], **{"deals": 1, "out": "league"} | options)


def is_kept(bots="bots"):
    """Whether ada's pair with `duck` would be kept. Nothing is played."""
    job = TournamentRun.plan([bots, "duck"], deals=1, out="league").job
    names = [entrant.name for entrant in job.entrants]
    return bool(League(Path("league"), job).load((names.index("ada"), len(names) - 1), None))


@contextmanager
def changed(*names):
    before = {path: path.exists() and path.read_bytes() for path in map(Path, names)}
    write(dict.fromkeys(names, f"{BOT}# Changed."))
    yield
    for path, content in before.items():
        if content is not False:
            path.write_bytes(content)
        else:
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()


def outdating(*changes):
    """Those of the changes after which ada plays again. A + joins the files of one change."""
    found = []
    for change in changes:
        with changed(*change.split("+")):
            found += [change] * (not is_kept())
    assert is_kept()
    return found


READER = """
import glob, importlib, os
from pathlib import Path
Path("ağır" + "lık 1.json").read_text(encoding="utf-8")
Path(__file__).with_suffix(".out").read_text()
Path("../elsewhere/table").read_text()
importlib.import_module("bo" + "b")
import installed
os.path.exists("optional.json"), glob.glob("nets/*"), glob.glob("a.bin"), Path().resolve()
try:
    import faster
except ImportError:
    pass
class Bot:
    def act(self, view):
        Path(".lazy").read_text()
        with open("moves.txt", "a") as file:
            file.write(".")
        return view.legal[0]
"""


def test_a_python_bot_changes_with_whatever_it_read_or_looked_for(monkeypatch):
    read = ["bots/ağırlık 1.json", "bots/ada.out", "elsewhere/table", "bots/bob.py", "bots/.lazy"]
    read += ["site/installed.py"]
    write(dict.fromkeys([*read, "bots/nets/1", "bots/can.json"], "") | {"bots/ada.py": READER})
    monkeypatch.syspath_prepend(os.path.abspath("site"))
    play()
    missing = ["bots/optional.json", "bots/nets/2", "bots/a.bin", "bots/faster.py"]
    missing += ["site/faster/__init__.py"]
    unread = ["bots/can.json", "bots/moves.txt", "bots/late.py+bots/w9.npy", "bots/late/bot.py"]
    assert outdating("bots/ada.py", *read, *missing, *unread) == ["bots/ada.py", *read, *missing]
    shutil.move("bots", "moved")
    assert is_kept("moved")


def test_a_bot_with_a_native_library_changes_with_any_data_in_its_folder():
    start = "import os, safetensors\nos.path.exists('optional')\nopen('moves.csv', 'a').close()\n"
    write({"bots/ada.py": start + BOT, "bots/bob.py": BOT, "bots/data/.weights": ""})
    play()
    doubtful = ["bots/data/.weights", "bots/new.bin", "bots/late.py+bots/optional"]
    harmless = [
        "bots/bob.py",
        "bots/late.py+bots/w9.npy",
        "bots/moves.log",
        "bots/moves.csv",
        "notes",
    ]
    assert outdating(*doubtful, *harmless) == doubtful


@pytest.mark.parametrize(
    ("script", "doubtful", "harmless"),
    [
        (
            "bots/ada",
            ["bots/my weights", "bots/bob", "bots/late.py+bots/w9.npy"],
            ["bots/late.py", "bots/late.py+bots/late-weights.npy", "bots/late/bot.py"],
        ),
        (
            "bots/ada/bot",
            ["bots/ada/my weights", "bots/ada/new+bots/late.py"],
            ["bots/bob", "bots/late.py+bots/w9.npy", "bots/ada/moves.log"],
        ),
    ],
)
def test_a_program_changes_with_any_file_in_its_folder(script, doubtful, harmless):
    write({script: PROGRAM, "bots/bob": PROGRAM, doubtful[0]: ""})
    play()
    assert outdating(*doubtful, *harmless) == doubtful


def test_files_that_swap_contents_or_change_during_play_are_not_the_same():
    write({"bots/ada": PROGRAM, "bots/a": "0", "bots/b": "1"})
    play()
    write({"bots/a": "1", "bots/b": "0"})
    assert not is_kept()
    run_tournament(
        ["bots", "duck"], deals=2, out="long", on_progress=lambda *_: write({"bots/a": "2"})
    )
    write({"bots/a": "3"})
    assert play(deals=2, out="long").pairs_played == 1


def test_the_runs_own_files_change_no_bot_and_too_many_files_keep_no_pair(kafa, monkeypatch):
    write({"ada": PROGRAM})
    command = ["tournament", "./ada", "duck", "--deals", 1, "--out", "league", "--json", "r.json"]
    for played in (1, 0):
        kafa(*command)
        assert json.loads(Path("r.json").read_text())["pairs_played"] == played
    monkeypatch.setattr(bot_versions, "MAX_FILES", 1)
    write(dict.fromkeys("abc", ""))
    for _ in range(2):
        assert "Give it a folder of its own" in kafa(*command)[2]
        assert json.loads(Path("r.json").read_text())["pairs_played"] == 1


def test_a_pair_with_faults_is_not_clean_without_keep_going():
    write({"bots/ada": NO_CARD})
    assert play(keep_going=True).ranking[-1].agent.faults
    with pytest.raises(RunFailed, match=r"failed in deal 0 \(seating") as failure:
        play()
    assert str(json.loads(Path("league/league.json").read_text())["seed"]) not in str(failure.value)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("ada.py", f"import os\nos.environ['KEY']\n{BOT}"),
        ("ada", f"{SHEBANG}import os\nos.environ['KEY']\n{PROGRAM}"),
    ],
    ids=["python", "program"],
)
def test_a_bot_that_failed_to_start_is_tried_again(name, code, monkeypatch):
    write({f"bots/{name}": code})
    field, options = ["bots", "duck", "random"], {"deals": 1, "keep_going": True, "out": "league"}
    assert run_tournament(field, **options).ranking[-1].agent.retired
    if name == "ada":
        assert run_tournament(field, **options).pairs_played == 0
    monkeypatch.setenv("KEY", "")
    result = run_tournament(field, **options)
    assert (result.pairs_played, sum(each.agent.faults for each in result.ranking)) == (2, 0)


def test_a_missing_interpreter_costs_only_its_own_entry():
    write({"bots/ada": "#!/no/such/lisp\n", "bots/bob": PROGRAM})
    ada = play(keep_going=True).ranking[-1].agent
    assert (ada.name, ada.retired) == ("ada", True)
    assert "lisp': there is no such program" in ada.first_fault.reason


def test_a_tighter_time_limit_plays_again_the_pairs_that_might_break_it():
    write({"bots/ada": f"{SHEBANG}import time\ntime.sleep(0.1)\n{PROGRAM}"})
    assert [play(move_timeout=limit).pairs_played for limit in (600, 300, 1)] == [1, 0, 1]


@pytest.mark.parametrize("seed", [None, 918273645])
def test_a_league_keeps_its_seed_and_its_report_shows_no_deal(kafa, seed):
    write({"bots/ada": NO_CARD})
    first = play(seed=seed, keep_going=True)
    assert first.setup.seed == seed or first.setup.seed > 2**20
    assert to_json(first)["seed"] == first.setup.seed
    command = ["tournament", "bots", "duck", "--deals", 1, "--keep-going", "--out", "league"]
    for shown in (to_html(first), kafa(*command)[1]):
        assert "ada had" in shown
        assert str(first.setup.seed) not in shown
    assert not re.search(r"pass_direction|&#34;hand&#34;", to_html(first))
    again = play(keep_going=True)
    assert (again.setup.seed, again.pairs_played) == (first.setup.seed, 0)


def test_other_peoples_bots_get_a_drawn_seed_that_the_command_repeats():
    write({"bots/ada": PROGRAM})
    drawn = [play(out=None), play(out=None), play("bots/ada")]
    assert len({0, *(each.setup.seed for each in drawn)}) == 4
    assert f"tournament bots duck --rules maca-kizi --deals 1 --seed {drawn[0].setup.seed}" in (
        to_html(drawn[0])
    )
    assert play("random", out=None).setup.seed == 0


def test_entries_run_in_their_own_folders_however_windows_saved_them():
    reads = "open('weights').close()\n"
    program = f"\ufeff{SHEBANG}{reads}{PROGRAM}".replace("\n", "\r\n")
    write({"bots/ada/bot.py": reads + BOT, "bots/ada/weights": ""})
    write({"bots/bob/bot": program, "bots/bob/weights": ""})
    assert len(play().ranking) == 3


def test_an_executable_python_file_that_only_defines_a_class_is_no_program():
    heir = f"{SHEBANG}import _base\nclass Ada(_base.Bot): pass\n"
    write({"bots/_base.py": BOT, "bots/ada.py": heir, "bots/bob.py": f"{heir}_base.serve(Ada())"})
    for name in ("ada", "bob"):
        Path(f"bots/{name}.py").chmod(0o755)
    assert [agent.startswith("exec:") for *_, agent in bots_in(Path("bots"))] == [False, True]


@NEEDS_SH
@pytest.mark.parametrize("start", ["", "#!/bin/sh\n", "#!/usr/bin/env bash\n"])
def test_a_shell_script_from_windows_has_its_line_endings_named(start):
    write({"bots/ada.sh": (start + SHELL_BOT).replace("\n", "\r\n")})
    Path("bots/ada.sh").chmod(0o755)
    with pytest.raises(RunFailed, match=r"ada\.sh has Windows line endings"):
        play()


@NEEDS_SH
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_league_opens_whole_and_takes_a_late_entry(version):
    shutil.copytree(DATA / f"league-v{version}", "league")
    options = {"deals": 2, "keep_going": True, "out": "league"}
    result = run_tournament("league/bots", **options)
    assert (result.pairs_played, result.hands) == (0, 12)
    assert [each.agent.faults for each in result.ranking] == [0, 20]
    write({"league/bots/late.sh": SHELL_BOT})
    assert [run_tournament("league/bots", **options).pairs_played for _ in range(2)] == [2, 0]
    write({"league/bots/weights": ""})
    assert run_tournament("league/bots", **options).pairs_played == 3


def test_a_league_of_a_later_version_is_refused():
    write({"league/league.json": '{"format_version": 3}'})
    with pytest.raises(BadInput, match="format version 3, and this kafa reads 1 to 2"):
        play("random")
