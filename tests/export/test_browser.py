"""The exported files alone, in Chromium, through onnxruntime-web's WebAssembly back end."""

import gzip
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from browser import chromium, page  # noqa: F401
from helpers import ROOT

PAGE = '<!doctype html><link rel="icon" href="data:,"><title>A game</title>'
RUNTIME_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
SMALLEST_SET_UP = {
    "ort.wasm.bundle.min.mjs",
    "ort-wasm-simd-threaded.wasm",
    "kafa-bot/bot.mjs",
    "kafa-bot/policy.onnx",
}
MEGABITS, LATENCY_MS = 10, 40

RUN_THE_CASES = """async () => {
  const ort = await import("./ort.wasm.min.mjs");
  const bot = await (await import("./kafa-bot/bot.mjs")).loadBot(ort);
  const session = await ort.InferenceSession.create("kafa-bot/policy.onnx");
  const { cases, tolerance } = await (await fetch("kafa-bot/test-positions.json")).json();
  const wrong = [], times = [];
  for (const { phase, position, best, inputs, outputs } of cases) {
    const feeds = Object.entries(inputs).map(([name, value]) =>
      [name, new ort.Tensor("int32", [value].flat(), value.length ? [1, value.length] : [1])]);
    const raw = await session.run(Object.fromEntries(feeds));
    const ranking = await bot.probabilities(position);
    const started = performance.now();
    const cards = [await bot[phase](position)].flat();
    if (position.legal.length > 1) times.push((performance.now() - started) / cards.length);
    const gaps = outputs.probabilities.map((chance, card) => chance - raw.probabilities.data[card]);
    gaps.push(ranking[best] - outputs.probabilities[outputs.card]);
    const isClose = gaps.every((gap) => Math.abs(gap) <= tolerance);
    if (!isClose || raw.card.data[0] !== outputs.card || cards[0] !== best) wrong.push(position);
  }
  const phases = [...new Set(cases.map(({ phase }) => phase))].sort();
  return { cases: cases.length, phases, wrong, times: times.sort((a, b) => a - b) };
}"""


class QuietFiles(SimpleHTTPRequestHandler):
    extensions_map = {".mjs": "text/javascript", ".wasm": "application/wasm"}  # noqa: RUF012

    def do_GET(self):
        """As a web host does, it sends a file's gzipped copy where there is one."""
        path = Path(self.translate_path(self.path))
        packed = path.with_name(path.name + ".gz")
        if not packed.exists():
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", self.guess_type(path))
        self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        return self.wfile.write(packed.read_bytes())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(runtime, exported, tmp_path):
    shutil.copytree(exported, tmp_path / "kafa-bot")
    for name in (*RUNTIME_FILES, "ort.wasm.bundle.min.mjs"):
        shutil.copy(runtime / "dist" / name, tmp_path)
    (tmp_path / "index.html").write_text(PAGE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_browser_reproduces_the_test_positions(site, page):  # noqa: F811
    """With `pytest -s`, also prints the time that a move takes."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(site)
    result = page.evaluate(RUN_THE_CASES)
    assert (result["cases"], result["phases"], result["wrong"]) == (200, ["pass", "play"], [])
    assert all(url.startswith(site) for url in requests)
    times = result["times"]
    print(
        f"\nMilliseconds a move that is not forced: mean {sum(times) / len(times):.2f}, "
        f"median {times[len(times) // 2]:.2f}, 95th percentile {times[len(times) * 19 // 20]:.2f}"
    )


ASK_TWO_BOTS_AT_ONCE = """async () => {
  const ort = await import("./ort.bundle.min.mjs");
  const modules = [await import("./kafa-bot/bot.mjs"), await import("./kafa-bot/bot.mjs?another")];
  const bots = await Promise.all(modules.map(({ loadBot }) => loadBot(ort)));
  const hand = "4C 8C AC 5D QD 3H 6H 9H KH 2S 6S 9S JS";
  return Promise.all(bots.map((bot) => bot.pass({ seat: 1, pass_direction: "left", hand })));
}"""


def test_two_bots_may_be_asked_at_once(site, runtime, page, tmp_path):  # noqa: F811
    """This build, which bundlers pick by default, has one lock for all of its sessions."""
    for name in ("ort.bundle.min.mjs", "ort-wasm-simd-threaded.jsep.wasm"):
        shutil.copy(runtime / "dist" / name, tmp_path)
    page.goto(site)
    first, second = page.evaluate(ASK_TWO_BOTS_AT_ONCE)
    assert (len(first), first) == (3, second)


def processor_seconds(browser):
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return sum(process["cpuTime"] for process in processes)


def test_the_manuals_page_plays_with_four_files(site, chromium, page, tmp_path):  # noqa: F811
    """With `pytest -s`, also prints what it downloads, and how long it takes to a first move."""
    manual = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    example = re.search(r"```html\n(.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "game.html").write_text(PAGE + example)
    for name in SMALLEST_SET_UP:
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes(), 6))
    page.goto(site)
    network, requests = page.context.new_cdp_session(page), []
    network.send("Network.enable")
    line = dict.fromkeys(("downloadThroughput", "uploadThroughput"), MEGABITS * 1e6 / 8)
    network.send(
        "Network.emulateNetworkConditions", {"offline": False, "latency": LATENCY_MS, **line}
    )
    page.on("request", lambda request: requests.append(request.url.removeprefix(site)))
    before = processor_seconds(chromium)
    with page.expect_console_message(timeout=300_000) as said:
        page.goto(site + "game.html")
    seconds, busy = page.evaluate("performance.now() / 1000"), processor_seconds(chromium) - before
    assert said.value.text in ("3C", "9C", "KC")
    assert {*requests} == {"game.html", *SMALLEST_SET_UP}
    print()
    for name in sorted(SMALLEST_SET_UP):
        plain, packed = ((tmp_path / (name + ending)).stat().st_size for ending in ("", ".gz"))
        print(f"{name}: {plain:,} bytes, {packed:,} with gzip")
    print(f"To a first move at {MEGABITS} Mbit/s: {seconds:.1f} s, with {busy:.1f} s of processor")
