"""Whole hands and matches in the browser."""

import json

import pytest

from kafa.envs import Rules
from kafa.envs.cards import parse_card
from kafa.play.match import SheetRow

PHONE, DESKTOP = {"width": 390, "height": 760}, {"width": 1280, "height": 800}


@pytest.mark.parametrize(
    ("game", "limit", "screen", "passes"),
    [
        ("maca-kizi", 53, DESKTOP, ["Pass to Left", "Pass to Right", "Pass Across"]),
        ("spot", 100, PHONE, ["Pass to Left"]),
    ],
    ids=["maca-kizi", "spot"],
)
def test_a_whole_match_by_clicking_replays_to_the_scores_shown(
    page, player, site, kafa, game, limit, screen, passes
):
    rules = Rules.load(game).model_copy(update={"match_points": limit})
    site.start(rules=rules)
    page.set_viewport_size(screen)
    player.visit()
    page.click("#start")
    phase, step = player.our_move()
    assert page.locator(".dealer").count() == (game == "spot")
    buttons = []
    while phase != "match_over":
        if phase == "pass":
            buttons.append(page.text_content("#go"))
            player.pass_three()
        elif phase == "play":
            player.tap("#hand .legal")
        else:
            assert page.text_content("#hearts-broken:not([hidden])") == "Hearts broken"
            page.click("#sheet-go")
        phase, step = player.our_move(step)

    assert buttons[: len(passes)] == passes
    with page.expect_download() as download:
        page.click("#download")
    status, out, _ = kafa("replay", download.value.path(), "--json", "-")
    scores = [replayed["scores"] for replayed in json.loads(out)["hands"]]
    totals = [sum(column) for column in zip(*scores, strict=True)]
    assert status == 0
    assert player.numbers("tbody td") == [score for row in scores for score in row]
    assert player.numbers("tfoot td") == totals
    assert set(player.numbers("tfoot .winner")) == {min(totals)}
    assert page.errors == []


def test_the_keyboard_alone_plays_a_hand_and_a_reload_keeps_it(page, player):
    player.visit()
    page.wait_for_selector("#start:focus")
    page.keyboard.press("Enter")
    _, step = player.our_move()
    for key in ["ArrowRight", "Enter", "ArrowRight", "Space", "End", "Enter", "p"]:
        page.keyboard.press(key)
    phase, step = player.our_move(step)
    assert page.locator("#hand .received").count() == 3

    cards = player.cards()
    assert (player.reload(), player.cards()) == ([phase, step], cards)
    page.keyboard.press("h")
    page.wait_for_selector("#hand .best.legal")
    page.keyboard.press("Home")
    while phase == "play":
        page.keyboard.press("Enter")
        phase, step = player.our_move(step)
    assert sum(player.numbers("tbody td")) in (26, 78)
    page.keyboard.press("Enter")
    assert player.our_move(step)[0] == "pass"


def test_received_cards_and_finished_tricks_stay_to_be_read(page, player):
    page.emulate_media(reduced_motion="no-preference")
    step = player.sit_down(pace=0.4)["step"]
    player.pass_three()
    page.wait_for_selector("#received:has-text('From Right') .card:nth-child(3)")
    player.our_move(step)
    page.locator("#hand .legal").first.press("Enter")
    page.wait_for_selector("#trick:has(.winner) .card:nth-child(4)")
    page.wait_for_selector("#last-trick .winner")

    # A new match in mid-play drops whatever was still to be shown of the old one.
    player.new_match()
    assert (len(player.cards()), player.cards("#trick .card")) == (13, [])


