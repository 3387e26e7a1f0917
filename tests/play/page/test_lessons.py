"""What the table teaches: names, rules, refusals, hints and reviews."""

import json
import re

import pytest

from kafa.envs import Rules
from kafa.envs.cards import parse_card
from kafa.play.match import SheetRow, describe_rules

SUITS = {"C": "clubs", "D": "diamonds", "H": "hearts", "S": "spades"}
SMALL_EXPERT = "expert@8"


def test_built_in_opponents_go_by_plain_translated_names(page, player, site):
    site.start(["medium", SMALL_EXPERT, "duck"])
    player.visit()
    offered = page.locator("[name=opponent]").first.locator("option").all_text_contents()
    assert {"Easy", "Medium", "Hard", "Expert"} <= set(offered)
    assert all(name[0].isupper() for name in offered)
    page.click("#start")
    player.our_move()
    assert page.locator(".who small").all_text_contents() == ["Medium", "Expert (8)", "Cautious"]
    page.click("#switch-language")
    assert page.locator(".who small").all_text_contents() == ["Orta", "Uzman (8)", "Temkinli"]


def test_the_rules_page_follows_the_game(page, player):
    player.visit()
    page.check("[name=rules][value=spot]")
    page.click("#setup-rules")
    spot = page.inner_text("#rules[open]")
    assert all(fact in spot for fact in ["Spot Hearts", "500", "costs 25", "rank", "no moon"])
    page.keyboard.press("Escape")
    page.check("[name=rules][value=maca-kizi]")
    page.click("#start")
    player.our_move()
    page.keyboard.press("r")
    usual = page.inner_text("#rules[open]")
    assert all(fact in usual for fact in ["100", "costs 13", "costs 1 point", "each of the others"])


def test_every_option_shows_on_the_rules_page_in_both_languages(page, site):
    usual = describe_rules(Rules())["options"]
    changes = {
        "heart_points": "rank",
        "moon": "choose",
        "pass_cycle": ["left"],
        "reset_totals": {100: 50},
    }
    variants = [
        usual | {name: changes.get(name) or (not value if isinstance(value, bool) else value + 7)}
        for name, value in usual.items()
    ]
    page.goto(site.url)
    languages = page.evaluate(
        """async (variants) => Object.values((await import("/js/language.js")).LANGUAGES).map(
            (words) => variants.map((options) => JSON.stringify(words.rulebook(options))))""",
        [usual, *variants],
    )
    assert [len(set(texts)) for texts in languages] == [len(usual) + 1] * 2


def deal(player, hands, plays="", goal="play"):
    """Sits down to these cards, with no pass, and with these plays made."""
    table = player.site.deal()["id"]
    match = player.site.lobby.match(table)
    match.game.redeal(hands, "hold")
    match.replay(map(parse_card, plays.split()))
    return player.join(table, goal)


def suit(letter):
    return [rank + letter for rank in "23456789TJQKA"]


def refusal(player, card):
    player.tap(f"#hand [data-card='{card}']")
    return player.page.text_content("#prompt")


def test_a_refused_card_names_the_rule(player):
    clubs, diamonds, hearts, spades = map(suit, "CDHS")
    deal(player, [clubs, diamonds, hearts, spades])
    assert refusal(player, "3C") == "The first trick opens with the 2 of clubs"

    deal(player, [[*hearts[:12], "2D"], clubs, ["AH", *diamonds[1:]], spades])
    assert refusal(player, "2H") == "No heart or queen of spades on the first trick"

    hands = [["KC", "AC", *hearts[:11]], [*clubs[:11], "KH", "AH"], diamonds, spades]
    step = deal(player, hands)["step"]
    assert refusal(player, "2H") == "You must follow suit: play one of your clubs"
    player.tap("#hand .legal")
    player.our_move(step)
    assert refusal(player, "2H") == "You cannot lead a heart until hearts are broken"


def test_a_hint_after_one_pick_names_three_cards_and_marks_only_those(page, player, site):
    site.start(adviser="hard")
    player.sit_down()
    player.pick(1)
    page.click("#hint")
    player.wait_for("#hand .best")
    best = player.cards("#hand .best")
    named = re.findall(r"of (\w+)", page.text_content("#prompt"))
    assert sorted(named) == sorted(SUITS[card[1]] for card in best)
    assert len(best) == 3
    assert player.cards("#hand .card:has(.advice:not(:empty))") == best
    assert len(player.cards("#hand [aria-pressed=true]")) == 1


