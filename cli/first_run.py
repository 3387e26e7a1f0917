"""A quicker first run: a second core compiles some of the kernels that a command needs.

The command goes on as usual, and finds those ready when it comes to them. The two share numba's
cache on disk, and neither compiles what the other has begun (see engine/jit.py). The steps below
call their kernels on empty arrays where they can, so as to compile nothing that comes before them.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from kafa.configs.counts import torchrun_place, usable_cores
from kafa.configs.errors import BadInput

if TYPE_CHECKING:
    from kafa.configs.processes import Parent
    from kafa.envs.engine.table import InfoStates

Step = Callable[[], None]


@contextmanager
def compiling_ahead(steps: Sequence[Step]) -> Iterator[None]:
    """Run `steps` in a worker, as soon as a kernel turns out not to be in the cache."""
    from numba.core import event

    from kafa.configs.processes import Worker
    from kafa.envs.engine.jit import is_ours
    from kafa.envs.engine.rng import derive

    class StartsWorker(event.Listener):
        is_wanted = bool(steps) and usable_cores() > 1 and not torchrun_place()

        def on_start(self, started: Any) -> None:
            if self.is_wanted and is_ours(started) and started.data["dispatcher"].stats.cache_path:
                self.is_wanted = False
                with suppress(OSError, BadInput):  # The command then compiles them itself.
                    cleanup.enter_context(Worker(_run, steps))

        def on_end(self, ended: Any) -> None:
            pass

    with ExitStack() as cleanup, event.install_listener("numba:compile", StartsWorker()):
        derive(0, 0)  # Every command needs it, and so the worker starts at once.
        gc.freeze()  # Collecting numba's objects would take a third of a second at exit.
        yield


def _run(_parent: "Parent", steps: Sequence[Step]) -> None:
    for step in steps:
        step()


def steps_for(agents: Iterable[str]) -> list[Step]:
    """What these agents need. A name that is not a built-in one's adds nothing."""
    names = {name.rpartition("=")[2].partition("@")[0].strip().lower() for name in agents}
    steps = [heuristic] if names & {"heuristic", "shooter"} else []
    searches = [search] if "expert" in names else []
    if names & {"pretrained", "expert", "easy", "medium", "hard"}:
        return [*steps, policy_layers, v2_features, *searches]
    return [*steps, policy_layers] if "pretrained-v1" in names else steps


def heuristic() -> None:
    import numpy as np

    from kafa.agents.heuristic.agent import HeuristicAgent

    HeuristicAgent().act_batch(_no_info_states(), np.zeros(0, np.int64))


def benchmark() -> None:
    from kafa.eval import evaluate

    evaluate("random", "random", deals=1)


def policy_layers() -> None:
    import numpy as np

    from kafa.agents.logits import Network, policy_cards
    from kafa.agents.nets.compiled import write_logits
    from kafa.agents.nets.features.batch import Features
    from kafa.agents.nets.linear import pack_layers

    rows, indices = np.zeros((0, 1), np.float32), np.zeros(0, np.int64)
    weights = pack_layers([(np.zeros((1, 1), np.float32), None)] * 9)
    write_logits(weights, 0, Features(rows, rows, rows[..., None], rows, indices, indices), rows)
    policy_cards(Network(0, weights), _no_info_states(), 0.0, indices)


def v2_features() -> None:
    import numpy as np

    from kafa.agents.nets.features.beliefs import write_beliefs
    from kafa.agents.nets.features.match import write_deltas

    rows = np.zeros((0, 1), np.float32)
    write_deltas(_no_info_states(), rows, 0, rows, 0)
    write_beliefs(_no_info_states(), rows, rows[..., None], 0, rows, 0)


def search() -> None:
    import numpy as np

    from kafa.agents.search.rollouts import ENDING
    from kafa.agents.search.search import could_be_best, leads_clearly
    from kafa.agents.search.values import values_of
    from kafa.agents.search.win_chances import NO_PATHS
    from kafa.envs.game import Game

    values = values_of(Game().view().info_states(), np.zeros((1, 1), ENDING), NO_PATHS)
    could_be_best(values, np.ones(1), 1)
    leads_clearly(values)


def purposes() -> None:
    from kafa.agents.purpose import purpose_of
    from kafa.envs.game import Game

    view = Game().view()
    purpose_of(view, view.legal[:1])


def _no_info_states() -> "InfoStates":
    from kafa.envs.engine.table import InfoStates, new_tables
    from kafa.envs.rules import Rules

    return InfoStates(new_tables(Rules(), 0))
