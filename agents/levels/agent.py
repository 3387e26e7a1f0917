"""A policy that plays at a level from 0, which is easy, to 1, which is the policy at its best."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, sights_to_act
from kafa.agents.levels.judgement import candidate_logits
from kafa.agents.levels.memory import as_remembered
from kafa.agents.levels.sharpness import HasLogits, sharpness_of
from kafa.agents.policy.card_choice import choose_cards
from kafa.envs.cards import NUM_CARDS
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import Cards, Sights
from kafa.envs.rules import Rules
from kafa.envs.view import View

DOUBT_WITH_MOON, DOUBT_WITHOUT_MOON = 1.13, 1.81
"""Easy's doubt, in units of the policy's sharpness. With no moons to miss, it takes more.

`python -m kafa.export.calibration` finds the values that put easy level with `heuristic`.
"""

_FADING = 12.0  # An ordinary trick is gone three tricks later.


class Faults(NamedTuple):
    doubt: float
    """The temperature at which it draws among the cards that it considers."""
    fading: float
    """How fast it forgets tricks."""
    moon_blindness: float
    """The share of hands in which it neither shoots a moon nor sees one coming."""

    def at(self, level: float) -> "Faults":
        """Easy's faults, shrunk for a higher level."""
        # Half of the faults cost more than half of the strength, so medium gets a little less.
        share = (1 - level) * (1 - level / 4)
        return Faults(*(fault * share for fault in self))


def easy_faults(policy: HasLogits, rules: Rules) -> Faults:
    doubt = DOUBT_WITHOUT_MOON if rules.moon == "none" else DOUBT_WITH_MOON
    return Faults(round(doubt * sharpness_of(policy, rules), 8), _FADING, 1.0)


class LevelAgent(BuiltInAgent):
    """Asks `policy` about the position as it remembers it, and may then misjudge a close choice."""

    def __init__(self, policy: HasLogits, faults: Faults, seed: int = 0) -> None:
        super().__init__(seed)
        self.faults, self._policy = faults, policy
        self.path, self.sha256 = getattr(policy, "path", None), getattr(policy, "sha256", None)

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        return choose_cards(sights, self._weigh, self.faults.doubt, draws)

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """How likely this level is to choose each of the 52 cards."""
        legal = sorted(set(view.legal))
        logits = self._weigh(sights_to_act(view))[0, : len(legal)].astype(np.float64)
        weights = np.exp((logits - logits.max()) / max(self.faults.doubt, 1e-30))
        probabilities = np.zeros(NUM_CARDS, np.float32)
        probabilities[legal] = weights / weights.sum()
        return probabilities

    def _weigh(self, sights: Sights) -> NDArray[np.float32]:
        logits = self._policy.logits(as_remembered(sights, self.faults.fading))
        return candidate_logits(sights, logits, self.faults.moon_blindness)
