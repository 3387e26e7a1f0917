"""Double presses, keys and dialogs: nothing happens that the person did not mean."""

import time

import pytest

from kafa.envs import Rules


def middle(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Presser:
    """Real input that carries its own time, so a slow machine cannot stretch a double press."""

    def __init__(self, page):
        self._send, self._start = page.context.new_cdp_session(page).send, time.time()

    def click(self, point, at):
        details = {"x": point[0], "y": point[1], "button": "left", "clickCount": 1}
        for kind in ("mousePressed", "mouseReleased"):
            self._send("Input.dispatchMouseEvent", details | self._event(kind, at))

    def enter(self, at, is_held=False):
        details = {"key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r", "autoRepeat": is_held}
        self._send("Input.dispatchKeyEvent", details | self._event("keyDown", at))

    def _event(self, kind, at):
        return {"type": kind, "timestamp": self._start + at}


def settle(page):
    """Whatever a press has sent has been answered once a later request has."""
    page.evaluate("async () => { for (const _ of [1, 2, 3]) await fetch('api/menu'); }")


def can_choose(state):
    return state["phase"] == "play" and len(state["legal"]) == len(state["hand"])


def test_a_double_tap_on_a_dialogs_button_does_not_play_the_card_beneath(page, player):
    page.set_viewport_size({"width": 390, "height": 700})
    before = player.sit_down(can_choose)
    page.click("#show-setup")
    page.locator("#resume").scroll_into_view_if_needed()
    point = middle(player.box("#resume"))
    presser = Presser(page)
    presser.click(point, at=0)
    player.wait_for("#setup:not([open])")
    assert page.evaluate("([x, y]) => !!document.elementFromPoint(x, y).closest('.legal')", point)
    presser.click(point, at=0.2)
    settle(page)
    assert player.state == before

    presser.click(point, at=1)
    player.our_move(before["step"])


@pytest.mark.parametrize("seconds", [0.1, 2])
def test_s_enter_enter_only_closes_the_sheet(page, player, seconds):
    before = player.sit_down("play")
    page.keyboard.press("Home")
    page.keyboard.press("s")
    presser = Presser(page)
    presser.enter(at=0)
    presser.enter(at=seconds)
    settle(page)
    assert (player.state, page.is_visible("#sheet")) == (before, False)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    player.our_move(before["step"])


def test_a_held_enter_plays_one_card(page, player):
    before = player.sit_down("play")
    page.keyboard.press("Home")
    presser = Presser(page)
    presser.enter(at=0)
    player.our_move(before["step"])
    player.wait_for(".legal:focus")
    presser.enter(at=1, is_held=True)
    settle(page)
    assert len(player.state["hand"]) == 12


@pytest.mark.parametrize("device", ["mouse", "keyboard"])
def test_pressing_the_final_sheets_new_match_twice_keeps_the_record(page, player, site, device):
    site.start(rules=Rules(match_points=1))
    finished = player.sit_down("match_over")
    # Whatever the screen, let the two buttons lie in the same spot.
    page.evaluate(
        """() => document.querySelectorAll("#sheet-go, #start").forEach(({ style }) =>
            Object.assign(style, { position: "fixed", left: "600px", top: "400px" }))"""
    )
    presser = Presser(page)
    press = presser.enter if device == "keyboard" else lambda at: presser.click((630, 420), at)
    press(at=0)
    player.wait_for("#setup[open]")
    press(at=0.35)
    settle(page)
    assert page.is_visible("#setup")
    assert player.state == finished


def test_p_on_the_score_sheet_deals_the_next_hand(page, player):
    state = player.sit_down("hand_over")
    page.keyboard.press("p")
    assert player.our_move(state["step"])[0] == "pass"
    assert not page.is_visible("#sheet")


def test_escape_on_the_first_dialog_leaves_a_way_to_start(page, player):
    player.visit()
    page.keyboard.press("Escape")
    player.wait_for("#welcome button:focus")
    page.keyboard.press("Enter")
    page.click("#start")
    assert player.our_move()[0] == "pass"
    assert not page.is_visible("#welcome")
