"""A rollout search: try each legal card in the same sampled deals, and keep the best on average.

Usage: python examples/rollout_search.py
   or: kafa eval examples/rollout_search.py:RolloutSearch --vs heuristic --deals 100
"""

import numpy as np

from kafa.agents import load_agent
from kafa.envs import Game, GameBatch


class RolloutSearch:
    def __init__(self, deals=32):
        self.deals, self.player = deals, load_agent("heuristic")

    def act(self, view):
        if view.is_passing or len(view.legal) == 1:
            return self.player.act(view)
        sampled = GameBatch.sample(view, self.deals, seed=len(view.plays))
        games = sampled[np.tile(np.arange(self.deals), len(view.legal))]  # A copy for each card.
        games.step(np.repeat(view.legal, self.deals))
        points = games.play_out(self.player)
        margins = points.mean(axis=1) - points[:, view.seat]
        return view.legal[margins.reshape(-1, self.deals).mean(axis=1).argmax()]


if __name__ == "__main__":
    game, agents = Game(key=0), [RolloutSearch(), *[load_agent("random")] * 3]
    while not game.is_over:
        game.move(agents[game.turn].act(game.view()))
    print("Points, with the search in seat 0:", game.points)
