"""Hearts environments for PettingZoo, Gymnasium and batched self-play, on one engine."""

import gymnasium
import pettingzoo

from kafa.envs import hearts_v0
from kafa.envs.batch import BatchEnv, BatchStep
from kafa.envs.dealer import ResetNeeded
from kafa.envs.decoding import decode_observation
from kafa.envs.game import Game
from kafa.envs.game_batch import GameBatch
from kafa.envs.legality import IllegalAction
from kafa.envs.observation import LAYOUT, OBSERVATION_SIZE, STATE_LAYOUT
from kafa.envs.rules import Rules
from kafa.envs.view import View

__all__ = [
    "LAYOUT",
    "OBSERVATION_SIZE",
    "STATE_LAYOUT",
    "BatchEnv",
    "BatchStep",
    "Game",
    "GameBatch",
    "IllegalAction",
    "ResetNeeded",
    "Rules",
    "View",
    "decode_observation",
    "hearts_v0",
]

pettingzoo.register("aec", "kafa/hearts-v0", entry_point="kafa.envs.hearts_v0:env")
pettingzoo.register("parallel", "kafa/hearts-v0", entry_point="kafa.envs.hearts_v0:parallel_env")
# Opponents are named, and only `agents` knows the names. No wrapper is added, since one
# would hide `action_masks()`; the env makes the same checks itself.
gymnasium.register(
    "kafa/Hearts-v0",
    entry_point="kafa.agents.registry:make_env",
    vector_entry_point="kafa.agents.registry:make_vector_env",
    order_enforce=False,
    disable_env_checker=True,
)
