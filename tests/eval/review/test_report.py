import json

import pytest

from browser import chromium, page  # noqa: F401
from kafa.eval.review.api import review_record
from kafa.eval.review.report import review_page

NAME = "<img src=x onerror=f()>"


@pytest.fixture(scope="module")
def review(record, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "hands.jsonl"
    lines = record.read_text().replace('"random"', json.dumps(NAME)).splitlines()
    path.write_text("\n".join([*lines[:8], json.dumps({"plays": "", "pass_direction": NAME})]))
    return review_record(path, player=NAME, deals=24)


def test_names_stay_text(review):
    html = review_page(review)
    assert "<img" not in html
    assert "&lt;img src=x onerror=f()&gt;" in html


def test_a_mistake_leads_to_its_place_in_the_hand(review, page, tmp_path):  # noqa: F811
    def shown(selector):
        found = page.locator(selector).evaluate_all("all => all.map(card => card.dataset.card)")
        return sorted(map(int, found))

    worst = next(each for each in review.mistakes if each.view.trick)
    (path := tmp_path / "review.html").write_text(review_page(review), encoding="utf-8")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(path.as_uri())
    link = f"a[href='#line-{worst.line}-move-{worst.move}']"
    assert shown(f".mistake:has({link}) .cards .card") == list(worst.view.hand)
    assert shown(f".mistake:has({link}) .best") == list(worst.best)

    page.click(link)
    hand = page.locator(".hand[open]")
    hand.locator(".comment .cost").wait_for()
    assert shown(".hand[open] .to-act .cards .card:visible") == list(worst.view.hand)
    assert shown(".hand[open] .on-table .card") == sorted(card for _, card in worst.view.trick)
    assert shown(".hand[open] .card.wrong") == list(worst.cards)
    assert f"{NAME}, move {worst.move}." in hand.locator(".comment").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.keyboard.press("ArrowLeft")
    assert f"move {worst.move - 1}." in hand.locator(".comment").inner_text()
    hand.get_by_text("Next mistake").click()
    assert f"move {worst.move}." in hand.locator(".comment").inner_text()
