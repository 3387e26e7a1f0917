"""Plays moves out to the end of the hand, by a policy, in deals that fit what a seat has seen."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kafa.agents.policy.agent import PolicyAgent
from kafa.agents.policy.pretrained import pretrained_path, quickest_path
from kafa.agents.search.hidden.beliefs import Beliefs
from kafa.agents.search.hidden.model import HiddenModel
from kafa.agents.search.moves import (
    Moves,
    Priors,
    card_priors,
    finish_passes,
    likely_moves,
    set_aside,
)
from kafa.agents.search.outcomes import ENDING, NO_ENDING, Outcomes, read_endings
from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_SEATS, PASS_SIZE
from kafa.envs.engine.cardsets import count, lowest, without_lowest
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import PASSING, Indices, Sights, Tables, conceal
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.running.finishing import finish_hands

_CHUNK = 2048  # Tables played at once: enough for large batches, few enough for the cache.


@dataclass(frozen=True)
class LookAhead:
    """Two policies and a hidden-card model. All the sights of one call must share their rules."""

    policy: PolicyAgent
    """It proposes the moves, and completes a pass."""
    hidden_model: HiddenModel
    rollout_policy: PolicyAgent
    """It plays every seat from there on."""

    @classmethod
    def load(
        cls,
        rules: RulesLike = DEFAULT_RULES,
        *,
        policy: str | Path | None = None,
        hidden_model: str | Path | None = None,
    ) -> "LookAhead":
        """The shipped policies and model, or else those in the files given."""
        rules = Rules.load(rules)
        if policy:
            proposer = player = PolicyAgent.load(policy, rules)
        else:
            proposer = PolicyAgent.load(pretrained_path(rules))
            player = PolicyAgent.load(quickest_path(rules))
        if hidden_model is None:
            return cls(proposer, HiddenModel.shipped(rules), player)
        return cls(proposer, HiddenModel.load(hidden_model), player)

    def priors(self, sights: Sights) -> Priors:
        """(S, 52): the policy's probability for each card."""
        return card_priors(self.policy, sights)

    def likely_moves(self, sights: Sights, most: int) -> tuple[Moves, Priors]:
        """The policy's own move, then its next likeliest. Equivalent cards come once."""
        return likely_moves(self.policy, sights, most)

    def beliefs(self, sights: Sights) -> Beliefs:
        return Beliefs.about(sights, self.hidden_model)

    def roll_out(
        self, sights: Sights | Beliefs, moves: Moves, keys: Keys, deals: int, first_deal: int = 0
    ) -> Outcomes:
        """Play each sight's moves out in the same deals. The policy completes a short pass.

        A deal follows from its sight, that sight's key and its number, counted from `first_deal`.
        `beliefs(sights)` may stand for sights that are rolled out more than once.
        """
        beliefs = sights if isinstance(sights, Beliefs) else self.beliefs(sights)
        if not (len(moves) == len(keys) == len(beliefs.sights) and _fit(beliefs.sights, moves)):
            raise BadInput("Each sight needs a key and a row of moves, all of them legal.")
        endings = np.full((*moves.shape, deals), NO_ENDING)
        sights_at_once = max(_CHUNK // max(deals, 1), 1)
        for start in range(0, len(keys), sights_at_once):
            rows = slice(start, start + sights_at_once)
            part = beliefs.of(rows)
            for done in range(0, deals, _CHUNK):
                size = min(_CHUNK, deals - done)
                tables = part.sample(keys[rows], size, first_deal + done)
                owners = np.repeat(np.arange(len(part.sights)), size)
                ended = self.play_moves(part.sights, moves[rows], tables, owners)
                by_sight = ended.reshape(len(part.sights), size, -1)
                endings[rows, :, done : done + size] = by_sight.transpose(0, 2, 1)
        return Outcomes(beliefs.sights, moves, endings)

    def play_moves(
        self, sights: Sights, moves: Moves, tables: Tables, owners: Indices
    ) -> NDArray[np.void]:
        """(tables, K): how each of `moves[owners]` ends at a table that fits `sights[owners]`."""
        moves = self._whole_passes(sights, moves)
        passes = self._rival_passes(tables, sights["turn"][owners].astype(np.int64))
        places, slots = np.nonzero(moves[owners])
        endings = np.full((len(tables), moves.shape[1]), NO_ENDING)
        for start in range(0, len(places), _CHUNK):
            place, slot = places[start : start + _CHUNK], slots[start : start + _CHUNK]
            copies, ended = tables.take(place), np.empty(len(place), ENDING)
            tricks = copies["num_played"].astype(np.int64) // NUM_SEATS
            _make_moves(copies, moves[owners[place], slot], passes[place])
            self.play_on(copies)
            read_endings(copies, tricks, ended)
            endings[place, slot] = ended
        return endings

    def play_on(self, tables: Tables) -> None:
        """Play whole tables to the end of the hand, in place."""
        keys = np.zeros(len(tables), np.int64)
        finish_hands(tables, [self.rollout_policy] * NUM_SEATS, keys, only_choices=True)

    def _whole_passes(self, sights: Sights, moves: Moves) -> Moves:
        """The moves, with each pass as all three of its cards."""
        rows, slots = np.nonzero(moves * (sights["phase"] == PASSING)[:, None])
        whole, later = moves.copy(), Sights(sights.take(rows))
        set_aside(later, moves[rows, slots])
        whole[rows, slots] = finish_passes(self.policy, later)
        return whole

    def _rival_passes(self, tables: Tables, viewers: Indices) -> NDArray[np.int64]:
        """(tables, 4): what each rival is about to pass. It is the same whatever we pass."""
        is_rival = viewers[:, None] != np.arange(NUM_SEATS)
        rows, seats = np.nonzero(is_rival & (tables["phase"] == PASSING)[:, None])
        sights, passes = Sights(tables.take(rows)), np.zeros((len(tables), NUM_SEATS), np.int64)
        before_the_pass(sights, seats)
        passes[rows, seats] = finish_passes(self.rollout_policy, sights)
        return passes


@kernel
def before_the_pass(tables: Tables, seats: Indices) -> None:
    """Turn copies of tables in the pass into what `seats` saw before they chose any card."""
    for row in range(len(tables)):
        table, seat = tables[row], seats[row]
        table.legal = table.hands[seat] = table.hands[seat] | table.passed[seat]
        table.turn, table.passed[seat] = seat, 0
        conceal(table, seat)


@kernel
def _make_moves(tables: Tables, moves: NDArray[np.int64], passes: NDArray[np.int64]) -> None:
    """A pass starts over, since the others' must be the policy's and go in seat order."""
    for row in range(len(tables)):
        table = tables[row]
        if table.phase != PASSING:
            apply_card(table, lowest(moves[row]))
            continue
        for seat in range(NUM_SEATS):
            table.hands[seat] |= table.passed[seat]
        start_hand(table, table.direction)
        for seat in range(NUM_SEATS):
            cards = passes[row, seat] if passes[row, seat] else moves[row]
            while cards:
                apply_card(table, lowest(cards))
                cards = without_lowest(cards)


@kernel
def _fit(sights: Sights, moves: Moves) -> bool:
    for row in range(len(sights)):
        sight = sights[row]
        most = PASS_SIZE - count(sight.passed[sight.turn]) if sight.phase == PASSING else 1
        for move in moves[row]:
            if move & ~sight.legal or count(move) > most:
                return False
    return True
