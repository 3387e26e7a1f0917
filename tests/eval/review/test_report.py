import json
import re
from dataclasses import replace
from itertools import pairwise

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


@pytest.fixture
def report(review, page, tmp_path):  # noqa: F811
    """The page on a small phone, with every hand open."""
    (path := tmp_path / "report.html").write_text(review_page(review), encoding="utf-8")
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('.hand').forEach((hand) => (hand.open = true))")
    return page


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


def test_every_figure_is_on_the_screen_of_a_phone(report):
    for width in (320, 390):
        report.set_viewport_size({"width": width, "height": 568})
        edges = report.eval_on_selector_all(
            "td", "all => all.map(c => c.getBoundingClientRect().right)"
        )
        assert len(edges) == 9
        assert 0 < min(edges) <= max(edges) <= width


def test_a_late_move_brings_its_position_into_view_and_the_last_trick_is_taken(report):
    hand = report.locator(".hand").first
    hand.locator(".step").nth(-2).click()
    box = hand.locator(".felt").bounding_box()
    assert -1 <= box["y"] <= 568 - box["height"]
    hand.get_by_text("Next →").click()
    assert "takes the last trick" in hand.locator(".comment").inner_text()
    assert (
        hand.locator(".on-table .card").count(),
        hand.locator(".cards .card:visible").count(),
    ) == (4, 0)


def test_figures_stand_apart_and_whole_on_a_phone(report):
    boxes = """all => all.map((cell) => {
        cell.textContent = "+35.15 ± 44.52";
        const range = new Range();
        range.selectNodeContents(cell);
        return [...range.getClientRects()].map(({ left, right, top }) => [top, left, right]);
    })"""
    for width in (320, 360, 390, 568):
        report.set_viewport_size({"width": width, "height": 568})
        lines = report.eval_on_selector_all("td", boxes)
        assert {len(each) for each in lines} == {1}
        for [(top, _, right)], [(next_top, left, _)] in pairwise(lines):
            assert top != next_top or left - right >= 12


@pytest.mark.parametrize("screen", [(320, 568), (390, 844), (568, 232), (568, 320), (844, 390)])
def test_a_hand_fits_the_screen_and_next_stays_under_the_finger(report, screen):
    report.set_viewport_size(dict(zip(("width", "height"), screen, strict=True)))
    places = report.locator(".hand").last.evaluate(
        """(hand) => {
            const next = hand.querySelector("[data-go=next]");
            hand.querySelector(".picture").scrollIntoView();
            return [...hand.querySelectorAll(".step")].map(() => {
                const cards = hand.querySelector(".seats").getBoundingClientRect();
                const { x, y, bottom } = next.getBoundingClientRect();
                next.click();
                return [x, y, cards.top > -1 && Math.max(bottom, cards.bottom) <= innerHeight];
            });
        }"""
    )
    assert len(places) > 60
    assert {tuple(place) for place in places} == {(*places[0][:2], True)}


def test_the_order_of_the_mistakes_is_explained(review, report):
    assert "lose the most points come first" in report.inner_text(".caption:has(+ .mistakes)")
    losses = [each.loss.value for each in review.mistakes]
    assert losses == sorted(losses, reverse=True)
    in_match = [replace(each, win_chance_loss=each.loss) for each in review.mistakes]
    assert "count the win chance lost" in review_page(replace(review, mistakes=in_match))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_coloured_text_has_enough_contrast(report, theme):
    def luminance(selector, part):
        colour = report.eval_on_selector(selector, f"node => getComputedStyle(node).{part}")
        values = [int(value) / 255 for value in re.findall(r"\d+", colour)]
        linear = [v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in values]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    report.emulate_media(color_scheme=theme)
    paper = luminance("body", "backgroundColor")
    for selector in (".cost", ".mistake a", ".named.hearts", ".caption"):
        ink = luminance(selector, "color")
        assert max(ink / paper, paper / ink) >= 4.5, selector
