"""The loss, the critic's facts and the early end of a hand, each against figures worked by hand."""

import math

import numpy as np
import pytest
import torch

from helpers import cards
from kafa.agents.nets.beliefs import WITH_QUEEN
from kafa.envs import Game, Rules
from kafa.envs.cards import CLUBS, DIAMONDS, HEARTS, SPADES
from kafa.envs.engine.scoring import is_decided
from kafa.envs.rollout import play_out
from kafa.train.belief_loss import _truths_of
from kafa.train.critic import HIDDEN_FEATURES, hidden_features_of
from kafa.train.ppo import _Lessons, _loss_terms, _OnHost


class FixedModel:
    """Gives two cards the chances 0.6 and 0.4, and every position the value 0.5."""

    device = torch.device("cpu")

    def __init__(self):
        self.logits = torch.tensor([[0.6, 0.4]]).log().requires_grad_()

    def __call__(self, _tables, rows):
        return self.logits.expand(len(rows), -1), torch.full((len(rows),), 0.5)


@pytest.mark.parametrize(
    ("old_chance", "advantage", "loss", "slope"),
    [
        # The slope is the loss's in the chosen logit: -advantage * ratio * (1 - 0.6), or 0.
        (0.6, 2.0, -2.0, -0.8),  # Ratio 1.
        (0.4, 2.0, -2.4, 0.0),  # Ratio 1.5: the gain stops at 1.2.
        (0.4, -2.0, 3.0, 1.2),  # A bad card that became likelier is not let off.
        (1.0, -2.0, 1.6, 0.0),  # Ratio 0.6: the gain stops at 0.8.
        (1.0, 2.0, -1.2, -0.48),
    ],
)
def test_the_loss_of_one_decision(old_chance, advantage, loss, slope):
    model, ratio = FixedModel(), 0.6 / old_chance
    columns = (np.float32([value]) for value in (math.log(old_chance), 2.0, advantage, 1.0))
    terms = _loss_terms(
        model, _OnHost(None), _Lessons(np.int64([0]), *columns), np.arange(1), clip=0.2
    )
    entropy = -(0.6 * math.log(0.6) + 0.4 * math.log(0.4))
    expected = [loss, 1.5**2, entropy, ratio - 1 - math.log(ratio), ratio != 1]
    assert [term.item() for term in terms] == pytest.approx(list(map(float, expected)), abs=1e-5)
    terms[0].backward()
    assert model.logits.grad[0].tolist() == pytest.approx([slope, -slope], abs=1e-5)


def test_weights_scale_each_decisions_share_of_the_mean():
    columns = ([math.log(0.6), math.log(0.4)], [0.5, 1.5], [1.0, -1.0], [3.0, 0.5])
    lessons = _Lessons(np.int64([0, 1]), *map(np.float32, columns))
    policy_loss, value_loss, *_ = _loss_terms(
        FixedModel(), _OnHost(None), lessons, np.arange(2), 0.2
    )
    assert (policy_loss.item(), value_loss.item()) == pytest.approx((-1.25, 0.25))


DEAL = [
    "2C 2S 2D 3C 4C 5C 6C 7C 8C 9C TC JC QC",
    "AC AS AD 3D 4H 5H 6H 7H 8H 9H TH JH QH",
    "KC QS JD 4D 5D 6D 7D 8D 9D TD QD KD 3S",
    "4S 5S 6S 7S 8S 9S TS JS KS 2H 3H KH AH",
]


def critics_features(game):
    return hidden_features_of(game.tables).view(HIDDEN_FEATURES)[0, :, 0]


def test_the_critics_features_by_rival():
    features = critics_features(Game(deal=DEAL, pass_direction="hold"))
    spades = features[SPADES]  # Seat 0 has the 2; its rivals have A, then Q 3, then K and J to 4.
    assert {name: spades[name].tolist() for name in HIDDEN_FEATURES.names} == {
        "length": [1 / 4, 2 / 4, 9 / 4],
        "has_any": [1, 1, 1],
        "has_two": [0, 1, 1],
        "has_three": [0, 0, 1],
        "others_below_lowest": [12 / 4, 1 / 4, 2 / 4],
        "others_above_highest": [0, 2 / 4, 1 / 4],
        "ours_below_lowest": [1 / 4, 1 / 4, 1 / 4],
        "has_top": [1, 0, 0],
        "has_queen": [0, 1, 0],
        "has_queen_elsewhere": [0, 0, 0],
        "void_with_queen": [0, 0, 0],
    }
    assert features[HEARTS]["void_with_queen"].tolist() == [0, 1, 0]
    assert features[DIAMONDS]["has_queen_elsewhere"].tolist() == [0, 1, 0]
    assert features[CLUBS]["has_any"].tolist() == [1, 1, 0]


def test_what_the_reader_is_to_foretell():
    game = Game(deal=DEAL, pass_direction="hold")
    truths = _truths_of(game.tables, np.arange(1))[0]
    # Each is the length, or five for more, then the lowest and highest rank, a two being 0.
    assert truths[:, SPADES].tolist() == [[1, 12, 12], [WITH_QUEEN + 2, 1, 10], [5, 2, 11]]
    assert truths[:, HEARTS].tolist() == [[5, 2, 10], [WITH_QUEEN, 0, 0], [4, 0, 12]]


def test_the_critic_counts_a_passed_card_with_its_receiver():
    game = Game(deal=DEAL, pass_direction="right")
    game.move(cards("QC")[0])
    assert critics_features(game)[CLUBS]["length"].tolist() == [1 / 4, 1 / 4, 1 / 4]


# Seat 0 leads clubs, and the others throw every penalty card within five tricks, but not JD.
EARLY_DEAL = [
    "2C 3C 4C 5C 6C 7C 8C 9C TC JC QC KC AC",
    "2H 3H 4H 5H 6H 2D 3D 4D 5D 6D 7D 8D JD",
    "7H 8H 9H TH JH 9D TD QD KD AD 2S 3S 4S",
    "QH KH AH QS 5S 6S 7S 8S 9S TS JS KS AS",
]
EARLY_PLAYS = cards("2C 2H 7H QH  3C 3H 8H KH  4C 4H 9H AH  5C 5H TH QS  6C 6H JH 5S")


@pytest.mark.parametrize(
    ("options", "moves", "decided"),
    [
        ({}, 19, False),  # The last hearts lie in an unfinished trick.
        ({}, 20, True),
        ({"jack_points": -10}, 20, False),
        ({"no_tricks_points": -5}, 20, False),
    ],
)
def test_a_hand_ends_early_once_nothing_is_at_stake(options, moves, decided):
    game = Game(Rules(clean_first_trick=False, **options), deal=EARLY_DEAL, pass_direction="hold")
    for card in EARLY_PLAYS[:moves]:
        game.move(card)
    assert is_decided(game.table) == decided
    turn = next(play_out(game.tables, np.zeros((1, 4), np.int64), [0], only_choices=True), None)
    assert (turn is None) == decided == game.is_hand_over
    assert not decided or game.points == [0, 26, 26, 26]
