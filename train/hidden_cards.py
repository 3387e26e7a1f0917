"""Trains the hidden-card model that `expert` samples its deals from.

It plays a round of hands in a mix of styles, so that odd play cannot mislead the model, takes one
pass of maximum-likelihood steps over their positions, and goes on to the next round.
"""

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.agents.nets.features.layout import NUM_RIVALS
from kafa.agents.nets.features.rivals import NUM_CLUES, Clues, belief_inputs_of
from kafa.agents.registry import load_agent
from kafa.agents.search.hidden_model import (
    CLUE_ODDS,
    NUM_ODDS,
    PASS_ODDS_SHAPE,
    PATTERN_ODDS,
    PROPOSALS,
    HiddenModel,
    Odds,
    beliefs_about,
    card_weights,
    count_passes,
    pattern_odds,
    patterns_of,
    sample_tables,
)
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput
from kafa.configs.files import check_outputs, user_path
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, NUM_SUITS, PASS_SIZE
from kafa.envs.dealer import deal_rows
from kafa.envs.engine.bitboards import lowest, rank_of, suit_of, without_lowest
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Key, Stream, check_seed, derive, derive_range, root_key
from kafa.envs.engine.sampling import ByRival, Hands, deal_distribution, sample_deal, sample_deals
from kafa.envs.engine.scoring import is_decided
from kafa.envs.engine.table import PLAYING, InfoStates, Tables, info_states_of, new_tables
from kafa.envs.protocols import Agent
from kafa.envs.rollout import Seating, apply_cards, ask_agent, play_out
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.eval.report.console import progress_display
from kafa.train.soap import Soap

DEFAULT_HANDS = 60_000
MAX_HANDS = 1_000_000_000
SHIPPED = "shipped"

STYLES = {
    "pretrained": 0.15,
    "pretrained@1": 0.05,
    "pretrained-v1": 0.1,
    "pretrained-v1@1": 0.1,
    "pretrained-v1@3": 0.1,
    "heuristic": 0.25,
    "duck": 0.1,
    "shooter": 0.05,
    "random": 0.1,
}
"""The chance of each agent in a seat of a mixed table."""
WHOLE_TABLES = {"pretrained": 0.45, "pretrained-v1": 0.2}
"""The share of the tables at which one agent has every seat. The rest are mixed."""
_KEPT_SHARE = 0.6  # The positions of one hand say much the same.

_ROUND_HANDS = 4096
_BATCH = 512
_LEARNING_RATE = 3e-3
_WARM_UP_POSITIONS = 20_000
_VALIDATION_POSITIONS, _VALIDATION_DEALS = 2048, 64
# An L2 penalty on the log-odds. Many changes to them move no deal's probability, such as raising
# all of one rival's, so without it they drift to where they are clipped and the gradient diverges.
_ODDS_PENALTY = 3e-3


@dataclass(frozen=True)
class HiddenTrainingResult:
    model: Path
    rules: Rules
    hands: int
    positions: int
    seconds: float
    nats_per_card: float
    """The model's log loss at a hidden card's true holder, on hands that it never learnt from."""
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
            f"Log loss at a hidden card's holder: {self.nats_per_card:.3f} nats, "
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

    learner, start = HiddenLearner(rules, hands, seed, init), time.monotonic()
    display = progress_display("hands", hands) if progress else nullcontext(lambda *_: None)
    try:
        with display as report:
            while learner.hands < hands:
                learner.train_round()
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


class Examples(NamedTuple):
    info_states: InfoStates
    hands: NDArray[np.int64]
    """(N, 3): what the rivals really hold, from the left onwards."""
    tables: Tables
    """The finished hands that they came from."""


class LogLoss(NamedTuple):
    """The negative log-probability of a hidden card's true holder, in nats a card."""

    model: float
    uniform: float
    """With every deal that the rules allow equally likely."""


