"""The facts of layout.py by tensor operations, for export."""

import torch
from torch import Tensor

from kafa.agents.architectures.input_records import NUM_RIVALS
from kafa.agents.architectures.reader.input_tensors import by_holding
from kafa.agents.architectures.tensor_sets import (
    ABOVE,
    BELOW,
    ONE_CARD,
    QUEEN,
    SAME_SUIT,
    SUIT_OF,
    count,
    count_above,
    count_below,
    highest,
    lowest,
    none,
    steps,
)
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v2.beliefs.layout import (
    CARD_BELIEFS,
    HIGHEST,
    LARGEST_ODDS,
    LENGTHS,
    LOWEST,
    WITH_QUEEN,
)
from kafa.envs.cards import NUM_CARDS

_SPADES, _OVER_QUEEN = QUEEN @ SAME_SUIT, QUEEN @ ABOVE
_UP_TO = torch.ones(LENGTHS, LENGTHS).triu()


def chances_of(odds: Tensor, possible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each holding's shape and, were it not empty, of its lowest and highest card.

    `odds` are the reader's, and `possible` (B, 3, 52) is what each rival may hold.
    """

    def shared_out(part: slice, allowed: Tensor) -> Tensor:
        weights = odds[..., part].clamp(-LARGEST_ODDS, LARGEST_ODDS).exp() * allowed
        # The ONNX optimiser would drop so small a number if it were added.
        return weights / count(weights).clamp(min=1e-30)

    ranks = by_holding(possible)
    lengths = (count(ranks) + 1 > steps(LENGTHS).to(odds.device)).float()
    may_hold_queen = count(possible * QUEEN.to(odds.device)).unsqueeze(3)
    return (
        shared_out(slice(0, LOWEST), torch.cat([lengths, lengths * may_hold_queen], 3)),
        shared_out(slice(LOWEST, HIGHEST), ranks),
        shared_out(slice(HIGHEST, None), ranks),
    )


def beliefs_of(odds: Tensor, known: Known) -> tuple[Tensor, Tensor]:
    """(B, 4, width) for the suits, and (B, 52, width) for the cards."""
    shapes, *ends = chances_of(odds, known.possible)
    queen_and_at_most = shapes[..., WITH_QUEEN:] @ _UP_TO
    at_most = shapes[..., :WITH_QUEEN] @ _UP_TO + queen_and_at_most
    low, high = (
        (end * (1 - at_most[..., :1])).transpose(2, 3).reshape(-1, NUM_RIVALS, NUM_CARDS)
        for end in ends
    )
    must, can = low @ BELOW, high @ BELOW

    def by_suit(chances: Tensor, weights: Tensor) -> Tensor:
        return ((chances * weights.unsqueeze(1)) @ SUIT_OF).unsqueeze(3)

    holdings = [
        at_most[..., :4],
        queen_and_at_most[..., -1:],
        queen_and_at_most[..., :3],
        by_suit(high, highest(known.unseen)),
        by_suit(low, count_below(known.unseen)) * ONE_CARD,
        by_suit(high, count_above(known.unseen)) * ONE_CARD,
        by_suit(must, lowest(known.hand)),
        by_suit(can, highest(known.hand)),
    ]
    suits = torch.cat(holdings, 3).transpose(1, 2).flatten(2)
    cards = _card_beliefs(known, must, can, at_most, queen_and_at_most)
    is_playing = (1 - known.is_passing).unsqueeze(2)
    return suits * is_playing, cards * is_playing


def _card_beliefs(
    known: Known, must: Tensor, can: Tensor, at_most: Tensor, queen_and_at_most: Tensor
) -> Tensor:
    contends = (none(known.trick_size) + known.above_winner).unsqueeze(1)

    def nobody(chances: Tensor) -> Tensor:
        left, across, right = (1 - chances).unsqueeze(2).unbind(1)
        return left * across * right

    def among_later(by_length: Tensor, length: int) -> Tensor:
        by_suit = (by_length[..., length] * known.plays_later).sum(1, keepdim=True)
        return contends * (by_suit @ SUIT_OF.T)

    wins, voids = contends * nobody(must * known.plays_later), among_later(at_most, 0)
    meets_queen = among_later(queen_and_at_most, 0) * (1 - _SPADES)
    meets_queen = meets_queen + among_later(queen_and_at_most, LENGTHS - 1) * _OVER_QUEEN
    points = count(known.trick * known.constants.points) + known.constants.points
    facts = {
        "must_overtake": must,
        "can_overtake": can,
        "none_must_overtake": nobody(must),
        "none_can_overtake": nobody(can),
        "wins_if_ducked": wins,
        "wins_anyway": contends * nobody(can * known.plays_later),
        "voids": voids,
        "meets_queen": meets_queen,
        "forces_queen": among_later(queen_and_at_most, 1) * (_SPADES - _OVER_QUEEN),
        "wins_discards": wins * voids,
        "wins_queen": wins * meets_queen,
        "wins_points": wins * points.unsqueeze(1),
    }
    return torch.cat([facts[name] for name in CARD_BELIEFS.names or ()], 1).transpose(1, 2)
