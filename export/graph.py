"""The whole exported computation, from plain game facts to a card, as one torch module."""

from torch import Tensor, nn

from kafa.agents.architectures.network import MASKED_LOGIT, Network
from kafa.agents.architectures.tensor_sets import none
from kafa.agents.architectures.tensor_view import Constants, Known, Plain
from kafa.envs.rules import Rules


class PolicyGraph(nn.Module):
    def __init__(self, network: Network, rules: Rules) -> None:
        super().__init__()
        self.network = network
        self.constants = Constants(rules)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """`card` and `probabilities`. A row with no legal card gives -1 and all zeros."""
        known = Known(Plain(*inputs), self.constants)
        logits = self.network.card_logits(known) + (1 - known.legal) * MASKED_LOGIT
        # ONNX's ArgMax takes the first of equals, which is the lowest id.
        card = logits.argmax(1).int() - none(known.legal.sum(1)).int()
        return card, logits.softmax(1) * known.legal
