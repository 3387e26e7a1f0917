"""Rollouts: plays moves to the end of the hand, in deals that fit what a seat has seen.

A move is a card set: one card, or all that is left of a pass. In array shapes, S counts
information states, K candidate moves and D deals.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import opponent_model_path, pretrained_path, rollout_policy_path
from kafa.agents.search.hidden_model import Beliefs, HiddenModel
from kafa.agents.search.inference import PROPOSALS, likely_deals
from kafa.agents.search.win_chances import chances_of
from kafa.configs.errors import BadInput
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, PASS_SIZE, CardSet
from kafa.envs.engine.bitboards import (
    ALL_HEARTS,
    JACK,
    PENALTY_CARDS,
    QUEEN,
    count,
    lowest,
    only,
    without_lowest,
)
from kafa.envs.engine.hand import apply_card, equivalent_cards, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.scoring import MatchOutcomes, match_outcomes, points_in, sweeper
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    Indices,
    InfoStates,
    Tables,
    rules_of,
    to_info_state,
)
from kafa.envs.rollout import finish_seated
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

Moves: TypeAlias = NDArray[np.int64]
"""(S, K) card sets: K moves for each of S information states. An unused slot holds 0."""
Priors: TypeAlias = NDArray[np.float32]
Figures: TypeAlias = NDArray[np.float64]

ENDING = np.dtype(
    [
        ("scores", np.int16, NUM_SEATS),
        ("queen_taker", np.int8),
        ("jack_taker", np.int8),
        ("shooter", np.int8),
        ("trick_taker", np.int8),
    ]
)
NO_ENDING = np.array(((0,) * NUM_SEATS, NO_SEAT, NO_SEAT, NO_SEAT, NO_SEAT), ENDING)

_RIVAL_TEMPERATURE = 0.6  # A policy plays its best card more often than its probabilities say.
_MIN_PRIOR = 1e-30  # So that a legal card's logarithm is finite.
_MARGIN_WEIGHT = 0.02  # Points still choose among moves that the match does not tell apart.
_MIN_SPREAD = 1e-3  # A smaller spread of win chances is only the noise of their estimate.
_BATCH = 2048  # Tables played at once: enough for large batches, few enough for the CPU's cache.


# Outcomes: how the rollouts ended, and what that is worth to the seat that was to act.


@dataclass(frozen=True)
class Outcomes:
    """K moves of each of S info states, played out in the same D deals. Seats are absolute.

    Every array is (S, K, D), and `scores` has the four seats as a further axis.
    """

    info_states: InfoStates
    moves: Moves
    endings: NDArray[np.void]

    @property
    def scores(self) -> NDArray[np.int16]:
        return self.endings["scores"]

    @property
    def queen_taker(self) -> NDArray[np.int8]:
        return self.endings["queen_taker"]

    @property
    def jack_taker(self) -> NDArray[np.int8]:
        return self.endings["jack_taker"]

    @property
    def shooter(self) -> NDArray[np.int8]:
        """-1 where nobody shot the moon."""
        return self.endings["shooter"]

    @property
    def trick_taker(self) -> NDArray[np.int8]:
        """Of the trick in play; during the pass, of the first one."""
        return self.endings["trick_taker"]

    def of(self, row: int) -> "Outcomes":
        """Those of one info state."""
        return Outcomes(InfoStates(self.info_states[[row]]), self.moves[[row]], self.endings[[row]])

    def points(self) -> Figures:
        """The seat's own score for the hand."""
        return self._own(self.scores)

    def margins(self) -> Figures:
        """The rivals' mean score minus the seat's own."""
        own = self.points()
        return np.asarray((self.scores.sum(3) - own) / (NUM_SEATS - 1) - own)

    def totals(self) -> NDArray[np.int32]:
        """(S, K, D, 4): the match totals once the hand is added."""
        return self._match.totals

    def ends_match(self) -> NDArray[np.bool_]:
        return self._match.is_over

    def loses_match(self) -> NDArray[np.bool_]:
        """Where the match ends with this hand, and the seat is beaten."""
        return np.asarray(self._match.is_over & (self._own(self._match.win_shares) == 0))

    def win_chances(self) -> Figures:
        """The seat's share of the match, once the hand is added to its totals."""
        used, chances = self.moves != 0, np.zeros(self.scores.shape)
        chances[used] = _chances(self.info_states, self.totals()[used])
        return self._own(chances)

    def values(self) -> Figures:
        """What the expert maximises: the win chance, scaled to points of margin.

        At totals of 0, which is how single hands are played, that is the margin itself.
        """
        values = self.margins()
        rows = np.flatnonzero(plays_for_match(self.info_states))
        if len(rows):
            part = Outcomes(
                InfoStates(self.info_states[rows]), self.moves[rows], self.endings[rows]
            )
            in_points = part.win_chances() / _win_chance_per_point(part.info_states)[:, None, None]
            values[rows] += (1 - _MARGIN_WEIGHT) * (in_points - values[rows])
        return values

    @cached_property
    def _match(self) -> MatchOutcomes:
        totals = self.info_states["totals"][:, None, None]
        return match_outcomes(self.info_states[0]["rules"], totals, self.scores)

    def _own(self, by_seat: NDArray[np.generic]) -> Figures:
        seats = self.info_states["turn"]
        return by_seat[np.arange(len(seats)), :, :, seats].astype(np.float64)


