"""The expert's sentences follow its rollouts, in positions whose cards alone mislead."""

import pytest

from helpers import DATA, cards
from kafa.agents.search.expert import ExpertAgent
from kafa.envs.position import read_position


@pytest.fixture
def appraise(look):
    return lambda name: ExpertAgent(look).appraise(read_position(DATA / "hints" / f"{name}.json"))


def codes(purpose):
    return [clause.code for clause in purpose.clauses]


@pytest.mark.parametrize(
    ("name", "last"),
    [("moon-1", "lose_trick"), ("moon-2", "take_points"), ("moon-3", "win_trick")],
)
def test_a_likely_moon_is_the_plan(appraise, name, last):
    purpose = appraise(name).purpose
    assert codes(purpose) == ["shoot_moon", "moon_odds", last]
    assert purpose.clauses[1].m > 80


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("points-now-1", "takes this trick, with 13 points"),
        ("points-now-2", "of the time, with 3 points"),
        ("points-now-3", "takes this trick, with 1 point in"),
    ],
)
def test_points_taken_now_are_told(appraise, name, words):
    assert words in appraise(name).purpose.text


def test_a_share_of_the_queen_that_leaves_out_moons_says_so(appraise):
    (queen,) = (each for each in appraise("queen-share-1").options if [*each.cards] == cards("QS"))
    assert queen.reason.text.startswith("takes Q♠ and misses the moon in")


@pytest.mark.parametrize(
    ("name", "played", "last"),
    [
        ("review-1", "QC", "plays_better"),
        ("review-2", "2H", "empty_suit"),
        ("review-3", "9C", "lead_low"),
    ],
)
def test_a_review_tells_what_the_card_played_lacks(appraise, name, played, last):
    assert codes(appraise(name).purpose_over(cards(played)))[-1] == last
