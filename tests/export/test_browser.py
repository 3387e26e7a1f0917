"""The exported files alone, in Chromium."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from browser import chromium, page  # noqa: F401
from helpers import ROOT

PAGE = '<!doctype html><link rel="icon" href="data:,"><title>A game</title>'

CHECK_THE_CASES = """async (bot, folder) => {
  const { cases, tolerance } = await (await fetch(`${folder}/test-positions.json`)).json();
  const wrong = [];
  for (const { phase, position, best, random, levels, outputs } of cases.slice(0, 60)) {
    globalThis.random = random;
    const chance = (await bot.probabilities(position))[best];
    if (Math.abs(chance - outputs.probabilities[outputs.card]) > tolerance) wrong.push(position);
    for (const [level, card] of Object.entries(levels))
      if ([await bot[phase](position, { level })].flat()[0] !== card) wrong.push(position);
  }
  return { cases: cases.length, wrong };
}"""
ALL_RIGHT = {"cases": 200, "wrong": []}


class QuietFiles(SimpleHTTPRequestHandler):
    extensions_map = {".mjs": "text/javascript", ".wasm": "application/wasm"}  # noqa: RUF012

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path):
    (tmp_path / "index.html").write_text(PAGE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietFiles, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def with_runtime(package, export_of, tmp_path):
    """Puts the onnx export on the site, with these files of onnxruntime-web."""

    def copy(*names):
        shutil.copytree(export_of("onnx"), tmp_path / "kafa-bot")
        for name in names:
            shutil.copy(package("onnxruntime-web") / "dist" / name, tmp_path)

    return copy


def play_the_manuals_page(page, site, tmp_path, folder):  # noqa: F811
    """Gives the files that the page loaded."""
    manual = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    pages = re.findall(r"```html\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "game.html").write_text(PAGE + next(html for html in pages if folder in html))
    requests = []
    page.on("request", lambda request: requests.append(request.url.removeprefix(site)))
    with page.expect_console_message(timeout=300_000) as said:
        page.goto(site + "game.html")
    assert said.value.text in ("3C", "9C", "KC")
    return {*requests} - {"game.html"}


def test_wasm_plays_in_a_page_from_one_file_and_in_a_worker(site, page, export_of, tmp_path):  # noqa: F811
    shutil.copytree(export_of("wasm"), tmp_path / "web-bot")
    assert play_the_manuals_page(page, site, tmp_path, "web-bot") == {"web-bot/bot.mjs"}
    (tmp_path / "worker.mjs").write_text(
        'import { loadBot } from "./web-bot/bot.mjs";'
        "const bot = await loadBot({ random: () => globalThis.random });"
        f'postMessage(await ({CHECK_THE_CASES})(bot, "web-bot"));'
    )
    in_a_worker = """() => new Promise((resolve, reject) => {
      const worker = new Worker("worker.mjs", { type: "module" });
      [worker.onmessage, worker.onerror] = [({ data }) => resolve(data), reject];
    })"""
    assert page.evaluate(in_a_worker) == ALL_RIGHT


def test_onnx_plays_in_a_page_from_four_files(site, page, with_runtime, tmp_path):  # noqa: F811
    runtime = ("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm")
    with_runtime(*runtime)
    loaded = play_the_manuals_page(page, site, tmp_path, "kafa-bot")
    assert loaded == {*runtime, "kafa-bot/bot.mjs", "kafa-bot/policy.onnx"}
    check = f"""async () => {{
      const ort = await import("./ort.wasm.bundle.min.mjs");
      const {{ loadBot }} = await import("./kafa-bot/bot.mjs");
      const bot = await loadBot(ort, {{ random: () => globalThis.random }});
      return ({CHECK_THE_CASES})(bot, "kafa-bot");
    }}"""
    assert page.evaluate(check) == ALL_RIGHT


ASK_TWO_BOTS_AT_ONCE = """async () => {
  const ort = await import("./ort.bundle.min.mjs");
  const modules = [await import("./kafa-bot/bot.mjs"), await import("./kafa-bot/bot.mjs?another")];
  const bots = await Promise.all(modules.map(({ loadBot }) => loadBot(ort)));
  const hand = "4C 8C AC 5D QD 3H 6H 9H KH 2S 6S 9S JS";
  return Promise.all(bots.map((bot) => bot.pass({ seat: 1, pass_direction: "left", hand })));
}"""


def test_two_bots_may_be_asked_at_once(site, page, with_runtime):  # noqa: F811
    """This build, which bundlers pick by default, has one lock for all of its sessions."""
    with_runtime("ort.bundle.min.mjs", "ort-wasm-simd-threaded.jsep.wasm")
    page.goto(site)
    first, second = page.evaluate(ASK_TWO_BOTS_AT_ONCE)
    assert (len(first), first) == (3, second)