def plays_for_match(info_states: InfoStates) -> NDArray[np.bool_]:
    """Where some total is not 0, or the limit is so low that one hand can reach it."""
    is_short = info_states["rules"]["match_points"] <= hand_points(info_states)
    return np.asarray(info_states["totals"].any(1) | is_short)


def hand_points(info_states: InfoStates) -> int:
    """What the penalty cards cost together, under the rules that these info states share."""
    return points_in(info_states[0]["rules"], PENALTY_CARDS) if len(info_states) else 0


@kernel
def read_endings(tables: Tables, tricks: Indices, endings: NDArray[np.void]) -> None:
    """Write how each finished table ended, and who took its trick number `tricks[row]`."""
    for row in range(len(tables)):
        table, ending = tables[row], endings[row]
        for seat in range(NUM_SEATS):
            ending.scores[seat] = table.points[seat]
            if table.taken[seat] & QUEEN:
                ending.queen_taker = seat
            if table.taken[seat] & JACK:
                ending.jack_taker = seat
        ending.shooter = NO_SEAT if table.rules.moon == MOON_NONE else sweeper(table)
        ending.trick_taker = table.winning_seat
        if tricks[row] < HAND_SIZE - 1:
            ending.trick_taker = table.players[(tricks[row] + 1) * NUM_SEATS]


def _chances(info_states: InfoStates, totals: NDArray[np.int32]) -> Figures:
    if not totals.size:
        return np.zeros(totals.shape)
    return chances_of(totals.reshape(-1, NUM_SEATS), rules_of(info_states[0])).reshape(totals.shape)


def _win_chance_per_point(info_states: InfoStates) -> Figures:
    """(S,): the win chance that a point of margin is worth at these totals, in typical hands."""
    hearts = points_in(info_states[0]["rules"], ALL_HEARTS)
    seats = np.eye(NUM_SEATS, dtype=np.int64)
    typical = seats[:, None] * (hand_points(info_states) - hearts) + seats[None] * hearts
    endings = np.zeros((len(info_states), 1, NUM_SEATS**2), ENDING)
    endings["scores"] = typical.reshape(-1, NUM_SEATS)
    hands = Outcomes(info_states, np.ones((len(info_states), 1), np.int64), endings)
    spread = np.maximum(hands.win_chances().std((1, 2)), _MIN_SPREAD)
    return np.asarray(spread / hands.margins().std((1, 2)))


# Rollouts.


