import copy
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import (
    IS_WINDOWS,
    ROOT,
    SHEBANG,
    START_A_CHILD,
    assert_no_process_is_left,
    random_views,
    running_processes,
    wait_until,
)
from kafa.agents import load_agent
from kafa.agents.external import program
from kafa.configs.errors import BadInput
from kafa.envs.position import parse_position
from kafa.eval.arena import measure_margin

EXAMPLES = ROOT / "examples" / "agents"


@pytest.fixture
def view():
    return next(random_views())


@pytest.fixture(autouse=True)
def little_patience(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(program, "START_SECONDS", 0)
    monkeypatch.setattr(program, "EXIT_SECONDS", 0.3)


def name_of(code):
    """Of a program that runs this code, in which `say` writes bytes."""
    start = f"{SHEBANG}import os, sys, time\ndef say(data): return os.write(1, data)\n"
    Path("my bot").write_text(start + code, "utf-8")
    return f"exec:'{Path.cwd() / 'my bot'}'"


@pytest.mark.parametrize(
    "answer", ["QS", "qs", "43", " Q♠ \r", "\n\nQS", '"QS"', '{"card": "QS"}', "\ufeffQS"]
)
def test_reads_a_card_however_it_is_printed(view, answer):
    with load_agent(name_of(f"for line in sys.stdin: say({answer.encode()} + b'\\n')")) as agent:
        assert [agent.act(view), agent.act(view)] == [43, 43]


def test_one_process_gets_every_position_and_then_the_end_of_input(monkeypatch):
    monkeypatch.setattr(program, "EXIT_SECONDS", 60)
    views = list(random_views("spot"))
    code = (
        "lines = [say(b'2C\\n') and line for line in sys.stdin]\nopen('log', 'w').writelines(lines)"
    )
    with load_agent(name_of(code)) as agent:
        for view in views:
            agent.act(view)
    assert [parse_position(line) for line in Path("log").read_text().splitlines()] == views


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (r"say(b'hello\n')", "printed 'hello', which is not a card"),
        (r"say(b'\377\376\n')", "not a card"),
        (r"say(b'2C\n3C\n')", "one line a move"),
        (r"while True: say(b'y\n')", "not a card|more than 4,096 bytes"),
        (r"while True: say(b'\n' * 99)", "more than 4,096 bytes"),
        ("while True: say(bytes(999))", "more than 4,096 bytes"),
        ("sys.exit(3)", "exited with status 3"),
        ("subprocess.Popen(sleep); sys.exit(4)", "exited with status 4"),
        ("os.kill(os.getpid(), 9)", "with status 9" if IS_WINDOWS else "ended by signal 9"),
        pytest.param(
            "os.close(1)",
            "closed its output",
            marks=pytest.mark.skipif(IS_WINDOWS, reason="a venv's launcher holds the pipe open"),
        ),
        ("", "no answer within the move timeout of"),
        ("say(b'2C')", "newline and flush"),
    ],
)
def test_a_failing_program_is_explained_and_ended(view, code, message):
    agent = load_agent(name_of(f"{START_A_CHILD}{code}\ntime.sleep(600)"))
    agent.move_timeout = (5 if IS_WINDOWS else 1) if re.search("timeout|flush", message) else 60
    with pytest.raises(BadInput, match=message):
        agent.act(view)
    assert_no_process_is_left()


@pytest.mark.parametrize("ending", ["close", "forget"])
def test_no_child_outlives_the_agent(view, ending):
    agent = load_agent(name_of(rf"{START_A_CHILD}say(b'2C\n'); time.sleep(600)"))
    agent.act(view)
    assert len(running_processes()) == 2
    if ending == "close":
        agent.close()
        agent.close()
    else:
        del agent
    assert_no_process_is_left()


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_no_child_outlives_kafa(ending):
    name = name_of(f"{START_A_CHILD}input(); open('thinking', 'w'); time.sleep(600)")
    code = f"""if True:
        import os, signal, threading, time
        from kafa.agents import load_agent
        from kafa.envs import Game
        def press_ctrl_c():
            while not os.path.exists("ctrl-c"): time.sleep(0.02)
            signal.raise_signal(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=press_ctrl_c, daemon=True).start()
        load_agent({name!r}).act(Game().view())"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as kafa:
        try:
            wait_until(Path("thinking").exists)
            kafa.kill() if ending == "kill" else Path("ctrl-c").touch()
            assert_no_process_is_left()
        finally:
            kafa.kill()


def test_a_program_gets_the_seed(view):
    with load_agent(name_of("input(); print(os.environ['KAFA_SEED'])"), seed=17) as agent:
        assert agent.act(view) == 17


def test_a_copy_has_its_own_process(view):
    with load_agent(name_of("for n, _ in enumerate(sys.stdin): print(n, flush=True)")) as agent:
        assert [agent.act(view), agent.act(view)] == [0, 1]
        with copy.deepcopy(agent) as twin:
            assert [twin.act(view), agent.act(view)] == [0, 2]


def test_a_program_is_found_on_the_path_as_the_system_names_it(view, monkeypatch):
    name, text = ("mine.cmd", "@echo QS") if IS_WINDOWS else ("mine", "#!/bin/sh\necho QS")
    Path("tools").mkdir()
    Path("tools", name).write_text(text)
    Path("tools", name).chmod(0o755)
    monkeypatch.setenv("PATH", os.path.abspath("tools"), prepend=os.pathsep)
    for command in ("mine", os.path.join("tools", name)):
        with load_agent(f"exec:{command}") as agent:
            assert agent.act(view) == 43


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("exec:", "needs a command"),
        ("EXEC:no-such-program", "no such program"),
        ("exec:sh -c 'open", "No closing quotation"),
        (f"exec:{EXAMPLES / 'position.json'}", "make it executable"),
    ],
    ids=["empty", "missing", "quote", "not executable"],
)
def test_a_bad_command_is_refused_on_loading(name, message):
    with pytest.raises(BadInput, match=message):
        load_agent(name)


def test_the_python_example_beats_random():
    example = load_agent(f"{EXAMPLES / 'my_agent.py'}:MyAgent")
    assert measure_margin(example, load_agent("random"), deals=100, seed=0).low > 0


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_the_javascript_example_plays_as_the_python_one():
    python = load_agent(f"{EXAMPLES / 'my_agent.py'}:MyAgent")
    with load_agent(f"exec:node {shlex.quote(str(EXAMPLES / 'my_agent.js'))}") as javascript:
        for view in random_views(is_match=True):
            assert javascript.act(view) == python.act(view)
