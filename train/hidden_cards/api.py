"""`train_hidden`: the one call behind `kafa train-hidden`."""

import os
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput
from kafa.configs.files import check_outputs, user_path
from kafa.envs.engine.randomness import check_seed
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

DEFAULT_HANDS = 60_000
MAX_HANDS = 1_000_000_000


@dataclass(frozen=True)
class HiddenTrainingResult:
    model: Path
    rules: Rules
    hands: int
    positions: int
    seconds: float
    nats_per_card: float
    """The model's surprise at a hidden card's true holder, on hands that it never learnt from."""
    uniform_nats_per_card: float
    """The same, with every deal that the rules allow equally likely."""
    is_finished: bool

    def to_json(self) -> dict[str, Any]:
        plain = {"model": str(self.model), "rules": self.rules.model_dump()}
        return {"format_version": 1} | vars(self) | plain

    def summary(self) -> str:
        return (
            f"{'Trained' if self.is_finished else 'Stopped early, after training'} on "
            f"{self.hands:,} hands in {self.seconds / 60:.1f} minutes.\n"
            f"Surprise at a hidden card's holder: {self.nats_per_card:.3f} nats, "
            f"against {self.uniform_nats_per_card:.3f} with all deals equally likely.\n"
            f"Model: {self.model}"
        )


def train_hidden(
    out: str | Path,
    *,
    rules: RulesLike = DEFAULT_RULES,
    hands: int = DEFAULT_HANDS,
    seed: int = 0,
    init: str | Path | None = None,
    progress: bool = True,
) -> HiddenTrainingResult:
    """Train a hidden-card model on `hands` played in a mix of styles, into the new file `out`.

    `init` is a model file to start from, or `"shipped"`. Ctrl-C saves what has been learnt.
    """
    rules, seed = Rules.load(rules), check_seed(seed)
    hands = check_count("The number of hands", hands, MAX_HANDS)
    path = user_path(out)
    check_outputs([path])
    if os.path.lexists(path):
        raise BadInput(f"{out} exists, and a model is never overwritten: name a new file.")

    # Importing torch takes seconds, so it waits until the arguments have been checked.
    from kafa.eval.report.progress import progress_display
    from kafa.train.hidden_cards.learner import Learner

    learner, start = Learner(rules, hands, seed, init), time.monotonic()
    display = progress_display("hands", hands) if progress else nullcontext(lambda *_: None)
    try:
        with display as report:
            while learner.hands < hands:
                learner.learn_from_a_round()
                report(learner.hands, hands)
    except KeyboardInterrupt:
        if not learner.positions:
            raise
    seconds = time.monotonic() - start
    learner.model().save(path)
    return HiddenTrainingResult(
        path,
        rules,
        learner.hands,
        learner.positions,
        seconds,
        *learner.validate(),
        is_finished=learner.hands == hands,
    )