def test_a_hint_gives_its_purpose_and_then_the_worst_danger(page, player, site):
    site.start(adviser=SMALL_EXPERT)
    deal(player, QUEEN_UNDER_THE_ACE, "2C 3C 4C AC AS")
    page.click("#hint")
    player.wait_for("#hand .best")
    assert page.text_content("#prompt") == "Hint: play the queen of spades"
    assert page.text_content("#why > :first-child").startswith("Drop Q now: she cannot win")
    assert re.match(r"K would cost about \d+\.\d points: you take Q", page.text_content(".figures"))
    assert re.fullmatch(r"\+(\d\.\d|\d\d)", page.text_content("#hand [data-card=KS] .advice"))
    assert "points that each costs" in page.text_content(".legend")
    page.click("#switch-language")
    assert page.text_content("#prompt") == "İpucu: maça kızını at"
    assert page.text_content("#why .purpose").startswith("Maça kızını")
    assert re.search(r"\d+,\d puana mal olur", page.text_content(".figures"))


QUEEN_UNDER_THE_ACE = [
    "2C QS KS 9D TD JD QD 5C 9C TC 4H 5H 6H",
    "3C 6C 7C 2S 3S 4S 5S 2D 3D 4D 2H 3H 7H",
    "4C 8C JC 6S 7S 8S 5D 6D 7D 8H 9H TH JH",
    "AC QC KC AS 9S TS JS 8D KD AD QH KH AH",
]


def hint_in(player, name):
    player.join(player.site.plant(name), lambda state: True)
    player.page.click("#hint")
    player.wait_for("#hand .best")


def review_of(player, name):
    player.join(player.site.plant(name), lambda state: True)
    player.page.click("#show-review")
    player.page.wait_for_selector("#review-note:has-text('decisions')", timeout=120_000)


def test_late_in_a_match_the_badges_agree_with_the_sentence(page, player, site):
    site.start(adviser="expert")
    hint_in(player, "hint0100")
    assert "let the player on your right go for the moon" in page.text_content("#why .purpose")
    best, worst = map(
        int, re.search(r"from (\d+)% to (\d+)%", page.text_content(".figures")).groups()
    )
    badges = page.locator("#hand .card:not(.best) .advice").all_text_contents()
    assert all(re.fullmatch(r"−[1-9]\d?|≈", badge) for badge in badges)
    assert max(int(badge[1:] or 0) for badge in badges) == pytest.approx(best - worst, abs=1)
    assert "chance to win" in page.text_content(".legend")


@pytest.mark.parametrize("name", ["hint0046", "hint0154", "hint0503"])
def test_a_hint_in_the_pass_says_why_these_three(page, player, site, name):
    site.start(adviser=SMALL_EXPERT)
    hint_in(player, name)
    labels = "(all) => all.map((node) => node.ariaLabel.split(',')[0])"
    named = page.eval_on_selector_all("#why .purpose .chip", labels)
    assert set(page.eval_on_selector_all("#hand .best", labels)) <= set(named)
    assert not re.search("best-placed|you score", page.text_content("#why"))


def test_a_hand_that_loses_a_lost_match_is_not_praised(page, player):
    review_of(player, "bad19")
    assert page.text_content("#review-note").startswith("The match was as good as lost")
    assert "Well played" not in page.text_content("#review")


@pytest.mark.parametrize(
    ("totals", "verdict"),
    [
        ([20, 30, 90, 90], "Well played. No clear mistake"),
        ([30, 20, 90, 90], "This hand ended the match, and you lost it. No clear mistake"),
    ],
)
def test_a_clean_hand_is_praised_unless_it_lost_the_match(
    page, player, site, monkeypatch, totals, verdict
):
    """Top holds every club, and so takes every trick."""
    monkeypatch.setattr("kafa.eval.review.judging.review_seat", lambda *_, **__: [])
    site.start(rules=Rules(moon="none"))
    match = site.lobby.match(table := site.deal()["id"])
    match.sheet.append(SheetRow("hold", totals, totals, None, False, [None] * 4, False))
    match.finished_hands.append(match.game.tables)
    match.game.table["totals"] = totals
    match.game.redeal([suit(letter) for letter in "DHCS"], "hold")
    player.join(table, "match_over")
    page.click("#show-review")
    page.wait_for_selector("#review-note:has-text('decisions')")
    assert page.text_content("#review-note").startswith(verdict)


