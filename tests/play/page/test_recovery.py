"""Other tabs, reloads, and a server that stops: the match is never lost, nor the page stuck."""

import json
import shutil

from kafa.envs import Rules
from kafa.play.saves import read_match

PICKED = "#hand [aria-pressed=true]"


def showing(player, hand):
    """Waits until the tab shows exactly this hand."""
    script = "(names) => [...hand.children].map((card) => card.dataset.card).join() === names"
    player.page.wait_for_function(script, arg=",".join(hand))


def test_an_old_tab_follows_a_deleted_match_to_the_new_one(player, site):
    old = player.sit_down("play")["id"]
    other = player.second_tab()
    other.new_match()
    dealt = other.state
    site.api.delete(f"/tables/{old}")
    player.tap("#hand .legal")
    showing(player, dealt["hand"])
    other.reload()
    assert (other.table, other.cards()) == (dealt["id"], dealt["hand"])


def open_saved_matches(page):
    page.keyboard.press("n")
    page.click("#show-matches")
    page.wait_for_selector("#matches[open]")


def test_a_new_deal_or_a_link_leaves_a_way_back_to_each_match(page, player, site):
    site.start(rules=Rules(match_points=1))
    finished = player.sit_down("match_over")
    page.keyboard.press("Escape")
    player.new_match()
    unfinished = player.skip_to("play")
    player.sit_down()
    for state in (unfinished, finished):
        open_saved_matches(page)
        assert page.locator("#matches li").count() == 3
        row = page.locator(f"[data-table='{state['id']}']")
        assert f"You\xa0{state['totals'][0]} · " in row.text_content()
        row.locator(".open").click()
        player.wait_for(f"#table[data-step='{state['step']}']")
        assert (player.state, player.cards()) == (state, state["hand"])


def test_deleting_a_match_asks_first(page, player, site):
    before = player.sit_down("play")
    open_saved_matches(page)
    for decline in ("Escape", "Enter"):
        page.click("#matches .delete")
        assert "Hand 1" in page.text_content("#delete[open]")
        page.keyboard.press(decline)
        player.wait_for("#delete:not([open])")
        assert player.state == before
    page.click("#matches .delete")
    page.click("#delete [value=delete]")
    page.wait_for_selector("#matches-note:has-text('No match')")
    assert site.api.get(f"/tables/{before['id']}").status_code == 404
    page.keyboard.press("Escape")
    assert (page.is_visible("#start"), page.is_visible("#resume")) == (True, False)


def test_matches_that_began_together_are_told_apart_also_when_deleting(page, player, site):
    states = [player.sit_down(), player.sit_down(), player.sit_down("play")]
    open_saved_matches(page)
    for state in states:
        row = page.locator(f"[data-table='{state['id']}']")
        assert row.locator(".chip").count() == 13
        assert ("Trick 1" in row.text_content()) == (state["phase"] == "play")
    texts = page.eval_on_selector_all("#matches .held", "(all) => all.map((n) => n.innerHTML)")
    assert len(set(texts)) == 3
    row.locator(".delete").click()
    assert page.inner_html("#delete[open] .match") == row.locator(".match").inner_html()


def test_each_match_keeps_its_own_picks(page, player):
    picks = {}
    for count in (1, 2):
        state = player.sit_down()
        player.pick(count)
        picks[state["id"]] = state["hand"], player.cards(PICKED)
    for table, (hand, picked) in picks.items():
        open_saved_matches(page)
        page.click(f"[data-table='{table}'] .open")
        showing(player, hand)
        player.our_move()
        assert player.cards(PICKED) == picked


def test_back_closes_one_dialog_at_a_time_and_only_then_leaves(page, player, site):
    def open_dialogs(count):
        page.wait_for_function(
            """(count) => document.querySelectorAll("dialog[open]").length === count
                && (history.state?.dialogs ?? 0) === count""",
            arg=count,
        )

    state = player.sit_down()
    open_saved_matches(page)
    page.click("#matches .delete")
    for count in (2, 1, 0):
        page.evaluate("history.back()")
        open_dialogs(count)
    assert player.state == state

    page.keyboard.press("r")
    open_dialogs(1)
    page.keyboard.press("Escape")
    open_dialogs(0)
    page.go_back()
    assert page.url == "about:blank"


