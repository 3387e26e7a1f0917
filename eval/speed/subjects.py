"""What `kafa bench` measures. A subject does some work on a stopwatch, and says how much it did.

A step is one card, with the next observation and mask. The environments play random cards, which
are chosen off the clock. Dealing is part of every subject's time.
"""

import copy
import random
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.baselines import DuckAgent
from kafa.agents.registry import make_env, make_vector_env
from kafa.envs import hearts_v0
from kafa.envs.batch import BatchEnv
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, PASS_SIZE
from kafa.envs.engine.bitboards import count, nth_card
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, derive, pick
from kafa.envs.engine.table import HOLD, Cards, info_states_of
from kafa.envs.game import Game
from kafa.envs.game_batch import GameBatch
from kafa.envs.observation import OBSERVATION_SIZE, Mask
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules

RECORDED_HANDS = 100
# Tables start in step, which flatters the branch predictor. Three hands in, they have drifted.
WARM_UP_STEPS = 192
OPPONENTS = "heuristic"
POSITIONS_AT_ONCE = 512
_VIEWS = 16


@dataclass
class Stopwatch:
    """Adds up the time spent inside `with`, by the process's CPU clock and by the wall."""

    cpu: float = 0.0
    wall: float = 0.0

    def __enter__(self) -> None:
        self.wall -= time.perf_counter()
        self.cpu -= time.process_time()

    def __exit__(self, *_: object) -> None:
        self.cpu += time.process_time()
        self.wall += time.perf_counter()


Subject = Callable[[Stopwatch], int]
"""Does some work on the stopwatch, and returns how many steps, deals or positions that was."""


# The environments.


def openspiel_subject(seed: int, *, observes: bool = True) -> Subject:
    """OpenSpiel at its quickest from Python: the observer that writes in place."""
    import pyspiel
    from open_spiel.python.observation import make_observation

    game = pyspiel.load_game("hearts", {"qs_breaks_hearts": False})  # As in maca-kizi.
    observer = make_observation(game, pyspiel.IIGObservationType(perfect_recall=True))
    choices, hands = random.Random(seed), []
    for _ in range(RECORDED_HANDS):
        state = game.new_initial_state()
        while not state.is_terminal():
            state.apply_action(choices.choice(state.legal_actions()))
        dealing = 1 + NUM_CARDS  # The pass direction, then the cards.
        hands.append((state.history()[:dealing], state.history()[dealing:]))

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            for deal, cards in hands:
                state = game.new_initial_state()
                for outcome in deal:
                    state.apply_action(outcome)
                for card in cards:
                    if observes:
                        observer.set_from(state, state.current_player())
                        state.legal_actions_mask()
                    else:
                        state.legal_actions()
                    state.apply_action(card)
        return sum(len(cards) for _, cards in hands)

    return run


def aec_subject(seed: int) -> Subject:
    env, choices = hearts_v0.env(), random.Random(seed)
    hands: list[list[int]] = []
    for hand in range(RECORDED_HANDS):
        env.reset(seed=None if hand else seed)
        hands.append([])
        while legal := env.view().legal:
            hands[-1].append(choices.choice(legal))
            env.step(hands[-1][-1])

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            for hand, cards in enumerate(hands):
                env.reset(seed=None if hand else seed)
                moves = iter(cards)
                for _ in env.agent_iter():
                    _, _, terminated, _, _ = env.last()
                    env.step(None if terminated else next(moves))
        return sum(map(len, hands))

    return run


def single_seat_subject(seed: int) -> Subject:
    """A step is the learner's card; the opponents' three are in its time but not counted."""
    env, choices = make_env(opponents=OPPONENTS), random.Random(seed)
    env.reset(seed=seed)

    def run(stopwatch: Stopwatch) -> int:
        card = choices.choice(np.flatnonzero(env.action_masks()).tolist())
        with stopwatch:
            _, _, terminated, _, _ = env.step(card)
            if terminated:
                env.reset()
        return 1

    return run


def vector_subject(size: int, seed: int) -> Subject:
    """Counted as in `single_seat_subject`. Under `same_step`, every step is a real move."""
    envs = make_vector_env(size, opponents=OPPONENTS, autoreset_mode="same_step")
    masks = envs.reset(seed=seed)[0]["action_mask"]
    return _masked_play(lambda cards: envs.step(cards)[0]["action_mask"], masks, seed)


def batch_subject(batch: BatchEnv, seed: int) -> Subject:
    step = batch.reset(seed)

    def play(cards: Cards) -> Mask:
        nonlocal step  # Like any caller, we hold one step while the next is written.
        step = batch.step(cards)
        return step.action_mask

    return _masked_play(play, step.action_mask, seed)


