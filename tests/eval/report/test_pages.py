"""The tournament's report, in a browser."""

import pytest

from browser import chromium, page  # noqa: F401
from kafa.eval import run_tournament, to_html

TABLES = """() => [...document.querySelectorAll(".scroll")].map((box) => ({
    rows: box.querySelectorAll("tbody tr").length,
    isCut: box.scrollWidth > box.clientWidth,
    hasSign: parseFloat(getComputedStyle(box, "::before").height) > 0,
}))"""


@pytest.fixture(scope="module")
def report():
    kinds = ("duck", "random", "heuristic", "shooter")
    return to_html(run_tournament([f"student-{n}={kinds[n % 4]}" for n in range(24)], deals=4))


def tables_at(page, report, width):  # noqa: F811
    page.set_viewport_size({"width": width, "height": 800})
    page.set_content(report)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page.evaluate(TABLES)


def test_a_laptop_shows_every_figure_of_24_entrants(page, report):  # noqa: F811
    tables = tables_at(page, report, 1280)
    assert tables == [{"rows": 24, "isCut": False, "hasSign": False}] * 5


@pytest.mark.parametrize("width", [320, 390])
def test_on_a_phone_a_table_that_is_cut_off_says_that_it_scrolls(page, report, width):  # noqa: F811
    tables = tables_at(page, report, width)
    assert any(table["isCut"] for table in tables)
    assert all(table["hasSign"] == table["isCut"] for table in tables)
