import sys
import time

import pytest
from numba.core import event
from numba.core.dispatcher import Dispatcher

from kafa.agents import load_agent
from kafa.cli import first_run
from kafa.envs import Game
from kafa.envs.engine.rng import derive
from kafa.eval import evaluate


def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("kafa.")]
    kernels = {x for module in modules for x in vars(module).values() if isinstance(x, Dispatcher)}
    return {(kernel, signature) for kernel in kernels for signature in kernel.signatures}


def test_the_steps_compile_only_what_the_commands_need():
    load_agent("expert@2").act(Game(pass_direction="hold").view())
    load_agent("expert@2").act(Game(pass_direction="left").view())
    evaluate("random", "heuristic", deals=1)
    needed = signatures()
    for step in [
        first_run.benchmark,
        *first_run.steps_for(["expert", "heuristic"]),
    ]:
        step()
    assert signatures() == needed


@pytest.mark.parametrize(
    ("agents", "steps"),
    [
        (["duck", "bot.py"], []),
        (["Old=Pretrained-v1@2", "shooter"], ["heuristic", "policy_layers"]),
        (["expert@8"], ["policy_layers", "v2_features", "search"]),
    ],
)
def test_the_steps_follow_from_the_agents_names(agents, steps):
    assert [step.__name__ for step in first_run.steps_for(agents)] == steps


def test_the_worker_starts_only_once_a_kernel_is_compiled(tmp_path, monkeypatch):
    monkeypatch.setattr(first_run, "usable_cores", lambda: 2)
    with monkeypatch.context() as patch:
        patch.setattr("kafa.configs.processes.Worker", None)
        with first_run.compiling_ahead([print]):
            pass

    done, deadline = tmp_path / "done", time.monotonic() + 60
    with first_run.compiling_ahead([done.touch]):
        with event.trigger_event("numba:compile", {"dispatcher": derive}):
            pass
        while not done.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
    assert done.exists()
