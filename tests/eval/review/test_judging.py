import json

import numpy as np
import pytest

from helpers import DATA, cards, random_views
from kafa.agents import load_agent
from kafa.agents.search.lookahead import LookAhead
from kafa.agents.search.search import best_slot
from kafa.envs import Game, GameBatch
from kafa.eval.records.replay import replay_file, replay_lines
from kafa.eval.review.judging import review_seat

HANDS = list(replay_file(DATA / "record-v1.jsonl"))


def play(rules, seed, choose):
    game = Game(rules, seed)
    while not game.is_hand_over:
        game.move(choose(game.view()))
    return game


def last_tricks(ending):
    """Spot Hearts. Seat 0 takes 11 tricks and every heart, and leads KS. Seat 1 holds QS and AS."""
    by_seat = [
        "4C 5C 6C 7C 8C 9C TC JC QC KC",
        "3D 4D 5D 6D 7D 8D 9D TD JD QD",
        "2H 3H 4H 5H 6H 7H 8H 9H TH JH",
        "QH KH AH KD AD 5S 6S 7S 8S 9S",
    ]
    tricks = zip(*map(str.split, by_seat), strict=True)
    middle = " ".join(f"{seat}:{card}" for trick in tricks for seat, card in enumerate(trick))
    plays = f"3:2C 0:AC 1:2D 2:3C {middle} {ending}"
    line = json.dumps({"rules": "spot", "pass_direction": "hold", "plays": plays})
    return next(replay_lines([(1, line)]))[0].table


KEEPS_THE_QUEEN = "0:KS 1:AS 2:3S 3:TS  1:QS 2:4S 3:JS 0:2S"
DROPS_THE_QUEEN = "0:KS 1:QS 2:3S 3:TS  0:2S 1:AS 2:4S 3:JS"


def test_a_certain_blunder_costs_what_the_rules_say():
    blunder = review_seat(last_tricks(KEEPS_THE_QUEEN), 1, deals=6)[-1]
    assert (blunder.move, [*blunder.cards, *blunder.best]) == (46, cards("AS QS"))
    # It takes 25 points that one of three rivals would have had.
    assert blunder.loss.value == pytest.approx(25 + 25 / 3)
    assert (blunder.is_mistake, blunder.win_chance_loss) == (True, None)
    assert blunder.reason == "takes Q♠ in 100% of deals, against 0%"
    assert blunder.purpose.code == "drop_queen"

    right = review_seat(last_tricks(DROPS_THE_QUEEN), 1, deals=6)[-1]
    assert (right.best, right.loss.value, right.is_mistake) == (right.cards, 0, False)


def test_giving_up_points_to_stay_in_the_match_is_no_mistake():
    """The queen would put seat 0 over the limit, and end the match with seat 2 ahead."""
    wise, greedy = (
        review_seat(last_tricks(ending), 1, totals=[380, 200, 190, 400], deals=6)[-1]
        for ending in (KEEPS_THE_QUEEN, DROPS_THE_QUEEN)
    )
    assert (wise.best, wise.is_mistake) == (wise.cards, False)
    assert (greedy.best, greedy.is_mistake) == (wise.cards, True)
    assert greedy.loss.value < 0 < min(greedy.win_chance_loss.low, greedy.severity)


def test_equivalent_cards_cost_nothing():
    for ending in (KEEPS_THE_QUEEN, "0:KS 1:AS 2:3S 3:JS  1:QS 2:4S 3:TS 0:2S"):
        last = review_seat(last_tricks(ending), 3, deals=2)[-1]
        assert (list(last.view.legal), last.best) == (cards("TS JS"), last.cards)
        assert last.loss.high == last.loss_to_pretrained == 0


def test_it_lists_each_move_with_a_choice_under_its_kind():
    views, choices = [], np.random.default_rng(0)
    game = play("maca-kizi", 1, lambda view: views.append(view) or int(choices.choice(view.legal)))
    decisions = review_seat(game.tables[0], 2, deals=2)
    expected = [
        (move, view)
        for move, view in enumerate(views, 1)
        if view.seat == 2 and len(view.legal) > 1 and not (view.is_passing and view.passed)
    ]
    assert [(each.move, each.view) for each in decisions] == expected
    assert {each.kind for each in decisions} == {"pass", "lead", "follow", "discard"}
    for each in decisions:
        assert len(each.cards) == len(each.best) == (3 if each.kind == "pass" else 1)
        assert {*each.cards, *each.best} <= set(each.view.legal)
        assert (each.kind == "lead") == (not each.view.is_passing and not each.view.trick)
        if each.kind in ("follow", "discard"):
            assert (each.cards[0] % 4 == each.view.trick[0][1] % 4) == (each.kind == "follow")


def test_moving_hidden_cards_changes_no_review():
    """Hands that look the same to a seat up to its seventh trick, and then go other ways."""
    view = next(view for view in random_views(seed=1) if len(view.plays) >= 26)
    games = GameBatch.sample(view, 3, seed=0)
    assert len({str(games.hands(row)) for row in range(3)}) == 3
    games.play_out("duck")
    first, *others = (
        [each for each in review_seat(table, view.seat, deals=6) if len(each.view.plays) <= 26]
        for table in games.tables
    )
    assert others == [first, first]
    assert any(each.loss.value for each in first)


@pytest.mark.parametrize("rules", ["maca-kizi", "spot"])
def test_pretrained_loses_nothing_to_itself(rules):
    game = play(rules, 4, load_agent("pretrained", rules).act)
    assert {each.loss_to_pretrained for each in review_seat(game.tables[0], 1, deals=4)} == {0}


def test_the_best_move_is_measured_on_deals_that_did_not_choose_it(monkeypatch):
    screened, measured, roll_out = [], [], LookAhead.roll_out

    def screen(*given):
        screened.append(given[-1])
        return best_slot(*given)

    def measure(look, root, moves, key, deals, first_deal):
        measured.append((first_deal, deals))
        return roll_out(look, root, moves, key, deals, first_deal)

    monkeypatch.setattr("kafa.eval.review.judging.best_slot", screen)
    monkeypatch.setattr(LookAhead, "roll_out", measure)
    review_seat(HANDS[0].table, 1, deals=12)
    assert (set(screened), set(measured)) == ({6}, {(6, 12)})
