import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

from kafa.configs.processes import Process, ProcessEnded, Worker

WORK = """
import os, signal, subprocess, sys

def echo(parent, greeting):
    print("noise", sys.stdin.read())
    parent.send(greeting)
    while True:
        parent.send(parent.receive())

def leave(parent, status):
    os._exit(status)

def spin(parent):
    "Starts a child that holds the FIFO open, and never lets go of the interpreter's lock."
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "60"], stdout=open("alive", "w"))
    parent.send("spinning")
    sum(range(10**15))

def nest(parent):
    from kafa.configs.processes import Worker
    worker = Worker(spin)
    parent.send(worker.receive())
    worker.receive()
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "work.py").write_text(WORK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("work")
    del sys.modules["work"]


@pytest.fixture
def have_all_ended(work):
    """Whether all that opened the FIFO `alive` have gone, within so many seconds."""
    os.mkfifo("alive")
    reader = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    yield lambda seconds: bool(select.select([reader], [], [], seconds)[0])
    os.close(reader)


def test_messages_of_any_size_pass_whatever_the_worker_prints(work, capfd):
    with Worker(work.echo, "hello") as worker:
        assert worker.receive() == "hello"
        with pytest.raises(TimeoutError):
            worker.receive(0.01)
        for message in (None, os.urandom(1 << 20)):
            worker.send(message)
            assert worker.receive() == message
        worker.close(60)
    assert capfd.readouterr() == ("", "noise \n")


def test_what_python_prints_as_it_starts_is_no_message(work, tmp_path, monkeypatch, capfd):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome!', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Worker(work.echo, "hello") as worker:
        assert worker.receive(60) == "hello"
    assert "Welcome!" in capfd.readouterr().err


def test_a_worker_that_has_gone_says_how(work):
    with Worker(work.leave, 3) as worker, pytest.raises(ProcessEnded, match="with status 3"):
        worker.receive()


def test_a_command_gets_its_environment():
    with Process(["sh", "-c", "read word; echo $word $NAME"], {"NAME": "kafa"}) as process:
        process.write(b"hello\n")
        assert process.read() == b"hello kafa\n"


def test_closing_a_worker_ends_all_that_it_started(work, have_all_ended):
    with Worker(work.nest) as worker:
        worker.receive()
        assert not have_all_ended(0)
    assert have_all_ended(10)


def test_nothing_outlives_a_killed_script_which_needs_no_main_guard(have_all_ended):
    Path("script.py").write_text(
        "import work\n"
        "from kafa.configs.processes import Worker\n"
        "worker = Worker(work.nest)\n"
        "print(worker.receive(), flush=True)\n"
        "worker.receive()\n"
    )
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE) as script:
        try:
            assert script.stdout.readline() == b"spinning\n"
            assert not have_all_ended(0)
        finally:
            script.kill()
    assert have_all_ended(10)