class HiddenLearner:
    def __init__(self, rules: Rules, total_hands: int, seed: int, init: str | Path | None) -> None:
        self.rules, self.total_hands, self.seed = rules, total_hands, seed
        self.hands = self.positions = 0
        first = None if init is None else _load(init, rules)
        self._origin = {"init": first.training} if first else {}
        self._network = _new_network(seed)
        if first:
            self._network.load_state_dict({n: torch.tensor(t) for n, t in first.network.items()})
        if self._network.compiled() is None:
            raise BadInput(
                "The search would not run the model that was trained: the layers in "
                "belief_net.py and in compiled_beliefs.py differ. Make the same edit in both."
            )
        self._optimizer = Soap(self._network.parameters(), _LEARNING_RATE, weight_decay=0.01)
        self._agents = [load_agent(name, rules, seed) for name in STYLES]
        # One hand's worth in every case, so that one never seen has even odds with the rest.
        self._pass_counts = np.ones((2, *PASS_ODDS_SHAPE))
        self._pass_counts[0] *= (HAND_SIZE - PASS_SIZE) / PASS_SIZE

    def train_round(self) -> None:
        hands = min(_ROUND_HANDS, self.total_hands - self.hands)
        key = derive(root_key(self.seed, Stream.TRAINING), self.hands)
        info_states, targets, tables = self._play(hands, derive(key, 0))
        count_passes(tables, self._pass_counts)
        for start in range(0, len(info_states), _BATCH):
            batch = slice(start, start + _BATCH)
            examples = Examples(InfoStates(info_states[batch]), targets[batch], tables)
            done = (self.hands + hands * start / len(info_states)) / self.total_hands
            self._step(examples, done, derive(key, 1 + start))
        self.hands += hands

    def model(self) -> HiddenModel:
        kept, passed = self._pass_counts
        styles = {"styles": STYLES, "whole_tables": WHOLE_TABLES}
        notes = {"hands": self.hands, "seed": self.seed, **styles, **self._origin}
        weights = {
            name: tensor.numpy().copy() for name, tensor in self._network.state_dict().items()
        }
        return HiddenModel(weights, np.log(passed / kept).astype(np.float32), self.rules, notes)

    def validate(self) -> LogLoss:
        key = root_key(self.seed, Stream.VALIDATION)
        info_states, targets, tables = self._play(
            min(self.total_hands, _ROUND_HANDS), derive(key, 0)
        )
        kept = slice(min(self.total_hands, _VALIDATION_POSITIONS))
        examples = Examples(InfoStates(info_states[kept]), targets[kept], tables)
        return log_loss_of(self.model(), examples, derive(key, 1))

    def _play(self, hands: int, key: Key) -> Examples:
        return play_examples(self.rules, self._agents, draw_styles(hands, derive(key, 2)), key)

    def _step(self, examples: Examples, done: float, key: Key) -> None:
        inputs = belief_inputs_of(examples.info_states)
        odds = self._network(inputs)
        gradient = gradient_of(
            examples.info_states, odds.detach().numpy(), inputs.clues, examples.hands, key
        )
        self.positions += len(gradient)
        self._optimizer.zero_grad()
        odds.backward(torch.from_numpy(gradient / _BATCH))
        rate = _LEARNING_RATE * min(self.positions / _WARM_UP_POSITIONS, 1) * (1 - done)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()


def _load(init: str | Path, rules: Rules) -> HiddenModel:
    return HiddenModel.shipped(rules) if init == SHIPPED else HiddenModel.load(init)


def _new_network(seed: int) -> BeliefNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return BeliefNetwork(NUM_ODDS)


def draw_styles(hands: int, key: Key) -> Seating:
    """(hands, 4): the place in `STYLES` of each seat's agent."""
    generator = np.random.default_rng(key)
    seating = generator.choice(len(STYLES), (hands, NUM_SEATS), p=list(STYLES.values()))
    kinds = np.searchsorted(np.cumsum(list(WHOLE_TABLES.values())), generator.random(hands))
    for kind, name in enumerate(WHOLE_TABLES):
        seating[kinds == kind] = list(STYLES).index(name)
    return seating


def play_examples(rules: Rules, agents: Sequence[Agent], seating: Seating, key: Key) -> Examples:
    """Play a hand for each row of `seating`, and keep some of their decisions, shuffled."""
    generator, hands = np.random.default_rng(derive(key, 0)), len(seating)
    tables = new_tables(rules, hands)
    keys = derive_range(derive(key, 1), 0, hands)
    deal_rows(tables, keys, np.zeros(hands, np.int64), np.arange(hands))

    info_states, targets = [], []
    # The agents choose among equivalent cards too, since their habits there give cards away.
    for player, rows, _ in play_out(tables, seating, range(len(agents)), skip_forced=True):
        kept = rows[
            (tables["phase"][rows] == PLAYING) & (generator.random(len(rows)) < _KEPT_SHARE)
        ]
        kept = kept[[not is_decided(table) for table in tables[kept]]]
        rivals = (tables["turn"][kept, None] + 1 + np.arange(NUM_RIVALS)) % NUM_SEATS
        info_states.append(info_states_of(tables, kept))
        targets.append(tables["hands"][kept[:, None], rivals])
        move_keys = generator.integers(2**63 - 1, size=len(rows))
        apply_cards(tables, rows, ask_agent(agents[player], tables, rows, move_keys))
    order = generator.permutation(sum(map(len, info_states)))
    return Examples(
        InfoStates(np.concatenate(info_states).take(order)), np.concatenate(targets)[order], tables
    )


