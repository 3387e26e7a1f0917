"""The search from Python: `LookAhead` holds its models, and `Outcomes` what its rollouts gave."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kafa.agents.logits import HasLogits, network_of
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import opponent_model_path, pretrained_path, rollout_policy_path
from kafa.agents.search.candidates import Moves
from kafa.agents.search.hidden_model import HiddenModel, beliefs_about
from kafa.agents.search.inference import PROPOSALS, TEMPERATURES, Judges
from kafa.agents.search.rollouts import Endings, Players, roll_out
from kafa.agents.search.search import Models
from kafa.agents.search.values import (
    Figures,
    margins_of,
    plays_for_match,
    values_of,
    win_chances_of,
)
from kafa.agents.search.win_chances import NO_PATHS, ScorePaths, score_paths
from kafa.configs.errors import BadInput
from kafa.envs.cards import PASS_SIZE
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.rng import Key
from kafa.envs.engine.scoring import MatchOutcomes, match_outcomes, points_in
from kafa.envs.engine.table import PASSING, InfoStates, rules_of
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike


@dataclass(frozen=True)
class LookAhead:
    """What a search needs: policies in several roles, and a hidden-card model.

    A policy is anything with `logits`. One that is not of our network is called in Python.
    """

    policy: HasLogits
    """It proposes the moves, and completes a pass."""
    hidden_model: HiddenModel
    rollout_policy: HasLogits
    """It plays our seat from there on."""
    opponent_model: HasLogits
    """It plays the rivals, unless they have played as the first judge would."""
    judges: tuple[HasLogits, HasLogits]
    """A strong player and an average one, who say how likely the rivals' choices were."""
    proposals: int = PROPOSALS
    """For each deal that policy inference keeps. More come closer to the true chances."""
    knows_rivals: bool = False
    """The opponent model is the rivals' own policy, and so plays them in every deal."""

    @classmethod
    def load(
        cls,
        rules: RulesLike = DEFAULT_RULES,
        *,
        policy: str | Path | None = None,
        hidden_model: str | Path | None = None,
    ) -> "LookAhead":
        """The shipped policies and model, or else those in files. `policy` plays every seat."""
        rules = Rules.load(rules)
        if policy:
            proposer = player = PolicyAgent.load(policy, rules)
        else:
            proposer = PolicyAgent.load(pretrained_path(rules))
            player = PolicyAgent.load(rollout_policy_path(rules))
        model = (
            HiddenModel.shipped(rules) if hidden_model is None else HiddenModel.load(hidden_model)
        )
        opponent = PolicyAgent.load(opponent_model_path(rules))
        return cls(proposer, model, player, player if policy else opponent, (player, opponent))

    @contextmanager
    def models_for(self, root: InfoStates) -> Iterator[Models]:
        """What the search's kernels take, for those that are called within the block."""
        roles = self.policy, self.rollout_policy, self.opponent_model, *self.judges
        # One policy in both roles moves in one batch.
        other = int(self.opponent_model is not self.rollout_policy)
        with ExitStack() as stack:
            policy, own, rival, strong, average = (
                stack.enter_context(network_of(role.logits)) for role in roles
            )
            judges = Judges((strong, average), TEMPERATURES, self.proposals)
            players = Players(policy, (own, rival), (other * self.knows_rivals, other), judges)
            yield Models(players, self.hidden_model.weights, paths_for(root))

    def roll_out(
        self, root: InfoStates, moves: Moves, key: Key, deals: int, first_deal: int = 0
    ) -> "Outcomes":
        """Play the moves of one info state out in the same deals. The policy completes a pass."""
        (info,) = root
        passed = int(info["passed"][info["turn"]]).bit_count()
        most = PASS_SIZE - passed if info["phase"] == PASSING else 1
        if not all(0 < move.bit_count() <= most and not move & ~info["legal"] for move in moves):
            raise BadInput("The moves to roll out must all be legal.")
        with self.models_for(root) as models:
            beliefs = beliefs_about(models.hidden, root)
            endings = roll_out(models.players, beliefs, moves, key, first_deal, deals)
        return Outcomes(root, moves, endings)


def paths_for(root: InfoStates) -> ScorePaths:
    """They take a moment to make, and a lone hand needs none."""
    return score_paths(rules_of(root[0])) if plays_for_match(root[0]) else NO_PATHS


def hand_points(info_states: InfoStates) -> int:
    """What the penalty cards cost together, under the rules that these info states share."""
    return points_in(info_states[0]["rules"], PENALTY_CARDS) if len(info_states) else 0


@dataclass(frozen=True)
class Outcomes:
    """K moves of one info state, played out in the same D deals. Each figure is (K, D)."""

    root: InfoStates
    moves: Moves
    endings: Endings

    def of(self, slots: list[int]) -> "Outcomes":
        return Outcomes(self.root, self.moves[slots], self.endings[slots])

    def margins(self) -> Figures:
        return margins_of(self.root, self.endings)

    def win_chances(self) -> Figures:
        return win_chances_of(self.root, self.endings, score_paths(rules_of(self.root[0])))

    def values(self) -> Figures:
        return values_of(self.root, self.endings, paths_for(self.root))

    def match(self) -> MatchOutcomes:
        """Where each ending leaves the match."""
        return match_outcomes(self.root[0]["rules"], self.root["totals"][0], self.endings["scores"])

    def loses_match(self) -> NDArray[np.bool_]:
        _, is_over, shares = self.match()
        return np.asarray(is_over & (shares[..., self.root["turn"][0]] == 0))
