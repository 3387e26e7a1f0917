"""What `kafa bench` times of the parts that a search waits on, and the plain ways to do each."""

from collections.abc import Callable
from itertools import count, cycle

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent
from kafa.agents.logits import Logits, rows_with_a_choice
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, PASS_SIZE
from kafa.envs.engine.table import HOLD, InfoStates, info_states_of
from kafa.envs.game import Game
from kafa.envs.game_batch import GameBatch
from kafa.envs.hidden import HiddenCards
from kafa.envs.protocols import Agent
from kafa.envs.rules import Rules
from kafa.eval.speed.timing import Stopwatch, Subject

POSITIONS_AT_ONCE = 512  # As a policy takes them.
_VIEWS = 16


def staggered_games(size: int, agent: BuiltInAgent, seed: int) -> GameBatch:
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


def replay_subject(games: GameBatch) -> Subject:
    """For the same views, one `Game` at a time: draw its history, and replay that move by move."""
    samplers = [HiddenCards(games.view(index)) for index in range(min(_VIEWS, len(games)))]
    keys = count()

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            for hidden, key in zip(samplers, keys, strict=False):
                (deal, moves), view = hidden.history(key), hidden.view
                game = Game(view.rules, key, deal=deal, pass_direction=view.pass_direction)
                for card in moves:
                    game.move(card)
        return len(samplers)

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


def inference_subject(games: GameBatch, logits: Callable[[InfoStates], Logits]) -> Subject:
    """From info states to logits. Forced moves are left out, since no policy is asked for those."""
    info_states = info_states_of(games.tables, np.arange(len(games)))
    rows = rows_with_a_choice(info_states)
    chunks = np.resize(rows if len(rows) else 0, (2, min(POSITIONS_AT_ONCE, len(games))))
    batches = [InfoStates(info_states.take(chunk)) for chunk in chunks]

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            return sum(len(logits(batch)) for batch in batches)

    return run


def observations_subject(games: GameBatch, agent: BuiltInAgent) -> Subject:
    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            return len(agent.act_observations(games.observe(), games.action_mask))

    return run


def views_subject(games: GameBatch, agent: Agent) -> Subject:
    indices = cycle(range(len(games)))

    def run(stopwatch: Stopwatch) -> int:
        with stopwatch:
            for _ in range(_VIEWS):
                agent.act(games.view(next(indices)))
        return _VIEWS

    return run


def _moves_in(games: GameBatch) -> NDArray[np.int64]:
    """The cards passed and played in each whole hand."""
    has_pass = games.tables["direction"] != HOLD
    return np.where(has_pass, NUM_CARDS + NUM_SEATS * PASS_SIZE, NUM_CARDS)
