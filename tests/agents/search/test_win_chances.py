import numpy as np
import pytest

from kafa.agents import load_agent, win_chances
from kafa.agents.search.win_chances import chances_of
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.eval.arena import Duel, Format, player_of


def test_chances_follow_the_totals():
    chances = win_chances([60, 50, 70, 95])
    assert sum(chances) == pytest.approx(1)
    assert chances[1] > 0.5 > chances[0] > chances[2] > chances[3]
    assert win_chances([95, 70, 50, 60]) == chances[::-1]
    assert win_chances(np.float32([60, 50, 70, 95])) == chances
    assert win_chances([0] * 4) == pytest.approx([0.25] * 4)


def test_a_finished_match_gives_its_result():
    assert win_chances([40, 100, 40, 41]) == (0.5, 0, 0.5, 0)


def test_a_match_that_bonuses_make_all_but_endless_has_chances_too():
    chances = win_chances([0, 0, 0, -3000], Rules(jack_points=-100))
    assert sum(chances) == pytest.approx(1)
    assert 0.3 < chances[3] < 0.9


@pytest.mark.parametrize("totals", [[1, 2, 3], "1234", [1, 2, 3, 4.5], [0, 0, 0, 10**9], None])
def test_bad_totals_are_refused(totals):
    with pytest.raises(BadInput, match="four whole numbers"):
        win_chances(totals)


def test_chances_agree_with_played_matches():
    rules, player, seen = Rules(), player_of(load_agent("pretrained")), {}

    def note(room):
        for deal, totals in zip(room.deals, room.tables["totals"].copy(), strict=True):
            seen.setdefault(deal, {})[tuple(totals)] = None

    Duel(Format(rules, 0, is_match=True), range(300), [player] * 2).play(note)
    matches = [chances_of(np.array(list(totals)), rules) for totals in seen.values()]
    predicted = np.concatenate([match[:-1] for match in matches])
    won = np.concatenate([np.tile(match[-1], (len(match) - 1, 1)) for match in matches])
    for low, high in ((0, 0.1), (0.1, 0.4), (0.4, 1)):
        within = (low <= predicted) & (predicted < high)
        assert won[within].mean() == pytest.approx(predicted[within].mean(), abs=0.05)


def test_finishing_hand_by_hand_agrees_with_the_sums():
    unreachable = Rules(reset_totals={9_999: 0})
    assert win_chances([60, 50, 70, 95], unreachable) == win_chances([60, 50, 70, 95])


def test_a_tie_break_plays_on_past_the_limit():
    tied, rival, other, behind = win_chances([40, 100, 40, 41], Rules(tie_break=True))
    assert tied == other > behind > 0.2 > 0.02 > rival


def test_a_reset_within_reach_is_worth_something():
    plain, reset = (win_chances([80, 80, 80, 99], Rules(reset_totals=to)) for to in ({}, {100: 0}))
    assert reset[3] > plain[3] + 0.05


def test_a_chosen_moon_no_longer_hands_the_leader_the_match():
    added, chosen = (win_chances([20, 70, 70, 90], Rules(moon=moon)) for moon in ("add", "choose"))
    assert chosen[0] < added[0]
