import re

from kafa.envs import Game
from kafa.envs.cards import parse_card


def cards_shown(thing):
    return {parse_card(name) for name in re.findall(r">(\w+[♣♦♥♠])<", thing._repr_html_())}


def test_a_game_shows_every_card_and_a_view_only_those_that_its_seat_has_seen():
    game = Game(key=3, pass_direction="left")
    while True:
        assert cards_shown(game) == set(range(52))
        for view in map(game.view, range(4)):
            played = [card for _, card in view.plays]
            assert cards_shown(view) == {*view.hand, *view.passed, *view.received, *played}
        if game.is_over:
            break
        assert f"Seat {game.turn}, to act" in game._repr_html_()
        game.move(game.view().legal[-1])
    assert re.findall(r"points (\d+)", game._repr_html_()) == list(map(str, game.points))
