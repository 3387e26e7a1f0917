import asyncio
import shutil
from contextlib import contextmanager
from threading import Event, Thread

import httpx
import pytest

from helpers import DATA
from kafa.play.lobby import Lobby
from kafa.play.server import create_server, listen, page_url


@pytest.fixture(autouse=True)
def saves(tmp_path, monkeypatch):
    """Keeps every test away from the user's own matches."""
    monkeypatch.setenv("KAFA_SAVES", str(tmp_path / "saves"))
    return tmp_path / "saves"


class Site:
    """A server on a thread."""

    def __init__(self, saves):
        self.saves, self.port, self._thread = saves, 0, None

    def start(self, agents=("heuristic",), adviser="heuristic", rules="maca-kizi"):
        """Starts it, or starts it again on the same port."""
        self.stop()
        self.lobby = Lobby(agents, rules, 5, adviser, self.saves)
        self.lobby.rehearse()  # So that no wait in a test has to outlast the compiler.
        self._server = create_server(self.lobby, "127.0.0.1")
        listener = listen("127.0.0.1", self.port)
        self.url, self.port = page_url(listener), listener.getsockname()[1]

        async def serve():
            self._loop = asyncio.get_running_loop()
            await self._server.serve([listener])

        self._thread = Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()
        self.api = httpx.Client(
            base_url=f"{self.url}api", verify=False, trust_env=False, timeout=300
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

    def deal(self, **wish):
        """The first state of a match: by default, the one that the menu proposes."""
        wish = self.lobby.menu()["defaults"] | wish
        return self.api.post("/tables", json=wish).raise_for_status().json()

    def plant(self, name):
        """Copies one of tests/data/matches, which kafa 0.1 saved, to the folder; gives its id."""
        table = name.ljust(22, "x")
        self.saves.mkdir(exist_ok=True)
        shutil.copy(DATA / "matches" / f"match-{table}.json", self.saves)
        return table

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


@pytest.fixture
def other_site(saves):
    """A second server on the same folder."""
    site = Site(saves)
    site.start()
    yield site
    site.stop()