def test_cards_that_were_flying_away_can_be_dealt_again(page, player, site):
    page.emulate_media(reduced_motion="no-preference")
    player.sit_down(pace=0.4)
    dealt = player.cards()
    player.pick(3)
    # The dialog opens as the first card takes off, however slow the machine is.
    page.evaluate(
        """() => {
            const animate = Element.prototype.animate;
            Element.prototype.animate = function (...details) {
                Element.prototype.animate = animate;
                document.querySelector("#show-setup").click();
                return animate.apply(this, details);
            };
        }"""
    )
    page.click("#go")
    player.wait_for("#setup[open]")
    site.lobby._opened = 0  # The same deal again.
    player.deal_again()
    player.wait_for("#table[data-phase=pass]:not(:has([aria-pressed=true]))")
    assert player.cards() == dealt
    page.wait_for_function(
        "() => [...hand.children].every((card) => getComputedStyle(card).opacity === '1')"
    )


def test_a_finished_hands_plate_shows_one_total(page, player):
    state = player.sit_down(lambda state: state["phase"] == "play" and any(state["points"]))
    assert sum(player.numbers(".taken")) == sum(state["points"])
    state = player.skip_to("hand_over")
    assert sorted(player.numbers(".total")) == sorted(state["totals"])
    assert player.numbers(".taken") == []
    assert "in this hand" not in page.text_content("#table")


def test_a_moon_and_a_shared_win_in_both_languages(page, player, site):
    player.sit_down()
    match = site.lobby.match(player.table)
    while not match.game.is_hand_over:
        match.game.move(match.game.view().legal[0])
    match.game.table["totals"], match.game.is_over = [40, 104, 40, 76], True
    match.sheet.append(
        SheetRow("left", [26, 26, 0, 26], match.game.totals, 2, False, [None] * 4, False)
    )
    match.step += 2

    page.reload()
    assert page.text_content("#sheet[open] h2") == "You and Top share the win"
    assert page.text_content("#moon b") == "Top shot the moon!"
    page.click("#close-sheet")
    page.click("#switch-language")
    page.reload()
    assert page.text_content("#sheet[open] h2") == "Sen ve karşıdaki birinciliği paylaştınız"
    assert page.text_content("#moon b") == "Karşıdaki kafa attı!"


def test_the_sheet_shows_what_house_rules_did(page, player, site, tmp_path):
    """One suit each: you lead clubs and shoot the moon, first to a tie and then to be spared."""
    (path := tmp_path / "house.toml").write_text(
        'pass_cycle = ["hold"]\nmoon = "choose"\ntie_break = true\nreset_totals = { 126 = 10 }'
    )
    site.start(rules=path)
    suits = [[rank + suit for rank in "23456789TJQKA"] for suit in "CDHS"]

    def shoot_from(totals):
        match = site.lobby.match(table := site.deal()["id"])
        match.sheet.append(SheetRow("hold", totals, totals, None, False, [None] * 4, False))
        match.game.table["totals"] = totals
        match.game.redeal(suits)
        match.replay(parse_card(card) for trick in zip(*suits, strict=True) for card in trick)
        player.join(table, "hand_over")
        return page.inner_text("#sheet[open]")

    sheet = shoot_from([10, 100, 80, 50])
    assert player.numbers("tfoot td") == [10, 10, 106, 76]
    assert "126 → 10" in sheet
    assert "Left lands on exactly 126, which becomes 10." in sheet
    assert "the lowest total is shared, so the match goes on" in sheet
    assert "The points go to the others" in sheet

    assert "would have lost the match, so they come off" in shoot_from([60, 10, 80, 50])
    assert player.numbers("tfoot td") == [34, 10, 80, 50]
    page.keyboard.press("Escape")
    page.click("#switch-language")
    assert "Soldaki tam 126 puana geldi; toplam 10 oldu." in shoot_from([10, 100, 80, 50])


def test_both_languages_have_every_phrase(page, site):
    page.goto(site.url)
    english, turkish = page.evaluate(
        """async () => {
            const keys = (words) => Object.entries(words).map(
                ([key, value]) => [key, typeof value === "object" ? keys(value) : typeof value]
            );
            return Object.values((await import("/js/language.js")).LANGUAGES).map(keys);
        }"""
    )
    assert english == turkish
