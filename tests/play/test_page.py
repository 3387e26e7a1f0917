# ruff: noqa: F811
import json
from threading import Thread

import pytest

from browser import chromium, page  # noqa: F401
from kafa.play.lobby import Lobby
from kafa.play.match import SheetRow
from kafa.play.server import create_server, listen, page_url

PHONE, DESKTOP = {"width": 390, "height": 760}, {"width": 1280, "height": 800}
OUR_MOVE = "#table:is([data-phase=pass], [data-phase=play], [data-phase$=_over])"


@pytest.fixture
def lobby():
    return Lobby(["heuristic"], seed=5, adviser="heuristic")


@pytest.fixture
def url(lobby):
    lobby.rehearse()
    server = create_server(lobby, "127.0.0.1")
    with listen("127.0.0.1", 0) as listener:
        thread = Thread(target=server.run, args=[[listener]])
        thread.start()
        yield page_url(listener)
        server.should_exit = True
        thread.join()


def sit_down(page, url, rules="maca-kizi", pace=0):
    page.goto(f"{url}?pace={pace}")
    page.check(f"[name=rules][value={rules}]")
    page.click("#start")
    return our_move(page)


def our_move(page, after=-1):
    """Waits until it is up to us, at a later step than `after`; gives the phase and the step."""
    # Playwright's own waits take a few frames each, which adds up over a match.
    wait = """async (selector) => {
        for (const end = Date.now() + 60_000; Date.now() < end; ) {
            const table = document.querySelector(selector);
            if (table) return [table.dataset.phase, table.dataset.step];
            await new Promise((resolve) => setTimeout(resolve, 4));
        }
        throw new Error(`Still waiting for ${selector}`);
    }"""
    return page.evaluate(wait, f"{OUR_MOVE}:not([data-step='{after}'])")


def tap(page, selector):
    """A real mouse click near a card's top left, the part that its neighbours leave in sight."""
    box = page.evaluate("(s) => document.querySelector(s).getBoundingClientRect()", selector)
    page.mouse.click(box["x"] + box["width"] * 0.3, box["y"] + box["height"] * 0.2)


def pass_three(page):
    for _ in range(3):
        tap(page, "#hand [aria-pressed=false]")
    page.click("#go")


def hand(page):
    return page.eval_on_selector_all("#hand .card", "(cards) => cards.map((c) => c.dataset.card)")


def numbers(page, selector):
    return [int(text) for text in page.locator(selector).all_text_contents()]


@pytest.mark.parametrize(("rules", "screen"), [("maca-kizi", DESKTOP), ("spot", PHONE)])
def test_a_whole_match_by_clicking_replays_to_the_scores_shown(page, url, kafa, rules, screen):
    page.set_viewport_size(screen)
    phase, step = sit_down(page, url, rules)
    assert page.locator(".dealer").count() == (rules == "spot")
    buttons = []
    while phase != "match_over":
        if phase == "pass":
            buttons.append(page.text_content("#go"))
            pass_three(page)
        elif phase == "play":
            tap(page, "#hand .legal")
        else:
            assert page.text_content("#hearts-broken:not([hidden])") == "Hearts broken"
            page.click("#sheet-go")
        phase, step = our_move(page, step)

    assert buttons[:3] == ["Pass to Left", "Pass to Right", "Pass Across"]
    with page.expect_download() as download:
        page.click("#download")
    status, out, _ = kafa("replay", download.value.path(), "--json", "-")
    scores = [replayed["scores"] for replayed in json.loads(out)["hands"]]
    totals = [sum(column) for column in zip(*scores, strict=True)]
    assert status == 0
    assert numbers(page, "tbody td") == [score for row in scores for score in row]
    assert numbers(page, "tfoot td") == totals
    assert set(numbers(page, "tfoot .winner")) == {min(totals)}


def test_the_keyboard_alone_plays_a_hand_and_a_reload_keeps_it(page, url):
    page.goto(f"{url}?pace=0")
    page.wait_for_selector("#start:focus")
    page.keyboard.press("Enter")
    _, step = our_move(page)
    for key in ["ArrowRight", "Enter", "ArrowRight", "Space", "End", "Enter", "p"]:
        page.keyboard.press(key)
    phase, step = our_move(page, step)
    assert page.locator("#hand .received").count() == 3

    cards = hand(page)
    page.reload()
    assert (our_move(page), hand(page)) == ([phase, step], cards)
    page.keyboard.press("h")
    page.wait_for_selector("#hand .best.legal")
    page.keyboard.press("Home")
    while phase == "play":
        page.keyboard.press("Enter")
        phase, step = our_move(page, step)
    assert sum(numbers(page, "tbody td")) in (26, 78)
    page.keyboard.press("Enter")
    assert our_move(page, step)[0] == "pass"


def test_received_cards_and_finished_tricks_stay_to_be_read(page, url):
    page.emulate_media(reduced_motion="no-preference")
    _, step = sit_down(page, url, pace=0.4)
    pass_three(page)
    page.wait_for_selector("#received:has-text('From Right') .card:nth-child(3)")
    _, step = our_move(page, step)
    tap(page, "#hand .card:not(.legal)")
    assert page.text_content("#prompt") == "Choose one of the bright cards"
    page.locator("#hand .legal").first.press("Enter")
    page.wait_for_selector("#trick:has(.winner) .card:nth-child(4)")
    page.wait_for_selector("#last-trick .winner")

    # A new match in mid-play drops whatever was still to be shown of the old one.
    page.click("#show-setup")
    page.click("#start")
    page.wait_for_selector("#table[data-phase=pass][data-step='0']")
    assert (len(hand(page)), page.locator("#trick .card").count()) == (13, 0)


def test_a_moon_and_a_shared_win_in_both_languages(page, url, lobby):
    sit_down(page, url)
    match = lobby.match(page.evaluate("localStorage['kafa.table']"))
    while not match.game.is_hand_over:
        match.game.move(match.game.view().legal[0])
    match.game.table["totals"], match.game.is_over = [40, 104, 40, 76], True
    match.sheet.append(SheetRow("left", [26, 26, 0, 26], match.game.totals, sweeper=2))
    match.step += 2

    page.reload()
    assert page.text_content("#sheet[open] h2") == "You and Top share the win"
    assert page.text_content("#moon b") == "Top shot the moon!"
    page.click("#close-sheet")
    page.click("#switch-language")
    page.reload()
    assert page.text_content("#sheet[open] h2") == "Sen ve karşıdaki birinciliği paylaştınız"
    assert page.text_content("#moon b") == "Karşıdaki kafa attı!"


def test_both_languages_have_every_phrase(page, url):
    page.goto(url)
    english, turkish = page.evaluate(
        """async () => {
            const keys = (words) => Object.entries(words).map(
                ([key, value]) => [key, typeof value === "object" ? keys(value) : typeof value]
            );
            return Object.values((await import("/js/language.js")).LANGUAGES).map(keys);
        }"""
    )
    assert english == turkish
