"""Every screen from a small phone up: nothing collapses, overlaps or is cut off."""

import pytest

SCREENS = [
    (320, 568),
    (360, 640),
    (390, 760),
    (480, 320),
    (568, 232),
    (568, 320),
    (640, 360),
    (844, 390),
    (1280, 720),
]
AGENT = "from kafa.agents.baselines import DuckAgent as TheBotThatLearntAllNight\n"

FAULTS = """(selectors) => {
    for (const motion of table.getAnimations({ subtree: true })) motion.finish();
    const faults = [];
    const parts = [...document.querySelectorAll(selectors)]
        .filter((n) => n.checkVisibility({ visibilityProperty: true }));
    const name = (node) => `${node.id || node.className || node.tagName} "${node.textContent}"`;
    const isWithin = (inner, outer) =>
        inner.left > outer.left - 1 && inner.right < outer.right + 1 &&
        inner.top > outer.top - 4 && inner.bottom < outer.bottom + 4;
    parts.forEach((node, place) => {
        const box = node.getBoundingClientRect();
        if (!isWithin(box, new DOMRect(0, 0, innerWidth, innerHeight))) {
            faults.push(`${name(node)} is off the screen`);
        }
        for (const other of parts.slice(0, place)) {
            const { left, right, top, bottom } = other.getBoundingClientRect();
            const across = Math.min(right, box.right) - Math.max(left, box.left);
            const down = Math.min(bottom, box.bottom) - Math.max(top, box.top);
            const areCards = node.matches(".card") && other.matches(".card");
            if (across > 1 && down > 1 && !areCards && !other.contains(node)) {
                faults.push(`${name(node)} overlaps ${name(other)}`);
            }
        }
        const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) {
            const holder = texts.currentNode.parentElement;
            const isRead = texts.currentNode.data.trim() && holder.checkVisibility();
            if (!isRead || holder.closest(".unseen, .taken, .dealer, .advice, svg")) continue;
            const range = new Range();
            range.selectNode(texts.currentNode);
            const isCut = holder.scrollWidth > holder.clientWidth + 1;
            if (isCut || !isWithin(range.getBoundingClientRect(), box)) {
                faults.push(`${name(holder)} is clipped`);
            }
        }
    });
    return faults;
}"""
TAKE_POINTS = """async () => {
    const { shown, update } = await import("/js/table/view.js");
    Object.assign(shown.state, { points: [104, 25, 12, 14], hearts_broken: true });
    update();
}"""
MAKE_DEALER = """async (dealer) => {
    const { shown, update } = await import("/js/table/view.js");
    update({ state: { ...shown.state, dealer } });
}"""
ON_THE_TABLE = (
    ".title, nav, .plate, .taken, .dealer, #trick .card, #prompt, #why, .actions, #hearts-broken, "
    "#hand .card, #waiting"
)


@pytest.fixture
def crowded(site, tmp_path):
    """A table with long names, three-digit totals and a dealer's badge on your own plate."""
    (tmp_path / "bot.py").write_text(AGENT)
    agents = [f"{tmp_path / 'bot.py'}:TheBotThatLearntAllNight", "shooter", "heuristic"]
    site.start(agents, adviser="expert@8")
    table = site.deal(rules="spot")["id"]
    while site.lobby.match(table).game.dealer != 0:
        table = site.deal(rules="spot", replaces=table)["id"]
    site.lobby.match(table).game.table["totals"] = [388, 466, 488, 499]
    return table


def on_every_screen(page):
    for width, height in SCREENS:
        page.set_viewport_size({"width": width, "height": height})
        yield f"{width}x{height}"


def switch_language(page):
    page.evaluate("document.querySelector('#switch-language').click()")


def assert_fits(page, parts):
    for _ in range(2):
        assert (page.viewport_size, page.evaluate(FAULTS, parts)) == (page.viewport_size, [])
        switch_language(page)


def is_last_to_play(state):
    return state["phase"] == "play" and len(state["trick"]) == 3 and len(state["legal"]) > 1


@pytest.mark.parametrize("goal", ["pass", is_last_to_play])
def test_the_table_fits_while_it_waits_and_with_a_hint(page, player, crowded, goal):
    player.join(crowded, goal)
    if goal != "pass":
        page.evaluate(TAKE_POINTS)
    page.evaluate("waiting.hidden = false")
    for screen in on_every_screen(page):
        assert_fits(page, ON_THE_TABLE)
        if goal != "pass" and screen != "568x232":
            assert player.box("#trick .card")["width"] >= 44, screen
    page.evaluate("waiting.hidden = true")
    page.click("#hint")
    player.wait_for("#hand .best")
    for _ in on_every_screen(page):
        assert_fits(page, ON_THE_TABLE)


def test_no_seats_dealer_badge_is_covered_or_cut_off(page, player):
    player.sit_down(rules="spot")
    page.evaluate(
        """async () => {
            const { shown, choose } = await import("/js/table/view.js");
            choose(shown.state.hand.slice(0, 3));
        }"""
    )
    switch_language(page)
    for screen in on_every_screen(page):
        for seat in range(4):
            page.evaluate(MAKE_DEALER, seat)
            assert (screen, seat, page.evaluate(FAULTS, ON_THE_TABLE)) == (screen, seat, [])


def test_a_phone_that_is_turned_upright_keeps_its_scale(window, site):
    options = {"is_mobile": True, "has_touch": True, "viewport": {"width": 640, "height": 360}}
    with window.browser.new_context(**options) as phone:
        page = phone.new_page()
        page.goto(f"{site.url}?pace=0&table={site.deal()['id']}")
        page.wait_for_selector("#hand .card:nth-child(13)")
        page.set_viewport_size({"width": 360, "height": 640})
        page.wait_for_function("() => !hand.getAnimations({ subtree: true }).length")
        assert page.evaluate("[visualViewport.scale, innerWidth]") == [1, 360]


def test_the_final_sheet_fits(page, player, crowded):
    player.join(crowded, "match_over")
    parts = "#sheet :is(h2, thead th, tfoot td, tfoot th, footer > *)"
    for language in range(2):
        for screen in on_every_screen(page):
            assert (screen, language, page.evaluate(FAULTS, parts)) == (screen, language, [])
        page.keyboard.press("Escape")
        switch_language(page)
        page.keyboard.press("s")