def limit_subject(size: int) -> Subject:
    """No game at all: only zeroing as many bytes as the observations take."""
    observations = np.zeros((size, OBSERVATION_SIZE), np.float32).view(np.uint8)

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            observations.fill(0)
        return size

    return run


def _masked_play(play: Callable[[Cards], Any], masks: Mask, key: Key) -> Subject:
    def run(stopwatch: Stopwatch) -> int:
        nonlocal masks, key
        key = derive(key, 0)
        cards = _random_cards(masks, key)
        with stopwatch:
            masks = play(cards)
        return len(cards)

    for _ in range(WARM_UP_STEPS):
        run(Stopwatch())
    return run


@kernel
def _random_cards(masks: Mask, key: Key) -> Cards:
    cards = np.empty(len(masks), np.int64)
    for row in range(len(masks)):
        legal = 0
        for card in range(NUM_CARDS):
            legal |= int(masks[row, card]) << card
        cards[row] = nth_card(legal, pick(derive(key, row), count(legal)))
    return cards


# What a search waits on.


def staggered_games(size: int, agent: Any, seed: int) -> GameBatch:
    """Games that `agent` has played on to every stage of a hand. None is over."""
    games = GameBatch.deal(size, seed=seed)
    stages = np.random.default_rng(seed).random(size) * _moves_in(games)
    for move in range(1, int(stages.max()) + 1):
        playing = np.flatnonzero(stages >= move)
        part = games[playing]
        part.step(agent.act_observations(part.observe(), part.action_mask))
        games.tables[playing] = part.tables
    return games


def sample_subject(games: GameBatch, seed: int) -> Subject:
    """As many deals as there are `games`, for each of a few of their views."""
    views = [games.view(index) for index in range(min(_VIEWS, len(games)))]

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            return sum(len(GameBatch.sample(view, len(games), seed)) for view in views)

    return run


def playout_subject(size: int, agent: Agent, seed: int) -> Subject:
    """Deals, and plays to the end. A step is one card, passed or played."""
    rules = Rules.load()

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            games = GameBatch.deal(size, rules, seed)
            games.play_out(agent, seed)
        return int(_moves_in(games).sum())

    return run


def inference_subject(games: GameBatch, agent: Any) -> Subject:
    """From info states to cards. Forced moves are left out, since they need no network."""
    rows = np.flatnonzero(games.action_mask.sum(axis=1) > 1)
    chunks = np.resize(rows if len(rows) else 0, (2, min(POSITIONS_AT_ONCE, len(games))))
    batches = [info_states_of(games.tables, chunk) for chunk in chunks]
    keys = np.zeros(chunks.shape[1], np.int64)

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            return sum(len(agent.act_batch(batch, keys)) for batch in batches)

    return run


def observations_subject(games: GameBatch, agent: Any) -> Subject:
    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            return len(agent.act_observations(games.observe(), games.action_mask))

    return run


def views_subject(games: GameBatch, agent: Agent, size: int) -> Subject:
    """`act` at the same `size` positions each time, all of which leave it a choice."""
    rows = np.flatnonzero(games.action_mask.sum(axis=1) > 1)
    views = [games.view(row) for row in np.resize(rows if len(rows) else 0, size).tolist()]

    def run(stopwatch: Stopwatch) -> int:
        fresh = copy.deepcopy(agent)  # The expert would remember its passes.
        with stopwatch:
            for view in views:
                fresh.act(view)
        return size

    return run


def _moves_in(games: GameBatch) -> NDArray[np.int64]:
    """The cards passed and played in each whole hand."""
    has_pass = games.tables["direction"] != HOLD
    return np.where(has_pass, NUM_CARDS + NUM_SEATS * PASS_SIZE, NUM_CARDS)


# Peak memory.


def bytes_per_table(size: int) -> float:
    """Of a `BatchEnv` loop that holds one step while it takes the next."""
    rules = Rules.load()

    def take_steps(tables: int) -> None:
        batch = BatchEnv(tables, rules)
        step = batch.reset()
        for _ in range(3):
            step = batch.step(np.argmax(step.action_mask, axis=1))

    return _peak(take_steps, size) / size


def bytes_per_game(size: int) -> float:
    """Of sampling a `GameBatch` and playing it out."""
    view, agent = Game().view(), DuckAgent()
    return _peak(lambda games: GameBatch.sample(view, games).play_out(agent), size) / size


def _peak(work: Callable[[int], object], size: int) -> int:
    work(1)  # Loading kernels takes memory too.
    tracemalloc.start()
    try:
        work(size)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
