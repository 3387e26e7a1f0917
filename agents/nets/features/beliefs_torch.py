"""The torch form of beliefs.py's features."""

import torch
from torch import Tensor

from kafa.agents.nets.features.beliefs import (
    CARD_BELIEFS,
    HIGHEST,
    HOLDING_BELIEFS,
    LARGEST_LOGIT,
    LENGTHS,
    LOWEST,
    WITH_QUEEN,
)
from kafa.agents.nets.features.layout import NUM_RIVALS, ONE_CARD
from kafa.agents.nets.features.tensors import (
    ABOVE,
    BELOW,
    QUEEN_MASK,
    SAME_SUIT,
    SUIT_OF,
    InfoTensors,
    by_suit,
    count_above,
    count_below,
    highest_of,
    join,
    lowest_of,
    none,
    size_by_suit,
    size_of,
    steps,
)
from kafa.envs.cards import NUM_CARDS

_SPADES, _OVER_QUEEN = QUEEN_MASK @ SAME_SUIT, QUEEN_MASK @ ABOVE
_UP_TO = torch.ones(LENGTHS, LENGTHS).triu()


def chances_of(logits: Tensor, possible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each holding's shape and, were it not empty, of its lowest and highest card.

    `logits` are the belief network's, and `possible` (B, 3, 52) is what each rival may hold.
    """

    def softmax(part: slice, allowed: Tensor) -> Tensor:
        weights = logits[..., part].clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp() * allowed
        # The ONNX optimiser would drop so small a number if it were added.
        return weights / size_of(weights).clamp(min=1e-30)

    ranks = by_suit(possible)
    lengths = (size_of(ranks) + 1 > steps(LENGTHS).to(logits.device)).float()
    may_hold_queen = size_of(possible * QUEEN_MASK.to(logits.device)).unsqueeze(3)
    return (
        softmax(slice(0, LOWEST), torch.cat([lengths, lengths * may_hold_queen], 3)),
        softmax(slice(LOWEST, HIGHEST), ranks),
        softmax(slice(HIGHEST, None), ranks),
    )


def belief_features(info: InfoTensors, logits: Tensor) -> tuple[Tensor, Tensor]:
    """(B, 4, width) for the suits, and (B, 52, width) for the cards."""
    shapes, *ends = chances_of(logits, info.possible)
    queen_and_at_most = shapes[..., WITH_QUEEN:] @ _UP_TO
    at_most = shapes[..., :WITH_QUEEN] @ _UP_TO + queen_and_at_most
    low, high = (
        (end * (1 - at_most[..., :1])).transpose(2, 3).reshape(-1, NUM_RIVALS, NUM_CARDS)
        for end in ends
    )
    must, can = low @ BELOW, high @ BELOW

    def in_suit(chances: Tensor, weights: Tensor) -> Tensor:
        return size_by_suit(chances * weights.unsqueeze(1))

    holdings = {
        "at_most": at_most[..., :4],
        "queen": queen_and_at_most[..., -1:],
        "queen_and_at_most": queen_and_at_most[..., :3],
        "has_top": in_suit(high, highest_of(info.unseen)),
        "unseen_below": in_suit(low, count_below(info.unseen)) * ONE_CARD,
        "unseen_above": in_suit(high, count_above(info.unseen)) * ONE_CARD,
        "must_overtake_our_lowest": in_suit(must, lowest_of(info.hand)),
        "can_overtake_our_highest": in_suit(can, highest_of(info.hand)),
    }
    suits = join(holdings, HOLDING_BELIEFS).transpose(1, 2).flatten(2)
    cards = _card_beliefs(info, must, can, at_most, queen_and_at_most)
    is_playing = (1 - info.is_passing).unsqueeze(2)
    return suits * is_playing, cards * is_playing


def _card_beliefs(
    info: InfoTensors, must: Tensor, can: Tensor, at_most: Tensor, queen_and_at_most: Tensor
) -> Tensor:
    contends = (none(info.trick_size) + info.above_winner).unsqueeze(1)

    def nobody(chances: Tensor) -> Tensor:
        left, across, right = (1 - chances).unsqueeze(2).unbind(1)
        return left * across * right

    def among_later(by_length: Tensor, length: int) -> Tensor:
        summed = (by_length[..., length] * info.plays_later).sum(1, keepdim=True)
        return contends * (summed @ SUIT_OF.T)

    wins, voids = contends * nobody(must * info.plays_later), among_later(at_most, 0)
    meets_queen = among_later(queen_and_at_most, 0) * (1 - _SPADES)
    meets_queen = meets_queen + among_later(queen_and_at_most, LENGTHS - 1) * _OVER_QUEEN
    points = size_of(info.trick * info.points) + info.points
    features = {
        "must_overtake": must,
        "can_overtake": can,
        "none_must_overtake": nobody(must),
        "none_can_overtake": nobody(can),
        "wins_if_ducked": wins,
        "wins_anyway": contends * nobody(can * info.plays_later),
        "voids": voids,
        "meets_queen": meets_queen,
        "forces_queen": among_later(queen_and_at_most, 1) * (_SPADES - _OVER_QUEEN),
        "wins_discards": wins * voids,
        "wins_queen": wins * meets_queen,
        "wins_points": wins * points.unsqueeze(1),
    }
    return join(features, CARD_BELIEFS, 1).transpose(1, 2)
