"""A small transformer over the 52 cards, trained by kafa's own trainer.

Usage: python examples/train_transformer.py
   or: kafa train --network examples/train_transformer.py:CardTransformer --minutes 30
"""

import torch
from torch import Tensor, nn

from kafa.envs import LAYOUT, OBSERVATION_SIZE
from kafa.train import train

# The observation opens with nine planes of 52 (hand, passed, received, played by each seat,
# order of play, this trick). The rest is about the table.
PLANES_END = LAYOUT["trick"].stop


class CardTransformer(nn.Module):
    """Each card is a token, and each token gives its own card's logit."""

    def __init__(self, width: int = 32, layers: int = 2) -> None:
        super().__init__()
        self.rank, self.suit = nn.Embedding(13, width), nn.Embedding(4, width)
        self.card = nn.Linear(PLANES_END // 52, width)
        self.table = nn.Linear(OBSERVATION_SIZE - PLANES_END, width)
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, 2, 2 * width, dropout=0.0, batch_first=True, norm_first=True
                )
                for _ in range(layers)
            )
        )
        self.logit = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))
        self.register_buffer("ids", torch.arange(52), persistent=False)

    def forward(self, observation: Tensor) -> Tensor:
        planes = observation[:, :PLANES_END].unflatten(1, (-1, 52)).transpose(1, 2)
        tokens = self.card(planes) + self.rank(self.ids // 4) + self.suit(self.ids % 4)
        tokens = tokens + self.table(observation[:, PLANES_END:]).unsqueeze(1)
        return self.logit(self.blocks(tokens)).squeeze(2)


if __name__ == "__main__":
    # A slow network learns more in a short run from many small updates.
    result = train(network=CardTransformer, minutes=3, tables=128, minibatch=512)
    print(result.summary())
