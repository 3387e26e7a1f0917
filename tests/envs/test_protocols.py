"""Which of an agent's methods the adapter calls."""

import numpy as np
import pytest

from kafa.agents.base import BuiltInAgent, ViewAgent
from kafa.agents.baselines import RandomAgent
from kafa.envs import Game, GameBatch
from kafa.envs.protocols import act_batch


class OnlyAct(RandomAgent):
    def act(self, view):
        return view.legal[-1]


class OnlyObservations(RandomAgent):
    def act_observations(self, observation, action_mask):
        return 51 - action_mask[:, ::-1].argmax(1)


class OnlyBatch(BuiltInAgent):
    def act_batch(self, info_states, keys):
        return 51 - (info_states["legal"][:, None] >> np.arange(52)[::-1] & 1).argmax(1)


class OneView(ViewAgent):
    act = OnlyAct.act


class Both(OnlyObservations):
    def act(self, view):
        raise AssertionError("The slower way was taken.")


def patched():
    agent = RandomAgent()
    agent.act = lambda view: view.legal[-1]
    return agent


@pytest.mark.parametrize("make", [OnlyAct, OnlyObservations, OnlyBatch, OneView, Both, patched])
def test_the_quickest_method_that_the_user_wrote_decides(make):
    view = Game(pass_direction="left").view()
    cards = act_batch(make(), view.info_states().repeat(20), np.arange(20) << 50)
    assert cards.tolist() == [view.legal[-1]] * 20
    games = GameBatch.deal(3)
    assert np.array_equal(games[:].play_out(make()), games[:].play_out(OneView()))
