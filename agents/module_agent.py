"""A user's torch module as an agent."""

import pickle

from torch import nn

from kafa.agents.nets.custom import ModuleNetwork, pickle_for_workers
from kafa.agents.nets.policy_file import Policy
from kafa.agents.policy import PolicyAgent
from kafa.configs.errors import BadInput, quote
from kafa.envs.rules import Rules


class NetworkAgent(PolicyAgent):
    """Plays the best legal card of a module from observations (B, 532) to logits (B, 52).

    The module is not copied, so the agent follows its training. It is called in eval mode and
    without gradients, on its own device, and then gets its mode back.
    """

    def __init__(self, module: nn.Module, seed: int = 0, temperature: float = 0.0) -> None:
        if not isinstance(module, nn.Module):
            raise BadInput(f"NetworkAgent takes a torch module, as in Net(), not {quote(module)}.")
        self.module, self.name = module, type(module).__name__
        super().__init__(Policy(ModuleNetwork(module), Rules()), seed, temperature)

    def __getstate__(self) -> bytes:
        return pickle_for_workers(vars(self), self.module)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))  # From `__getstate__`, never from a user's file.
