import copy
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from helpers import ROOT, random_views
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
def little_patience(monkeypatch):
    monkeypatch.setattr(program, "START_SECONDS", 0)
    monkeypatch.setattr(program, "EXIT_SECONDS", 0.3)


@pytest.fixture
def witness(tmp_path):
    """Shell text that starts a lingering child, and a check that all its holders have gone."""
    pipe = tmp_path / "alive"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)

    def have_all_ended(seconds=10):
        return bool(select.select([reader], [], [], seconds)[0]) and os.read(reader, 1) == b""

    yield f"exec 3>{shlex.quote(str(pipe))}; trap '' TERM; sleep 60 >/dev/null & ", have_all_ended
    os.close(reader)


def shell_name(script):
    return f"exec:sh -c {shlex.quote(script)}"


@pytest.mark.parametrize(
    "answer",
    ["QS", "qs", "43", " Q♠ \\r", "\\n\\nQS", '"QS"', '{"card": "QS"}', "\\357\\273\\277QS"],
)
def test_reads_a_card_however_it_is_printed(view, answer):
    with load_agent(shell_name(f"while read line; do printf '{answer}\\n'; done")) as agent:
        assert [agent.act(view), agent.act(view)] == [43, 43]


def test_one_process_gets_every_position_and_then_the_end_of_input(tmp_path):
    log, views = tmp_path / "log", list(random_views("spot"))
    script = f'while read -r line; do echo "$line" >&3; echo 2C; done 3>{log}; echo end >>{log}'
    with load_agent(shell_name(script)) as agent:
        for view in views:
            agent.act(view)
    *lines, last = log.read_text().splitlines()
    assert [parse_position(line) for line in lines] == views
    assert last == "end"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo hello; sleep 60", "printed 'hello', which is not a card"),
        ("printf '\\377\\376\\n'; sleep 60", "not a card"),
        ("printf '2C\\n3C\\n'; sleep 60", "one line a move"),
        ("yes", "not a card|more than 4,096 bytes"),
        ("yes ''", "more than 4,096 bytes"),
        ("cat /dev/zero", "more than 4,096 bytes"),
        ("exit 3", "exited with status 3"),
        ("sleep 60 & exit 4", "exited with status 4"),
        ("kill -9 $$", "ended by signal 9"),
        ("exec >&-; sleep 60", "closed its output"),
        ("sleep 60", "no answer within the move timeout of 1 s"),
        ("printf 2C; sleep 60", "newline and flush"),
    ],
)
def test_a_failing_program_is_explained_and_ended(view, witness, script, message):
    start_child, have_all_ended = witness
    agent = load_agent(shell_name(start_child + script))
    agent.move_timeout = 1
    with pytest.raises(BadInput, match=message):
        agent.act(view)
    assert have_all_ended()


@pytest.mark.parametrize("ending", ["close", "forget"])
def test_no_child_outlives_the_agent(view, witness, ending):
    start_child, have_all_ended = witness
    agent = load_agent(shell_name(start_child + "echo 2C; sleep 60"))
    agent.act(view)
    assert not have_all_ended(0)
    if ending == "close":
        agent.close()
        agent.close()
    else:
        del agent
    assert have_all_ended()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
def test_no_child_outlives_kafa(witness, ending):
    start_child, have_all_ended = witness
    name = shell_name(start_child + "read line; echo thinking >&2; sleep 60")
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from kafa.agents import load_agent; from kafa.envs import Game\n"
        f"load_agent({name!r}).act(Game().view())"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as kafa:
        assert kafa.stderr.readline() == b"thinking\n"
        kafa.send_signal(ending)
        assert have_all_ended()


def test_a_program_gets_the_seed(view):
    with load_agent(shell_name("read line; echo $KAFA_SEED"), seed=17) as agent:
        assert agent.act(view) == 17


def test_a_copy_has_its_own_process(view):
    with load_agent(shell_name("n=0; while read line; do echo $n; n=$((n+1)); done")) as agent:
        assert [agent.act(view), agent.act(view)] == [0, 1]
        with copy.deepcopy(agent) as twin:
            assert [twin.act(view), agent.act(view)] == [0, 2]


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