def test_the_page_says_so_until_the_moves_are_saved(page, player, site, saves):
    step = player.sit_down("play")["step"]
    assert not page.is_visible("#unsaved")
    away = saves.rename(saves.with_name("away"))
    saves.write_text("A file is in the way.")
    player.tap("#hand .legal")
    player.our_move(step)
    assert page.inner_text("#unsaved:visible").startswith("Not saved")
    player.reload()
    page.click("#switch-language")
    page.keyboard.press("s")
    assert page.inner_text("#sheet #unsaved:visible").startswith("Kaydedilemedi")

    saves.unlink()
    away.rename(saves)
    player.wait_for("#unsaved[hidden]")
    assert read_match(saves / f"match-{player.table}.json").step == player.state["step"] > step


def test_a_hint_in_an_old_tab_catches_up(page, player):
    step = player.sit_down("play")["step"]
    other = player.second_tab()
    other.tap("#hand .legal")
    other.our_move(step)
    page.click("#hint")
    showing(player, other.cards())
    page.click("#hint")
    player.wait_for("#hand .best.legal")


def test_a_restart_keeps_the_match_and_its_record(page, player, site):
    before = player.sit_down("hand_over", rules="spot")
    site.start()
    with page.expect_download() as download:
        page.click("#download")
    assert json.loads(download.value.path().read_text())["scores"] == before["totals"]
    site.start()
    player.reload()
    assert player.numbers("tfoot td") == before["totals"]
    page.click("#sheet-go")
    assert player.our_move(before["step"])[0] == "pass"


def test_a_lost_match_is_reported_and_its_choices_are_offered_again(page, player, site, saves):
    player.visit()
    page.check("[name=rules][value=spot]")
    page.locator("[name=opponent]").nth(1).select_option("duck")
    page.click("#start")
    player.our_move()
    player.skip_to("hand_over")
    shutil.rmtree(saves, ignore_errors=True)
    site.start()
    for notice_it in (lambda: page.click("#download"), page.reload):
        notice_it()
        assert "no longer on the server" in page.text_content("#setup[open] [role=alert]:visible")
        assert page.is_checked("[name=rules][value=spot]")
        assert page.locator("[name=opponent]").nth(1).input_value() == "duck"
    page.click("#start")
    assert player.our_move()[0] == "pass"
    assert not page.is_visible("#trouble")


def test_a_link_opens_its_match_and_a_dead_one_loses_nothing(page, player, site):
    state = player.sit_down()
    assert page.url == f"{site.url}?pace=0"
    page.goto(f"{page.url}&table=gone")
    showing(player, state["hand"])
    assert player.table == state["id"]


def test_a_suspended_server_brings_a_sign_then_the_banner_and_play_goes_on(page, player, site):
    player.sit_down("play")
    with site.suspended():
        player.tap("#hand .legal")
        page.wait_for_selector("#waiting")
        page.wait_for_selector("#trouble:has-text('does not answer')")
        assert not page.is_visible("#waiting")
    player.wait_for("#trouble[hidden]")
    # The card may or may not have arrived. Either way, the hand can be played on.
    player.our_move()
    player.tap("#hand .legal")
    player.wait_for("#last-trick:not([hidden])")


def test_picks_outlast_a_reload_and_a_retry(page, player):
    step = player.sit_down()["step"]
    player.pick(2)
    picks = player.cards(PICKED)
    player.reload()
    assert player.cards(PICKED) == picks

    player.pick(1)
    picks = player.cards(PICKED)
    page.route("**/pass", lambda route: route.fulfill(status=500, json={"error": "No."}), times=1)
    page.click("#go")
    assert page.inner_text("#trouble:visible p") == "The server refused: No."
    page.click("#trouble button")
    player.wait_for("#trouble[hidden]")
    player.our_move()
    assert player.cards(PICKED) == picks

    page.keyboard.press("p")
    player.our_move(step)
    player.skip_to(lambda state: state["phase"] == "pass")
    assert player.cards(PICKED) == []


def test_the_banner_fits_takes_focus_follows_the_language_and_leaves(page, player, site):
    page.set_viewport_size({"width": 360, "height": 640})
    player.sit_down()
    site.stop()
    page.click("#hint")
    player.wait_for("#trouble button:focus")
    page.click("#switch-language")
    assert page.inner_text("#trouble p").startswith("Sunucu yanıt vermiyor")
    banner, text, button = (player.box(f"#trouble {part}") for part in ("", "p", "button"))
    assert 0 <= banner["left"] <= min(text["left"], button["left"])
    assert max(text["right"], button["right"]) <= banner["right"] <= 360
    assert text["height"] < 70

    site.start()
    player.wait_for("#trouble[hidden]")
    player.wait_for("#hand .best")


def test_the_banner_can_be_reached_in_a_dialog(page, player, site):
    player.sit_down("hand_over")
    site.stop()
    page.click("#download")
    player.wait_for("#sheet #trouble button:focus")
    with page.expect_download():
        site.start()
    assert not page.is_visible("#trouble")
