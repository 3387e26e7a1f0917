"""Plays a round of hands, learns from each of its positions once, and goes on to the next."""

from pathlib import Path

import numpy as np
import torch

from kafa.agents.architectures.reader.inputs import inputs_of
from kafa.agents.architectures.reader.network import Reader
from kafa.agents.loading import load_agent
from kafa.agents.search.hidden.model import HiddenModel
from kafa.agents.search.hidden.odds import NUM_ODDS
from kafa.agents.search.hidden.past_passes import PASS_ODDS_SHAPE, count_passes
from kafa.envs.cards import HAND_SIZE, PASS_SIZE
from kafa.envs.engine.randomness import Key, Stream, derive, root_key
from kafa.envs.engine.table import Sights
from kafa.envs.rules import Rules
from kafa.train.hidden_cards.examples import STYLES, Examples, play_examples
from kafa.train.hidden_cards.gradient import gradient_of
from kafa.train.hidden_cards.scoring import Surprise, surprise_of
from kafa.train.ppo.soap_optimizer import Soap

SHIPPED = "shipped"

_ROUND_HANDS = 4096
_BATCH = 512
_LEARNING_RATE = 3e-3
_WARM_UP_POSITIONS = 20_000
_VALIDATION_POSITIONS = 2048


class Learner:
    def __init__(self, rules: Rules, total_hands: int, seed: int, init: str | Path | None) -> None:
        self.rules, self.total_hands, self.seed = rules, total_hands, seed
        self.hands = self.positions = 0
        first = None if init is None else _load(init, rules)
        self._origin = {"init": first.training} if first else {}
        self._network = (first.network if first else _new_network(seed)).requires_grad_(True)
        self._optimizer = Soap(self._network.parameters(), _LEARNING_RATE, weight_decay=0.01)
        self._agents = [load_agent(name, rules, seed) for name in STYLES]
        # One hand's worth in every case, so that one never seen has even odds with the rest.
        self._pass_counts = np.ones((2, *PASS_ODDS_SHAPE))
        self._pass_counts[0] *= (HAND_SIZE - PASS_SIZE) / PASS_SIZE

    def learn_from_a_round(self) -> None:
        hands = min(_ROUND_HANDS, self.total_hands - self.hands)
        key = derive(root_key(self.seed, Stream.TRAINING), self.hands)
        sights, truths, tables = self._play(hands, derive(key, 0))
        count_passes(tables, self._pass_counts)
        for start in range(0, len(sights), _BATCH):
            batch = slice(start, start + _BATCH)
            examples = Examples(Sights(sights[batch]), truths[batch], tables)
            done = (self.hands + hands * start / len(sights)) / self.total_hands
            self._step(examples, done, derive(key, 1 + start))
        self.hands += hands

    def model(self) -> HiddenModel:
        kept, passed = self._pass_counts
        notes = {"hands": self.hands, "seed": self.seed, "styles": STYLES, **self._origin}
        return HiddenModel(
            self._network, np.log(passed / kept).astype(np.float32), self.rules, notes
        )

    def validate(self) -> Surprise:
        key = root_key(self.seed, Stream.VALIDATION)
        sights, truths, tables = self._play(min(self.total_hands, _ROUND_HANDS), derive(key, 0))
        kept = slice(min(self.total_hands, _VALIDATION_POSITIONS))
        examples = Examples(Sights(sights[kept]), truths[kept], tables)
        return surprise_of(self.model(), examples, derive(key, 1))

    def _play(self, hands: int, key: Key) -> Examples:
        return play_examples(self.rules, self._agents, list(STYLES.values()), hands, key)

    def _step(self, examples: Examples, done: float, key: Key) -> None:
        inputs = inputs_of(examples.sights)
        odds = self._network(inputs)
        gradient = gradient_of(
            examples.sights, odds.detach().numpy(), inputs.clues, examples.hands, key
        )
        self.positions += len(gradient)
        self._optimizer.zero_grad()
        odds.backward(torch.from_numpy(gradient / _BATCH))
        rate = _LEARNING_RATE * min(self.positions / _WARM_UP_POSITIONS, 1) * (1 - done)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()


def _load(init: str | Path, rules: Rules) -> HiddenModel:
    return HiddenModel.shipped(rules) if init == SHIPPED else HiddenModel.load(init)


def _new_network(seed: int) -> Reader:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return Reader(NUM_ODDS)