@dataclass(frozen=True)
class LookAhead:
    """What a search needs: policies in several roles, and a hidden-card model.

    The information states of one call must share their rules.
    """

    policy: PolicyAgent
    """It proposes the moves, and completes a pass."""
    hidden_model: HiddenModel
    rollout_policy: PolicyAgent
    """It plays our seat from there on, and rivals who have played as it would."""
    opponent_model: PolicyAgent
    """It plays the other rivals."""
    rival_policies: tuple[PolicyAgent, PolicyAgent]
    """A strong player and an average one, who judge how likely the rivals' choices were."""
    proposals: int = PROPOSALS
    """For each deal that policy inference keeps. More come closer to the true chances."""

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
        strong = PolicyAgent(player.policy, temperature=_RIVAL_TEMPERATURE)
        average = PolicyAgent(opponent.policy, temperature=1.0)
        return cls(proposer, model, player, player if policy else opponent, (strong, average))

    def priors(self, info_states: InfoStates) -> Priors:
        """(S, 52): the policy's probability for each card."""
        return _softmax_by_card(info_states, self.policy.logits(info_states))

    def likely_moves(self, info_states: InfoStates, most: int) -> tuple[Moves, Priors]:
        """The policy's own move, then its next likeliest. Equivalent cards come once."""
        moves, priors = _distinct_cards(info_states, self.priors(info_states), most)
        for row in np.flatnonzero(info_states["phase"] == PASSING):
            passes = _likely_passes(self, InfoStates(info_states[row : row + 1]), most)
            moves[row] = priors[row] = 0
            moves[row, : len(passes)] = list(passes)
            priors[row, : len(passes)] = list(passes.values())
        return moves, priors

    def beliefs(self, info_states: InfoStates) -> Beliefs:
        return Beliefs.about(info_states, self.hidden_model)

    def roll_out(
        self,
        info_states: InfoStates | Beliefs,
        moves: Moves,
        keys: Keys,
        deals: int,
        first_deal: int = 0,
    ) -> Outcomes:
        """Play each row's moves out in the same deals. The policy completes a short pass.

        A deal follows from its information state, its key, and its number, counted from
        `first_deal`. Pass `beliefs(info_states)` to roll the same rows out more than once.
        """
        beliefs = info_states if isinstance(info_states, Beliefs) else self.beliefs(info_states)
        if not (
            len(moves) == len(keys) == len(beliefs.info_states)
            and _are_legal(beliefs.info_states, moves)
        ):
            raise BadInput("Each info state needs a key and a row of moves, all of them legal.")
        endings = np.full((*moves.shape, deals), NO_ENDING)
        step = max(_BATCH // max(deals, 1), 1)
        for start in range(0, len(keys), step):
            rows = slice(start, start + step)
            part = beliefs.of(rows)
            for done in range(0, deals, _BATCH):
                size = min(_BATCH, deals - done)
                tables, styles = likely_deals(
                    part, self.rival_policies, keys[rows], size, first_deal + done, self.proposals
                )
                owners = np.repeat(np.arange(len(part.info_states)), size)
                ended = self.play_moves(part.info_states, moves[rows], tables, owners, styles)
                by_row = ended.reshape(len(part.info_states), size, -1)
                endings[rows, :, done : done + size] = by_row.transpose(0, 2, 1)
        return Outcomes(beliefs.info_states, moves, endings)

    def play_moves(
        self,
        info_states: InfoStates,
        moves: Moves,
        tables: Tables,
        owners: Indices,
        styles: Indices,
    ) -> NDArray[np.void]:
        """(tables, K): how the moves end, where table i fits `info_states[owners[i]]`."""
        moves = self._whole_passes(info_states, moves)
        viewers = info_states["turn"][owners].astype(np.int64)
        passes = self._rival_passes(tables, viewers)
        places, slots = np.nonzero(moves[owners])
        endings = np.full((len(tables), moves.shape[1]), NO_ENDING)
        for start in range(0, len(places), _BATCH):
            place, slot = places[start : start + _BATCH], slots[start : start + _BATCH]
            copies, ended = tables.take(place), np.empty(len(place), ENDING)
            tricks = copies["num_played"].astype(np.int64) // NUM_SEATS
            _make_moves(copies, moves[owners[place], slot], passes[place])
            self._play_on(copies, viewers[place], styles[place])
            read_endings(copies, tricks, ended)
            endings[place, slot] = ended
        return endings

    def _play_on(self, tables: Tables, viewers: Indices, styles: Indices) -> None:
        """Play whole tables to the end of the hand, in place."""
        # One policy in both roles moves in one batch.
        players = list(dict.fromkeys([self.rollout_policy, self.opponent_model]))
        seating = (viewers[:, None] != np.arange(NUM_SEATS)) * styles[:, None] % len(players)
        finish_seated(tables, players, seating, np.zeros(len(tables), np.int64), only_choices=True)

    def _whole_passes(self, info_states: InfoStates, moves: Moves) -> Moves:
        """The moves, with each pass as all three of its cards."""
        rows, slots = np.nonzero(moves * (info_states["phase"] == PASSING)[:, None])
        whole, later = moves.copy(), InfoStates(info_states.take(rows))
        set_aside(later, moves[rows, slots])
        whole[rows, slots] = finish_passes(self.policy, later)
        return whole

    def _rival_passes(self, tables: Tables, viewers: Indices) -> NDArray[np.int64]:
        """(tables, 4): what each rival is about to pass. It is the same whatever we pass."""
        is_rival = viewers[:, None] != np.arange(NUM_SEATS)
        rows, seats = np.nonzero(is_rival & (tables["phase"] == PASSING)[:, None])
        info_states = InfoStates(tables.take(rows))
        passes = np.zeros((len(tables), NUM_SEATS), np.int64)
        before_the_pass(info_states, seats)
        passes[rows, seats] = finish_passes(self.rollout_policy, info_states)
        return passes


@kernel
def before_the_pass(tables: Tables, seats: Indices) -> None:
    """Turn copies of tables in the pass into what `seats` saw before they chose any card."""
    for row in range(len(tables)):
        table, seat = tables[row], seats[row]
        table.legal = table.hands[seat] = table.hands[seat] | table.passed[seat]
        table.turn, table.passed[seat] = seat, 0
        to_info_state(table, seat)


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
def _are_legal(info_states: InfoStates, moves: Moves) -> bool:
    for row in range(len(info_states)):
        info = info_states[row]
        most = PASS_SIZE - count(info.passed[info.turn]) if info.phase == PASSING else 1
        for move in moves[row]:
            if move & ~info.legal or count(move) > most:
                return False
    return True


# Candidate moves.


def finish_passes(policy: PolicyAgent, info_states: InfoStates) -> NDArray[np.int64]:
    """Each info state's whole pass, with the policy choosing whatever is left of it."""
    info_states = InfoStates(info_states.copy())
    while len(rows := np.flatnonzero(info_states["legal"])):
        cards = policy.act_batch(InfoStates(info_states.take(rows)), np.zeros_like(rows))
        chosen = np.zeros(len(info_states), np.int64)
        chosen[rows] = 1 << cards
        set_aside(info_states, chosen)
    return np.asarray(info_states["passed"][np.arange(len(info_states)), info_states["turn"]])


@kernel
def set_aside(info_states: InfoStates, cards: NDArray[np.int64]) -> None:
    """Add `cards` to each info state's pass. One that is complete has no legal card left."""
    for row in range(len(info_states)):
        info = info_states[row]
        info.hands[info.turn] &= ~cards[row]
        info.passed[info.turn] |= cards[row]
        info.legal = info.hands[info.turn] if count(info.passed[info.turn]) < PASS_SIZE else 0


@kernel
def _softmax_by_card(info_states: InfoStates, logits: NDArray[np.float32]) -> Priors:
    priors = np.zeros((len(info_states), NUM_CARDS), np.float32)
    for row in range(len(info_states)):
        legal, best, total = info_states[row].legal, -np.inf, 0.0
        for slot in range(count(legal)):
            best = max(best, logits[row, slot])
        for slot in range(count(legal)):
            total += np.exp(logits[row, slot] - best)
        for slot in range(count(legal)):
            card, legal = lowest(legal), without_lowest(legal)
            priors[row, card] = max(np.exp(logits[row, slot] - best) / total, _MIN_PRIOR)
    return priors


@kernel
def _distinct_cards(info_states: InfoStates, by_card: Priors, most: int) -> tuple[Moves, Priors]:
    """The `most` likeliest cards of each row, with one card for each set of equivalent ones."""
    moves = np.zeros((len(info_states), most), np.int64)
    priors = np.zeros((len(info_states), most), np.float32)
    for row in range(len(info_states)):
        untried = info_states[row].legal
        for slot in range(min(most, HAND_SIZE)):
            rest, best = untried, lowest(untried)
            while rest:
                card, rest = lowest(rest), without_lowest(rest)
                best = card if by_card[row, card] > by_card[row, best] else best
            if untried:
                moves[row, slot], priors[row, slot] = only(best), by_card[row, best]
                untried &= ~equivalent_cards(info_states[row], best)
    return moves, priors


def _likely_passes(look: LookAhead, info: InfoStates, most: int) -> dict[CardSet, float]:
    """A beam search. A pass's probability sums the orders in which its cards can be chosen."""
    beam = {0: 1.0}
    for _ in range(PASS_SIZE - int(info["passed"][0, info["turn"][0]]).bit_count()):
        info_states = InfoStates(np.repeat(info, len(beam)))
        set_aside(info_states, np.array(list(beam), np.int64))
        priors = look.priors(info_states)
        longer: dict[CardSet, float] = defaultdict(float)
        for (cards, chance), row in zip(beam.items(), priors, strict=True):
            for card in np.flatnonzero(row).tolist():
                longer[cards | 1 << card] += chance * float(row[card])
        own = next(iter(beam)) | 1 << int(priors[0].argmax())
        others = sorted(longer.keys() - {own}, key=lambda cards: (-longer[cards], cards))
        beam = {cards: max(longer[cards], _MIN_PRIOR) for cards in [own, *others][:most]}
    return beam