def log_loss_of(model: HiddenModel, examples: Examples, key: Key) -> LogLoss:
    """Both are read from sampled deals, so they judge the sampler as well as the network."""
    info_states = examples.info_states
    keys = derive_range(key, 0, len(info_states) * _VALIDATION_DEALS).reshape(-1, _VALIDATION_DEALS)
    roots = (InfoStates(info_states[row : row + 1]) for row in range(len(info_states)))
    believed = [
        sample_tables(beliefs_about(model.weights, root), key, 0, _VALIDATION_DEALS)["hands"]
        for root, key in zip(roots, keys[:, 0], strict=True)
    ]
    return LogLoss(
        _log_loss(np.array(believed), examples),
        _log_loss(sample_deals(info_states, keys), examples),
    )


def _log_loss(hands: Hands, examples: Examples) -> float:
    rivals = (examples.info_states["turn"][:, None, None] + 1 + np.arange(NUM_RIVALS)) % NUM_SEATS
    sampled = np.take_along_axis(hands, rivals, 2)
    hits = _as_flags((sampled & examples.hands[:, None]).sum(2)).sum(1)
    shares = (hits + 1 / NUM_RIVALS) / (_VALIDATION_DEALS + 1)
    return float(-np.log(shares[_as_flags(examples.hands.sum(1))]).mean())


def _as_flags(card_sets: NDArray[np.int64]) -> NDArray[np.bool_]:
    octets = card_sets.astype("<i8")[..., None].view(np.uint8)
    return np.unpackbits(octets, -1, NUM_CARDS, "little").view(np.bool_)


@kernel
def gradient_of(
    info_states: InfoStates, odds: Odds, clues: Clues, targets: NDArray[np.int64], key: Key
) -> Odds:
    """The gradient of the true deal's negative log-likelihood with respect to `odds`.

    The model is log-linear, so it is the mean over the model's own deals less the true deal. The
    cards' odds are compared with deals drawn by them alone. The patterns' get a softmax loss for
    picking the true deal out from among those, which is how the sampler uses them.
    """
    gradient, weights = np.zeros_like(odds), card_weights(info_states, odds, clues)
    # The last of each info state's deals is the true one.
    deals, scores = np.empty((PROPOSALS + 1, NUM_RIVALS), np.int64), np.empty(PROPOSALS + 1)
    for row in range(len(info_states)):
        fits, out = deal_distribution(info_states, row, weights), gradient[row]
        row_odds, row_clues = odds[row], clues[row]
        for deal in range(PROPOSALS + 1):
            hands = targets[row, 0], targets[row, 1], targets[row, 2]
            if deal < PROPOSALS:
                hands = sample_deal(fits, derive(derive(key, row), deal))
            deals[deal, 0], deals[deal, 1], deals[deal, 2] = hands
            scores[deal] = pattern_odds(hands, row_odds, row_clues)
            _add_cards(hands, 1 / PROPOSALS if deal < PROPOSALS else -1.0, out)
        _add_clues(row_clues, out)
        chances = np.exp(scores - scores.max())
        total = chances.sum()
        for deal in range(PROPOSALS + 1):
            hands = deals[deal, 0], deals[deal, 1], deals[deal, 2]
            _add_patterns(hands, chances[deal] / total - (deal == PROPOSALS), row_clues, out)
    return gradient + np.float32(_ODDS_PENALTY) * odds


@lean_kernel
def _add_cards(hands: ByRival, amount: float, out: Odds) -> None:
    for rival in range(NUM_RIVALS):
        cards = hands[rival]
        while cards:
            card, cards = lowest(cards), without_lowest(cards)
            out[rival, suit_of(card), rank_of(card)] += amount


@lean_kernel
def _add_clues(clues: Clues, out: Odds) -> None:
    """A clue's odds go to each of its cards, so its gradient is the sum of theirs."""
    for rival in range(NUM_RIVALS):
        for clue in range(NUM_CLUES):
            cards = clues[rival, clue]
            while cards:
                card, cards = lowest(cards), without_lowest(cards)
                suit = suit_of(card)
                out[rival, suit, CLUE_ODDS + clue] += out[rival, suit, rank_of(card)]


@lean_kernel
def _add_patterns(hands: ByRival, amount: float, clues: Clues, out: Odds) -> None:
    for rival in range(NUM_RIVALS):
        for suit in range(NUM_SUITS):
            patterns = patterns_of(hands[rival], suit, clues, rival)
            while patterns:
                out[rival, suit, PATTERN_ODDS + lowest(patterns)] += amount
                patterns = without_lowest(patterns)
