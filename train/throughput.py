"""How fast the trainer runs, beside how fast this machine multiplies matrices."""

import tempfile
from time import perf_counter

import torch
from torch.utils.flop_counter import FlopCounterMode

from kafa.train.critic import has_fast_bfloat16
from kafa.train.distributed import ProcessGroup
from kafa.train.job import train
from kafa.train.learner import Learner
from kafa.train.ppo import ppo_update
from kafa.train.recipe import Recipe
from kafa.train.run import tuned_process

_MATRIX_SIZE = 1_024


def measure_throughput(seconds: float, workers: int, recipe: str = "strong") -> dict[str, float]:
    """Train with `recipe` for `seconds`, as `kafa train` would, in a throwaway folder."""
    # Validation is off the run's clock, so it would only keep the user waiting.
    brief = Recipe.load(recipe, minutes=seconds / 60, snapshots=1, validation_deals=2)
    with tempfile.TemporaryDirectory() as folder:
        result = train(brief, out=folder, workers=workers, device="cpu", progress=False)
    assert result is not None
    if result.stop_signal:
        raise KeyboardInterrupt
    speed = result.decisions / result.seconds
    with tuned_process():
        gflops = speed * _operations_per_decision(brief) / 1e9
        matmul_gflops = workers * _matmul_gflops(brief)
    return {
        "workers": workers,
        "bits": torch.finfo(_precision(brief)).bits,
        "decisions_per_second": speed,
        "gflops": gflops,
        "matmul_gflops": matmul_gflops,
        "share_of_matmul": gflops / matmul_gflops,
    }


def _operations_per_decision(recipe: Recipe) -> float:
    """Counted by torch over one update of self-play: playing, learning and the optimiser."""
    # Mixed precision pads its batches, which is no useful work.
    plain = recipe.model_copy(update={"opponents": {}, "mixed_precision": False})
    learner = Learner(plain, torch.device("cpu"))
    with FlopCounterMode(display=False) as counter:
        ppo_update(learner, {}, ProcessGroup())
    return float(counter.get_total_flops() / learner.counts.decisions)


def _precision(recipe: Recipe) -> torch.dtype:
    is_mixed = recipe.mixed_precision and has_fast_bfloat16(torch.device("cpu"))
    return torch.bfloat16 if is_mixed else torch.float32


def _matmul_gflops(recipe: Recipe) -> float:
    """One core's best rate on large matrices, in the precision that `recipe` trains in here."""
    matrix = torch.ones(_MATRIX_SIZE, _MATRIX_SIZE, dtype=_precision(recipe))
    fastest = float("inf")
    for _ in range(10):
        started = perf_counter()
        matrix @ matrix
        fastest = min(fastest, perf_counter() - started)
    return 2 * _MATRIX_SIZE**3 / fastest / 1e9
