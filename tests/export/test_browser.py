"""The exported files alone, in Chromium, through onnxruntime-web's WebAssembly back end."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from browser import chromium, page  # noqa: F401

PAGE = '<!doctype html><link rel="icon" href="data:,"><title>A game</title>'
RUNTIME_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")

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

    def log_message(self, *_):
        pass


@pytest.fixture
def site(runtime, exported, tmp_path):
    shutil.copytree(exported, tmp_path / "kafa-bot")
    for name in RUNTIME_FILES:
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
