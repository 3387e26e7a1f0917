"""The environments that `kafa bench` times. Each plays random cards, chosen off the clock.

A step is one card, with the next observation and mask. Dealing is part of every subject's time.
"""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from kafa.agents.registry import make_env, make_vector_env
from kafa.envs import hearts_v0
from kafa.envs.batch import BatchEnv
from kafa.envs.cards import NUM_CARDS
from kafa.envs.engine.bitboards import count, nth_card
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, derive, pick
from kafa.envs.engine.table import Cards
from kafa.envs.observation import OBSERVATION_SIZE, Mask
from kafa.eval.speed.timing import Stopwatch, Subject

RECORDED_HANDS = 100
# Tables start in step, which flatters the branch predictor. Three hands in, they have drifted.
WARM_UP_STEPS = 192
OPPONENTS = "heuristic"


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
    """Counted as in `single_seat_subject`."""
    envs = make_vector_env(size, opponents=OPPONENTS)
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
