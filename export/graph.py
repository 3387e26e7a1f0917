"""The parts of the exported computation: from plain game facts to logits, and on to a card."""

from torch import Tensor, nn

from kafa.agents.nets.network import MASKED_LOGIT, Network
from kafa.agents.nets.tensors import Constants, Known, Plain, observation_of
from kafa.envs.rules import Rules


class PolicyGraph(nn.Module):
    """To the 52 logits of one of our architectures, and the legal cards as a set."""

    def __init__(self, network: Network, rules: Rules) -> None:
        super().__init__()
        self.network = network
        self.constants = Constants(rules)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        known = Known(Plain(*inputs), self.constants)
        return self.network.card_logits(known), known.legal


class ObservationEncoder(nn.Module):
    """To the observation that a user's network reads, and the legal cards as a set."""

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.constants = Constants(rules)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        known = Known(Plain(*inputs), self.constants)
        return observation_of(known), known.legal


# In ONNX's own text. ArgMax takes the first of equals, which is the lowest id. A row with no
# legal card gives -1 and all zeros.
CARD_CHOICE = f"""
<ir_version: 8, opset_import: ["": 17]>
choice (float[B, 52] logits, float[B, 52] legal) => (int32[B] card, float[B, 52] probabilities)
<float masked_logit = {{{MASKED_LOGIT:.1f}}}, int32 one = {{1}}>
{{
    is_legal = Cast <to = 9> (legal)
    masked = Where (is_legal, logits, masked_logit)
    chances = Softmax <axis = 1> (masked)
    probabilities = Mul (chances, legal)
    best = ArgMax <axis = 1, keepdims = 0> (masked)
    best_card = Cast <to = 6> (best)
    most = ReduceMax <axes = [1], keepdims = 0> (legal)
    has_card = Cast <to = 6> (most)
    lacks_card = Sub (one, has_card)
    card = Sub (best_card, lacks_card)
}}
"""
