"""What the table teaches: names, rules, refusals, hints and reviews."""

import re

import pytest

from kafa.envs import Rules
from kafa.envs.cards import parse_card
from kafa.play.snapshot import describe_rules

SUITS = {"C": "clubs", "D": "diamonds", "H": "hearts", "S": "spades"}
SMALL_EXPERT = "expert@8"


def test_built_in_opponents_go_by_plain_translated_names(page, player, site):
    site.start(["medium", SMALL_EXPERT, "duck"])
    page.goto(f"{site.url}?pace=0")
    player.wait_for("#setup[open]")
    offered = page.locator("[name=opponent]").first.locator("option").all_text_contents()
    assert {"Easy", "Medium", "Hard", "Expert"} <= set(offered)
    assert all(name[0].isupper() for name in offered)
    page.click("#start")
    player.our_move()
    assert page.locator(".who small").all_text_contents() == ["Medium", "Expert (8)", "Cautious"]
    page.click("#switch-language")
    assert page.locator(".who small").all_text_contents() == ["Orta", "Uzman (8)", "Temkinli"]


def test_the_rules_page_follows_the_game(page, player, site):
    page.goto(f"{site.url}?pace=0")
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
    changes = {"heart_points": "rank", "moon": "subtract"}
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


def deal(player, hands, plays=""):
    """Replaces the cards of a match that has not begun, skips the pass, and makes these plays."""
    match = player.site.lobby.match(player.table)
    match.game.redeal(hands, "hold")
    match.replay(map(parse_card, plays.split()))
    return player.skip_to("play")


def suit(letter):
    return [rank + letter for rank in "23456789TJQKA"]


def refusal(player, card):
    player.tap(f"#hand [data-card='{card}']")
    return player.page.text_content("#prompt")


def test_a_refused_card_names_the_rule(player):
    clubs, diamonds, hearts, spades = map(suit, "CDHS")
    player.sit_down()
    deal(player, [clubs, diamonds, hearts, spades])
    assert refusal(player, "3C") == "The first trick opens with the 2 of clubs"

    deal(player, [[*hearts[:12], "2D"], clubs, ["AH", *diamonds[1:]], spades])
    assert refusal(player, "2H") == "No heart or queen of spades on the first trick"

    player.new_match()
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


def test_the_experts_hint_says_why_in_points(page, player, site):
    site.start(adviser=SMALL_EXPERT)
    player.sit_down()
    page.click("#hint")
    assert re.match(r"Expect \d+\.\d points", page.inner_text("#why:not(:empty)"))

    # Under the ace, the queen must go.
    deal(player, QUEEN_UNDER_THE_ACE, "2C 3C 4C AC AS")
    page.click("#hint")
    player.wait_for("#hand .best")
    assert page.text_content("#prompt") == "Hint: play the queen of spades"
    assert re.search(r"would cost \d+\.\d more: you", page.text_content("#why"))
    assert re.fullmatch(r"\+\d+\.\d", page.text_content("#hand [data-card=KS] .advice"))
    page.click("#switch-language")
    assert page.text_content("#prompt") == "İpucu: maça kızını at"
    assert re.search(r"\d+,\d puan kaybettirir", page.text_content("#why"))


QUEEN_UNDER_THE_ACE = [
    "2C QS KS 9D TD JD QD 5C 9C TC 4H 5H 6H",
    "3C 6C 7C 2S 3S 4S 5S 2D 3D 4D 2H 3H 7H",
    "4C 8C JC 6S 7S 8S 5D 6D 7D 8H 9H TH JH",
    "AC QC KC AS 9S TS JS 8D KD AD QH KH AH",
]


@pytest.mark.usefixtures("quick_review")
def test_the_review_shows_the_costliest_decisions_beside_better_cards(page, player, site):
    player.sit_down()
    player.skip_to("hand_over")
    page.click("#show-review")
    player.wait_for("#review li")
    mistakes = site.api.get(f"/tables/{player.table}/review").json()["mistakes"]
    losses = [mistake["loss"] for mistake in mistakes]
    assert losses == sorted(losses, reverse=True)
    for side, selector in [("cards", ".yours .card"), ("best", ".better .card")]:
        assert player.cards(selector) == [card for each in mistakes for card in each[side]]
    for mistake in mistakes:
        assert mistake["cards"] != mistake["best"]
        assert {*mistake["cards"], *mistake["best"]} <= set(mistake["legal"])
    assert page.text_content(".cost") == f"cost {losses[0]:.1f} points"
    assert site.api.get(f"/tables/{player.table}/review?hand=2").status_code == 409
