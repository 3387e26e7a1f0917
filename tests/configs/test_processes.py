import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from helpers import START_A_CHILD, assert_no_process_is_left, running_processes
from kafa.configs.errors import BadInput
from kafa.configs.processes import Process, ProcessEnded, Worker

WORK = f"""
import os, sys

def echo(parent, greeting):
    print("noise", sys.stdin.read())
    parent.send(greeting)
    while True:
        parent.send(parent.receive())

def leave(parent, status):
    os._exit(status)

def spin(parent):
    "Starts a child, and never lets go of the interpreter's lock."
    exec({START_A_CHILD!r})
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


def test_messages_of_any_size_pass_whatever_the_worker_prints(work, capfd):
    with Worker(work.echo, "hello") as worker:
        assert worker.receive() == "hello"
        with pytest.raises(TimeoutError):
            worker.receive(0.01)
        for message in (None, os.urandom(1 << 20)):
            worker.send(message)
            assert worker.receive() == message
        worker.close(60)
    assert [*map(str.split, capfd.readouterr())] == [[], ["noise"]]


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
    code = "import os; os.write(1, (input() + os.environ['NAME']).encode())"
    with Process([sys.executable, "-c", code], {"NAME": "kafa"}) as process:
        process.write(b"hello \n")
        assert process.read() == b"hello kafa"


def test_a_frozen_app_is_not_started_again_as_a_worker(work, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(BadInput, match="frozen app"):
        Worker(work.leave, 0)


def test_ctrl_c_ends_a_wait_and_closing_a_worker_ends_all_that_it_started(work):
    with Worker(work.nest) as worker:
        worker.receive()
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            worker.receive()
        assert len(running_processes()) == 2
    assert_no_process_is_left()


def test_nothing_outlives_a_killed_script_which_needs_no_main_guard(work):
    Path("script.py").write_text(
        "import work\n"
        "from kafa.configs.processes import Worker\n"
        "worker = Worker(work.nest)\n"
        "print(worker.receive(), flush=True)\n"
        "worker.receive()\n"
    )
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE) as script:
        try:
            assert script.stdout.readline().strip() == b"spinning"
            assert len(running_processes()) == 2
        finally:
            script.kill()
    assert_no_process_is_left()
