"""What a move is for. scripts/purpose_study.py has the independent check of each sentence."""

import random
import re

import pytest

from helpers import cards
from kafa.agents.clauses import CLAUSE, Figure
from kafa.agents.purpose import Clause, purpose_of
from kafa.agents.purpose_rules import Code
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules
from purpose_study import CLAIMS, PHRASES, SENTENCES, faults_in

DEAL = [
    "2C 9C QS KS 3S 9D 4H 5H 6H JH QH KH AH",
    "3C 6C 7C 2S 4S 5S 6S 2D 3D 4D 2H 3H 7H",
    "4C 8C JC TC 7S 8S 5D 6D 7D TD 8H 9H TH",
    "AC QC KC 5C AS 9S TS JS 8D JD QD KD AD",
]
ONLY_IN_REVIEWS = {"avoid_points", "keep_exit", "shed_higher", "plays_better", "moon_odds_against"}
FIRST_TRICK = "2C 3C 4C AC"


def game_after(plays, totals=(0, 0, 0, 0)):
    game = Game(deal=DEAL, pass_direction="hold" if plays else "left", is_match=True)
    game.table["totals"] = totals
    for card in cards(plays):
        game.move(card)
    return game


@pytest.mark.parametrize(
    ("plays", "move", "totals", "code"),
    [
        (f"{FIRST_TRICK} AS", "QS", (0, 0, 0, 0), "drop_queen"),
        (f"{FIRST_TRICK} AS", "KS", (60, 50, 70, 95), "spare"),
        (f"{FIRST_TRICK} AS", "QS", (40, 50, 70, 95), "end_match"),
        (f"{FIRST_TRICK} 9S", "3S", (0, 0, 0, 0), "duck"),
        (FIRST_TRICK, "JS", (0, 0, 0, 0), "smoke_queen"),
        (f"{FIRST_TRICK} AD 9D 2D 5D KD", "AH", (0, 0, 0, 0), "discard_high"),
        (f"{FIRST_TRICK} AD 9D 2D 5D KD", "9C", (0, 0, 0, 0), "empty_suit"),
        (f"{FIRST_TRICK} AS QS 2S 7S AD 9D 2D 5D 5C 9C 6C JC 7D 8D", "4H", (0,) * 4, "guard_moon"),
    ],
)
def test_a_play_is_named_as_the_games_advice_names_it(plays, move, totals, code):
    assert purpose_of(game_after(plays, totals).view(), cards(move)).code == code


def test_a_card_that_takes_points_owns_to_them():
    assert purpose_of(game_after(f"{FIRST_TRICK} 9S").view(), cards("QS")).text.startswith(
        "Q♠ may take this trick, with 13 points in it so far."
    )


def test_the_wrong_end_of_touching_cards_names_the_right_one():
    view = game_after(f"{FIRST_TRICK} AD 9D 2D 5D KD").view()
    assert purpose_of(view, cards("KH")).text.endswith("this trick. A♥ would do the same.")


@pytest.mark.parametrize("move", ["", "9D", "QS KS"])
def test_only_a_legal_move_has_a_purpose(move):
    with pytest.raises(BadInput, match="one legal card"):
        purpose_of(game_after(f"{FIRST_TRICK} 9S").view(), cards(move))


def test_a_pass_accounts_for_each_card_in_both_languages():
    purpose = purpose_of(game_after("").view(), cards("9D QS KS"))
    assert purpose.text == (
        "Pass Q♠, before you are forced to win a trick with her. Pass K♠: a spade above the queen "
        "can catch her. Pass 9♦ to empty your diamonds, so that you can throw bad cards "
        "on them."
    )
    assert purpose.text_in("tr").startswith("Sana el aldırmadan Q♠ gitsin. K♠ gitsin")


@pytest.mark.parametrize(
    "rules",
    [
        Rules(match_points=60),
        Rules.load("spot", match_points=150),
        Rules.load("omnibus", match_points=30, lead_any_club=True, clean_first_trick=False),
        Rules(match_points=30, queen_points=0, reset_totals={30: 10}, moon="choose"),
    ],
)
def test_any_legal_move_has_a_purpose_that_is_true(rules):
    game, chance = Game(rules, 1, is_match=True), random.Random(1)
    while not game.is_over:
        if game.is_hand_over:
            game.next_hand()
        view = game.view()
        size = 3 - len(view.passed) if view.is_passing else 1
        for move in [chance.sample(view.legal, size) for _ in range(3)]:
            assert list(faults_in(purpose_of(view, move).text, game, move)) == []
        game.move(chance.choice(view.legal))


@pytest.mark.parametrize(
    ("move", "text"),
    [
        ("QS", "Drop Q♠ now: she cannot win this trick, so someone else takes her."),
        ("3S", "Duck under A♠ with 3♠, so that someone else takes this trick."),
        ("KS", "Duck under 9♠ with 3♠, so that someone else takes this trick."),
        ("KS", "Play a king."),
    ],
)
def test_the_check_finds_a_false_purpose(move, text):
    assert list(faults_in(text, game_after(f"{FIRST_TRICK} 9S"), cards(move)))


def test_each_sentence_is_checked_and_has_the_same_blanks_in_turkish():
    assert Code.__members__.keys() == PHRASES.keys() - {"words"}
    assert CLAIMS.keys() == SENTENCES.keys() - ONLY_IN_REVIEWS
    assert Clause._fields == CLAUSE.names
    assert all(Code(Code.loses_match + it).name == it.name for it in Figure if it <= Figure.margin)
    assert Code.pass_spare < 63  # Up to there, a code is a bit of a set.
    for code in Code.__members__:
        english, turkish = (set(re.findall(r"{\w+}", PHRASES[code][each])) for each in ("en", "tr"))
        assert turkish ^ english <= {"{suit}", "{s}"}, code
