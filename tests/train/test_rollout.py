"""What is dealt, who sits where, and which decisions are kept."""

import numpy as np
import pytest
import torch

from helpers import cards
from kafa.agents import load_agent
from kafa.envs import Game, Rules
from kafa.envs.engine.hand import start_hand
from kafa.envs.engine.scoring import is_decided, match_outcomes
from kafa.envs.engine.table import HAND_OVER, HOLD, LEFT, rules_of
from kafa.envs.rollout import play_out
from kafa.train import Recipe
from kafa.train.critic import ActorCritic
from kafa.train.learner import Learner
from kafa.train.rollout import LEARNER, collect_rollout, draw_seating, new_episodes, play_episodes

CPU = torch.device("cpu")


def test_drawn_totals_could_stand_between_two_hands_of_a_match():
    totals = new_episodes(Recipe.load(episode="match-hand"), 2_000, 0)["totals"]
    assert totals.max() == 99
    assert not (totals.sum(1) % 26).any()
    assert 0.18 < (totals.sum(1) == 0).mean() < 0.3
    assert (totals.max(1) >= 74).mean() > 0.25
    assert np.ptp(totals.mean(0)) < 3


def test_episodes_begin_as_the_house_rules_allow():
    rules = {"pass_cycle": ["left", "hold"], "reset_totals": {26: 0}, "tie_break": True}
    tables = new_episodes(Recipe.load(episode="match-hand", rules=rules), 4_000, 0)
    assert set(tables["direction"]) == {LEFT, HOLD}
    assert not (tables["totals"] == 26).any()
    assert not match_outcomes(tables[0]["rules"], tables["totals"], 0).is_over.any()


def test_other_rules_get_their_share_of_the_tables():
    tables = new_episodes(Recipe.load(other_rules={"Omnibus": 0.25, "spot": 0.5}), 2_000, 0)
    names = [rules_of(table).name for table in tables]
    shares = [names.count(name) / len(names) for name in ("maca-kizi", "omnibus", "spot")]
    assert shares == pytest.approx([0.25, 0.25, 0.5], abs=0.04)


def test_opponents_get_their_share_of_tables_and_seats(tiny):
    agents = {"shooter": load_agent("shooter")}
    opponents, seating = draw_seating(Learner(tiny, CPU), agents, 4000, 0)
    assert opponents["shooter"] is agents["shooter"]
    assert np.bincount(seating.max(axis=1)) / 4000 == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert set((seating == LEARNER).sum(axis=1)) == {1, 2, 3, 4}


def test_named_opponents_take_three_seats_at_every_table():
    learner = Learner(Recipe.load(opponents=["duck"]), CPU)
    _, seating = draw_seating(learner, {"duck": load_agent("duck")}, 100, 0)
    assert ((seating == LEARNER).sum(axis=1) == 1).all()
    assert set(seating.argmin(axis=1)) == {0, 1, 2, 3}


def test_only_real_choices_are_kept_and_every_hand_is_finished(tiny):
    decisions, hands = collect_rollout(Learner(Recipe.load(tiny, opponents={}), CPU), {}, 32, 7)
    choices = np.bitwise_count(decisions.tables["legal"])
    assert choices.min() == 2
    assert (decisions.slots < choices).all()
    assert (hands["phase"] == HAND_OVER).all()
    assert (decisions.tables["key"] == hands["key"][decisions.hands]).all()


def test_the_learner_never_learns_from_an_opponents_move(tiny):
    seating = np.tile([1, LEARNER, 1, 1], (8, 1))
    model, tables = ActorCritic(tiny.network), new_episodes(tiny, 8, 0)
    decisions, _ = play_episodes(model, {"duck": load_agent("duck")}, seating, tables, 0)
    assert set(decisions.tables["turn"]) == {1}


# Seat 0 leads clubs, and the others throw every penalty card within five tricks, but not JD.
EARLY_DEAL = [
    "2C 3C 4C 5C 6C 7C 8C 9C TC JC QC KC AC",
    "2H 3H 4H 5H 6H 2D 3D 4D 5D 6D 7D 8D JD",
    "7H 8H 9H TH JH 9D TD QD KD AD 2S 3S 9S",
    "QH KH AH QS 5S 6S 7S 8S 4S TS JS KS AS",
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


def test_a_choice_among_equivalent_cards_is_made_unasked_and_at_random():
    tables = new_episodes(Recipe.load(), 64, 1)
    tables["hands"] = [sum(1 << card for card in range(suit, 52, 4)) for suit in range(4)]
    for table in tables:
        start_hand(table, HOLD)
    # Each seat holds one suit. The diamonds all play alike, and so do the hearts; Q♠ does not.
    turn = next(play_out(tables, np.zeros((64, 4), np.int64), [0], only_choices=True))
    assert len(turn.rows) == 64
    assert set(tables["turn"]) == {3}
    assert set(tables["num_played"]) == {7}
    assert len(set(tables["plays"][:, 1])) > 8
