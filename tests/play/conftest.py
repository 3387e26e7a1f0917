# ruff: noqa: F811
import asyncio
from contextlib import contextmanager
from threading import Event, Thread

import httpx
import pytest

from browser import chromium, firefox, page  # noqa: F401
from kafa.envs import Rules
from kafa.play.lobby import Lobby
from kafa.play.server import create_server, listen, page_url

# Playwright's own waits take a few frames each, which adds up over a match.
WAIT = """async (selector) => {
    for (const end = Date.now() + 60_000; Date.now() < end; ) {
        const node = document.querySelector(selector);
        if (node) return [node.dataset.phase, node.dataset.step];
        await new Promise((resolve) => setTimeout(resolve, 4));
    }
    throw new Error(`Still waiting for ${selector}, with ${document.activeElement.outerHTML.slice(0, 80)} in focus`);
}"""
OUR_MOVE = "#table:is([data-phase=pass], [data-phase=play], [data-phase$=_over])"


@pytest.fixture(autouse=True)
def saves(tmp_path, monkeypatch):
    """Keeps every test away from the user's own matches."""
    monkeypatch.setenv("KAFA_SAVES", str(tmp_path / "saves"))
    return tmp_path / "saves"


@pytest.fixture
def quick_review(monkeypatch):
    monkeypatch.setattr("kafa.eval.review.decisions.DEFAULT_DEALS", 16)


class Site:
    """A server on a thread. Besides the two usual games it offers `custom`, of a single hand."""

    def __init__(self, saves):
        self.saves, self.port, self._thread = saves, 0, None

    def start(self, agents=("heuristic",), adviser="heuristic"):
        """Starts it, or starts it again on the same port."""
        self.stop()
        self.lobby = Lobby(agents, Rules(match_points=1), 5, adviser, self.saves)
        self._server = create_server(self.lobby, "127.0.0.1")
        listener = listen("127.0.0.1", self.port)
        self.url, self.port = page_url(listener), listener.getsockname()[1]

        async def serve():
            self._loop = asyncio.get_running_loop()
            await self._server.serve([listener])

        self._thread = Thread(target=asyncio.run, args=[serve()])
        self._thread.start()
        self.api = httpx.Client(
            base_url=f"{self.url}api", verify=False, trust_env=False, timeout=90
        )
        self.api.get("/menu").raise_for_status()

    def stop(self):
        if self._thread:
            self.api.close()
            self._server.should_exit = True
            self._thread.join()
            self._thread = None

    @contextmanager
    def suspended(self):
        """As after Ctrl-Z: the port takes connections, and nothing answers."""
        resumed = Event()
        self._loop.call_soon_threadsafe(resumed.wait)
        try:
            yield
        finally:
            resumed.set()

    def play_until(self, table, is_reached):
        """Plays for the person, behind the page's back: always the last card on offer."""
        state = self.api.get(f"/tables/{table}").json()
        while not is_reached(state):
            action, body = {
                "pass": ("pass", {"cards": state["hand"][:3]}),
                "play": ("play", {"card": (state["legal"] or [None])[-1]}),
                "wait": ("advance", {}),
                "hand_over": ("next-hand", {}),
            }[state["phase"]]
            answer = self.api.post(f"/tables/{table}/{action}", json={"step": state["step"]} | body)
            state = answer.raise_for_status().json()
        return state


@pytest.fixture
def site(saves):
    site = Site(saves)
    site.start()
    yield site
    site.stop()


class Player:
    """What a person does in one tab."""

    def __init__(self, page, site):
        self.page, self.site = page, site

    def sit_down(self, rules="maca-kizi", pace=0):
        self.page.goto(f"{self.site.url}?pace={pace}")
        self.page.check(f"[name=rules][value={rules}]")
        self.page.click("#start")
        return self.our_move()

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
        """Goes on to a phase, or to a state that passes a test, and shows it."""
        is_reached = goal if callable(goal) else lambda state: state["phase"] == goal
        state = self.site.play_until(self.table, is_reached)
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

    def new_match(self):
        """Deals again, and agrees if it is asked."""
        old = self.table
        self.page.click("#show-setup")
        self.page.click("#start")
        self.wait_for("#abandon[open], #setup:not([open])")
        if self.page.is_visible("#abandon"):
            self.page.click("#abandon [value=abandon]")
        self.wait_for("#setup:not([open])")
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
