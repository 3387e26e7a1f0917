"""One hand, every dialog and the download, in the other browser engine."""

import json
import time

import pytest

from browser import firefox  # noqa: F401

ENTER, ESCAPE, HOME = "\ue007", "\ue00c", "\ue011"


def until(get):
    deadline = time.monotonic() + 300
    while not (value := get()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Tab:
    def __init__(self, browser):
        self._firefox = browser

    def find(self, selector):
        return until(lambda: self._firefox.find_elements("css selector", selector))[0]

    def click(self, selector):
        self.find(selector).click()

    def tap(self, selector):
        """On the part of a card that its neighbours leave in sight."""
        box = self.find(selector).rect
        mouse = self._firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        x, y = int(box["x"] + box["width"] * 0.3), int(box["y"] + box["height"] * 0.3)
        mouse.pointer_move(x, y).click().perform()

    def press(self, keys):
        self._firefox.actions.sequence("key", "keyboard").send_keys(keys).perform()

    def our_move(self, after=None):
        phases = "[data-phase=pass], [data-phase=play], [data-phase$=_over]"
        table = self.find(f"#table:is({phases}):not([data-step='{after}'])")
        return table.get_attribute("data-phase"), table.get_attribute("data-step")

    def texts(self, selector):
        return [node.text for node in self._firefox.find_elements("css selector", selector)]


@pytest.mark.slow
def test_a_hand_the_dialogs_and_the_download(site, firefox, tmp_path):  # noqa: F811
    tab = Tab(firefox)
    firefox.set_window_rect(width=1000, height=760)
    firefox.navigate(f"{site.url}?pace=0")
    tab.click("#setup[open] #setup-rules")
    assert "queen of spades costs 13" in tab.find("#rules[open]").text
    tab.press(ESCAPE)
    tab.click("#start")
    phase, step = tab.our_move()

    tab.click("#hint")
    for _ in range(3):
        tab.tap("#hand .best[aria-pressed=false]")
    tab.click("#go")
    phase, step = tab.our_move(step)

    tab.press(f"{HOME}s{ENTER}{ENTER}n")
    tab.click("#setup[open] #show-matches")
    tab.find("#matches[open] li")
    tab.press(ESCAPE)
    tab.click("#resume")
    assert (tab.our_move(), len(tab.texts("#hand .card"))) == ((phase, step), 13)

    while phase == "play":
        tab.tap("#hand .legal")
        phase, step = tab.our_move(step)
    tab.click("#sheet[open] #download")
    folder = tmp_path / "downloads"
    record = until(lambda: "".join(path.read_text() for path in folder.glob("kafa-match.jsonl")))
    assert [str(score) for score in json.loads(record)["scores"]] == tab.texts("tfoot td")

    tab.press("v")
    until(lambda: "decisions" in tab.find("#review[open] #review-note").text)
    tab.press(ESCAPE)
    tab.find("#review:not([open])")
    tab.press("p")
    assert tab.our_move(step)[0] == "pass"
