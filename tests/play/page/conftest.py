import pytest

from browser import new_context, running_chromium, watched_page

# Playwright's own waits take a few frames each, which adds up over a match.
WAIT = """async (selector) => {
    for (const end = Date.now() + 60_000; Date.now() < end; ) {
        const node = document.querySelector(selector);
        if (node) return [node.dataset.phase, node.dataset.step];
        await new Promise((resolve) => setTimeout(resolve, 4));
    }
    throw new Error(`Still waiting for ${selector}`);
}"""
OUR_MOVE = "#table:is([data-phase=pass], [data-phase=play], [data-phase$=_over])"


@pytest.fixture(scope="package")
def window():
    """A browser context. A blank tab holds it open, since a window costs more than most tests."""
    with running_chromium() as browser, new_context(browser) as context:
        context.new_page()
        yield context


@pytest.fixture
def page(window, site):
    """A new tab, with nothing remembered from another test."""
    with watched_page(window) as page:
        stored = {"origin": site.url.rstrip("/"), "storageTypes": "local_storage"}
        window.new_cdp_session(page).send("Storage.clearDataForOrigin", stored)
        yield page
        for tab in window.pages[1:]:
            tab.close()


def as_test(goal):
    """A goal is a phase, or a test of a state."""
    return goal if callable(goal) else lambda state: state["phase"] == goal


class Player:
    """What a person does in one tab."""

    def __init__(self, page, site):
        self.page, self.site = page, site

    def visit(self):
        """Opens the page for the first time."""
        self.page.goto(f"{self.site.url}?pace=0")
        self.wait_for("#setup[open]")

    def sit_down(self, goal="pass", pace=0, **wish):
        """Opens a new match that has been played up to `goal`; gives its state."""
        return self.join(self.site.deal(**wish)["id"], goal, pace)

    def join(self, table, goal, pace=0):
        state = self.site.play_until(table, as_test(goal))
        self.page.goto(f"{self.site.url}?pace={pace}&table={table}")
        self.our_move()
        return state

    def second_tab(self):
        other = Player(self.page.context.new_page(), self.site)
        other.page.goto(self.page.url)
        other.our_move()
        return other

    @property
    def table(self):
        return self.page.evaluate("localStorage['kafa.table']")

    @property
    def state(self):
        """As the server has it."""
        return self.site.api.get(f"/tables/{self.table}").json()

    def skip_to(self, goal):
        state = self.site.play_until(self.table, as_test(goal))
        self.reload()
        return state

    def reload(self):
        self.page.reload()
        return self.our_move()

    def wait_for(self, selector):
        return self.page.evaluate(WAIT, selector)

    def our_move(self, after=-1):
        """Waits until it is up to us, at another step than `after`; gives phase and step."""
        return self.wait_for(f"{OUR_MOVE}:not([data-step='{after}'])")

    def box(self, selector):
        """Where it lies once the hand has come to rest, which a busy machine can delay."""
        script = """(selector) => {
            for (const motion of hand.getAnimations({ subtree: true })) motion.finish();
            return document.querySelector(selector).getBoundingClientRect();
        }"""
        return self.page.evaluate(script, selector)

    def tap(self, selector):
        """A real click near a card's top left, the part that its neighbours leave in sight."""
        box = self.box(selector)
        self.page.mouse.click(box["x"] + box["width"] * 0.3, box["y"] + box["height"] * 0.2)

    def pick(self, count):
        for _ in range(count):
            self.tap("#hand [aria-pressed=false]")

    def pass_three(self):
        self.pick(3)
        self.page.click("#go")

    def deal_again(self):
        """From the open dialog."""
        self.page.click("#start")
        self.wait_for("#setup:not([open])")

    def new_match(self):
        old = self.table
        self.page.click("#show-setup")
        self.deal_again()
        self.wait_for("#table[data-phase=pass][data-step='0']")
        assert self.table != old

    def cards(self, selector="#hand .card"):
        return self.page.eval_on_selector_all(selector, "(all) => all.map((c) => c.dataset.card)")

    def numbers(self, selector):
        return [int(text) for text in self.page.locator(selector).all_text_contents()]


@pytest.fixture
def player(site, page):
    yield Player(page, site)
    # The console reports every request that a test makes fail. A missing file would show anyway.
    page.errors[:] = [line for line in page.errors if "Failed to load resource" not in line]
