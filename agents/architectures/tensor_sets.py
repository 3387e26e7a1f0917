"""Card sets as tensors: 52 floats, each 0 or 1. A product is "and"; `1 - x` is "not".

Plain float arithmetic is what every ONNX runtime has, and runs fastest.
"""

import torch
from torch import Tensor

from kafa.agents.architectures.input_records import COUNT_UNIT, MIDDLE_RANK
from kafa.envs.cards import NUM_CARDS, NUM_RANKS, NUM_SUITS, CardSet
from kafa.envs.engine import cardsets

ONE_CARD = 1 / COUNT_UNIT


def as_tensor(cards: CardSet) -> Tensor:
    return torch.tensor([cards >> card & 1 for card in range(NUM_CARDS)], dtype=torch.float32)


ALL_HEARTS = as_tensor(cardsets.ALL_HEARTS)
PENALTY_CARDS = as_tensor(cardsets.PENALTY_CARDS)
QUEEN = as_tensor(cardsets.QUEEN)
JACK = as_tensor(cardsets.JACK)

_IDS = torch.arange(NUM_CARDS)
HEIGHTS = (_IDS // NUM_SUITS) / MIDDLE_RANK - 1
SUIT_OF = (_IDS[:, None] % NUM_SUITS == torch.arange(NUM_SUITS)).float()
"""(52, 4), one-hot: `cards @ SUIT_OF` counts a set's cards by suit."""

# Row `card` of each is a set.
SAME_SUIT = SUIT_OF @ SUIT_OF.T
ABOVE = SAME_SUIT.triu(1)
BELOW = SAME_SUIT.tril(-1)


def steps(size: int) -> Tensor:
    return torch.arange(size, dtype=torch.float32)


def one_hot(numbers: Tensor, size: int) -> Tensor:
    """A new last axis. Padding, like any number out of range, gives all zeros."""
    return (numbers.int().unsqueeze(-1) == torch.arange(size, dtype=torch.int32)).float()


def set_of(cards: Tensor) -> Tensor:
    """A padded list of cards as a set."""
    return some(one_hot(cards, NUM_CARDS).sum(1))


def some(counts: Tensor) -> Tensor:
    """1 where a count is not zero."""
    return counts.clamp(max=1)


def none(counts: Tensor) -> Tensor:
    return 1 - some(counts)


def count(cards: Tensor) -> Tensor:
    """The size of each set, as an axis of one, so that it broadcasts."""
    return cards.sum(-1, keepdim=True)


def count_above(cards: Tensor) -> Tensor:
    """For each of the 52 cards, how many of `cards` are higher in its suit."""
    return cards @ BELOW


def count_below(cards: Tensor) -> Tensor:
    return cards @ ABOVE


def lowest(cards: Tensor) -> Tensor:
    """Of each suit."""
    return cards * none(count_below(cards))


def highest(cards: Tensor) -> Tensor:
    return cards * none(count_above(cards))


def by_suit(cards: Tensor) -> Tensor:
    """(B, 52) as (B, 4, 13): by suit, then rank."""
    return cards.reshape(-1, NUM_RANKS, NUM_SUITS).transpose(1, 2)