def test_a_hint_that_was_followed_is_no_mistake_in_a_reopened_match(page, player, site, saves):
    site.start(adviser="random")
    state = site.deal()
    url = f"/tables/{state['id']}"
    while state["phase"] != "hand_over":
        best = site.api.get(f"{url}/hint").json()["best"]
        if state["phase"] == "pass":
            site.start(adviser="random")  # Even between the hint and the move.
        move = {"cards": best} if state["phase"] == "pass" else {"card": best[0]}
        site.api.post(f"{url}/{state['phase']}", json={"step": state["step"]} | move)
        state = site.play_until(state["id"], lambda state: state["phase"] != "wait")
    site.start()
    player.join(state["id"], "hand_over")
    page.click("#show-review")
    page.wait_for_selector("#review-note:has-text('decisions')", timeout=120_000)
    assert "No clear mistake" in page.text_content("#review-note")

    path = saves / f"match-{state['id']}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"hints": {}}))
    assert site.api.get(f"{url}/review").json()["mistakes"]


@pytest.mark.parametrize("name", ["revw0037", "revw0008"])
def test_each_mistake_has_a_cost_and_a_purpose_and_the_worst_come_first(page, player, name):
    review_of(player, name)
    costs = []
    for item in page.locator("#review li").all():
        shown = item.locator(".cost").text_content()
        costs.append((shown.endswith("%"), float(re.search(r"[\d.]+", shown)[0])))
        assert item.locator(".purpose .chip").count()
        assert ("more than the 26 points" in item.text_content()) == (
            (False, 26) < costs[-1] < (True, 0)
        )
    assert costs == sorted(costs, reverse=True)
    assert min(cost for _, cost in costs) > 0


A_SAFE_SPADE = [
    "2C QS 2S 3S 4S 2D 3D 4D 5C 6C 2H 3H 4H",
    "AC 7C 8C 5S 8S KS 5D 6D 7D 8D 5H 6H 7H",
    "4C 9C TC 6S 9S AS 9D TD JD 8H 9H TH JH",
    "3C JC QC KC 7S TS JS QD KD AD QH KH AH",
]


def test_the_review_shows_the_costliest_decisions_beside_better_cards(page, player, site):
    state = deal(player, A_SAFE_SPADE, "2C AC 4C 3C 5S 6S 7S QS", goal="hand_over")
    mistakes = site.api.get(f"/tables/{state['id']}/review").json()["mistakes"]
    page.click("#show-review")
    player.wait_for("#review li")
    for side, selector in [("cards", ".yours .card"), ("best", ".better .card")]:
        assert player.cards(selector) == [card for each in mistakes for card in each[side]]
    assert (mistakes[0]["trick_number"], mistakes[0]["cards"]) == (2, ["QS"])
    assert mistakes[0]["best"][0] in ("2S", "3S", "4S")
    # A point taken is a third of a point that each rival is spared.
    cost = float(re.fullmatch(r"costs (.*) points", page.text_content(".cost"))[1])
    assert cost * 4 / 3 == pytest.approx(mistakes[0]["loss"], abs=0.1)
    assert cost > 2
    assert page.text_content("#review .purpose").startswith("Duck under 7")
    assert re.match(r"With your choice you take Q \d+% of the time", page.text_content(".risk"))
    assert site.api.get(f"/tables/{state['id']}/review?hand=2").status_code == 409


def test_the_review_gives_the_odds_and_the_cost_that_the_hint_gave(page, player, site):
    site.start(adviser="expert")
    state = deal(player, A_SAFE_SPADE, "2C AC 4C 3C 5S 6S 7S")
    page.click("#hint")
    player.wait_for("#hand .best")
    hinted = re.findall(r"\d[\d.]*%?", page.text_content(".figures"))
    assert len(hinted) == 3
    player.tap("#hand [data-card=QS]")
    player.our_move(state["step"])
    player.skip_to("hand_over")
    page.click("#show-review")
    mistake = page.locator("#review li:has(.yours [data-card=QS])")
    figures = (
        mistake.locator(".cost").text_content(timeout=120_000)
        + mistake.locator(".risk").text_content()
    )
    assert re.findall(r"\d[\d.]*%?", figures) == hinted
