"""Worked hands and matches, for what OpenSpiel cannot check."""

import pytest

from helpers import cards
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules, hearts_v0

# Each seat holds a whole suit, so seat 0 leads clubs and takes every trick.
ONE_SUIT_EACH = [list(range(suit, 52, 4)) for suit in range(4)]


def play_lowest(game):
    while not game.is_hand_over:
        game.move(game.view().legal[0])
    return game


def sweep(rules, **arguments):
    return play_lowest(Game(rules, deal=ONE_SUIT_EACH, pass_direction="hold", **arguments))


# Seat 1 takes the first three tricks, with QS, JD and AH. Seat 2 takes 2H, and seat 3 QH.
SPLIT_DEAL = [
    "2C 2S 2D 3C 4C 5C 6C 7C 8C 9C TC JC QC",
    "AC AS AD 3D 4H 5H 6H 7H 8H 9H TH JH QH",
    "KC QS JD 4D 5D 6D 7D 8D 9D TD QD KD 3S",
    "4S 5S 6S 7S 8S 9S TS JS KS 2H 3H KH AH",
]
SPLIT_OPENING = "2C AC KC KS  AS QS JS 2S  AD JD AH 2D  3D KD 2H 3C  3S TS 4C QH"


def play_split(rules, **arguments):
    game = Game(rules, deal=SPLIT_DEAL, pass_direction="hold", **arguments)
    for card in cards(SPLIT_OPENING):
        game.move(card)
    return game


def test_spot_hearts_cost_their_rank_and_the_queen_25():
    game = play_split("spot")
    assert game.points == [0, 25 + 14, 2, 12]  # QS and AH; 2H; QH.
    assert sum(play_lowest(game).points) == 129


def test_maca_kizi_hearts_cost_one_and_the_queen_13():
    game = play_split("maca-kizi")
    assert game.points == [0, 14, 1, 1]
    assert sum(play_lowest(game).points) == 26


def test_the_jack_counts_under_omnibus():
    assert play_split("omnibus").points == [0, 4, 1, 1]


@pytest.mark.parametrize(
    ("rules", "scores"),
    [
        (Rules.load("maca-kizi"), [0, 26, 26, 26]),
        (Rules.load("maca-kizi", moon="subtract"), [-26, 0, 0, 0]),
        (Rules.load("maca-kizi", moon="none", no_tricks_points=-5), [26, -5, -5, -5]),
        (Rules.load("maca-kizi", no_tricks_points=-5), [0, 26, 26, 26]),
        (Rules.load("omnibus"), [-10, 26, 26, 26]),
        (Rules.load("spot"), [129, 0, 0, 0]),
        (Rules.load("spot", moon="add"), [0, 129, 129, 129]),
    ],
)
def test_one_seat_takes_everything(rules, scores):
    game = sweep(rules)
    assert (game.points, game.sweeper) == (scores, 0)


def play_sweeps(rules, sweepers):
    """A match in which the given seats take every trick, one hand after another."""
    game = Game(rules, is_match=True)
    for hand, seat in enumerate(sweepers):
        assert not game.is_over
        if hand:
            game.next_hand()
        game.redeal(ONE_SUIT_EACH[-seat:] + ONE_SUIT_EACH[:-seat], "hold")
        play_lowest(game)
    return game


def test_a_maca_kizi_match_ends_at_100():
    game = play_sweeps("maca-kizi", [0, 0, 0, 1])
    assert (game.totals, game.is_over, game.winners) == ([26, 78, 104, 104], True, [0])
    with pytest.raises(BadInput, match="match is over"):
        game.next_hand()


def test_a_spot_match_ends_at_500_and_ties_share_the_win():
    game = play_sweeps("spot", [0, 0, 1, 0, 0])
    assert (game.totals, game.is_over, game.winners) == ([516, 129, 0, 0], True, [2, 3])


@pytest.mark.parametrize(("limit", "is_over"), [(26, True), (27, False)])
def test_reaching_the_limit_exactly_ends_the_match(limit, is_over):
    assert play_sweeps(Rules(match_points=limit), [0]).is_over == is_over


@pytest.mark.parametrize(
    ("reward", "paid"),
    [
        ("penalty", [-129, 0, 0, 0]),
        ("trick", [-129, 0, 0, 0]),
        ("margin", [-129, 43, 43, 43]),
        ("win", [0, 1 / 3, 1 / 3, 1 / 3]),
    ],
)
@pytest.mark.parametrize("episode", ["hand", "match"])
def test_each_reward_of_a_worked_hand(reward, paid, episode):
    env = hearts_v0.env(Rules.load("spot", match_points=129), episode, reward)
    env.reset(options={"deal": ONE_SUIT_EACH, "pass_direction": "hold"})
    earned = dict.fromkeys(env.agents, 0)
    for agent in env.agent_iter():
        observation, reward_so_far, terminated, _, _ = env.last()
        earned[agent] += reward_so_far
        env.step(None if terminated else observation["action_mask"].argmax())
    assert list(earned.values()) == pytest.approx(paid)


def test_directions_cycle_and_the_spot_dealer_moves_left():
    game, hands = Game(Rules.load("spot", match_points=10_000), 3, is_match=True), []
    for _ in range(5):
        hands.append((game.pass_direction, game.dealer))
        play_lowest(game).next_hand()
    directions, dealers = zip(*hands, strict=True)
    assert directions == ("left", "right", "across", "hold", "left")
    assert list(dealers) == [(dealers[0] + hand) % 4 for hand in range(5)]
    assert {Game("spot", key).dealer for key in range(40)} == {0, 1, 2, 3}
    assert Game("maca-kizi").dealer is None


def test_a_match_that_no_total_can_end_still_stops():
    env = hearts_v0.env(Rules(jack_points=-500, passing=False, match_points=10_000), "match")
    env.reset(seed=0)
    env._dealer.tables["hand_number"] = 4_999
    for _ in range(52):
        env.step(env.view().legal[0])
    assert all(env.terminations.values())
