import runpy

from helpers import ROOT, cards
from kafa.envs import Game

EXAMPLE = str(ROOT / "examples" / "rollout_search.py")


def test_it_plays_a_hand(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert "Points, with the search in seat 0: [" in capsys.readouterr().out


def test_it_drops_the_queen_under_the_ace():
    deal = [
        "2C 3C 4C 5C 6C 2D 3D 4D 2H 3H 4H KS QS",
        "7C 8C 9C 5D 6D 7D 5H 6H 7H 2S 3S 4S 5S",
        "TC JC QC 8D 9D TD 8H 9H TH 6S 7S 8S 9S",
        "KC AC JD QD KD AD JH QH KH AH TS JS AS",
    ]
    game = Game(deal=deal, pass_direction="hold")
    for card in cards("2C 7C TC AC AS"):
        game.move(card)
    assert [runpy.run_path(EXAMPLE)["RolloutSearch"](200).act(game.view())] == cards("QS")
