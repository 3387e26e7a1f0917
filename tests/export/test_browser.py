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


def play_the_manuals_page(page, site, tmp_path, html):  # noqa: F811
    """Gives the files that the page loaded."""
    (tmp_path / "game.html").write_text(PAGE + html)
    requests = []
    page.on("request", lambda request: requests.append(request.url.removeprefix(site)))
    with page.expect_console_message(timeout=300_000) as said:
        page.goto(site + "game.html")
    assert said.value.text in ("3C", "9C", "KC")
    return {*requests} - {"game.html"}


def test_wasm_plays_from_one_file_and_in_a_worker(site, page, export_of, example, tmp_path):  # noqa: F811
    shutil.copytree(export_of("wasm"), tmp_path / "web-bot")
    loaded = play_the_manuals_page(page, site, tmp_path, example("html", "web-bot"))
    assert loaded == {"web-bot/bot.mjs"}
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


def test_the_manuals_expert_plays_in_a_worker(site, page, export_of, example, tmp_path):  # noqa: F811
    shutil.copytree(export_of("wasm", policy="expert"), tmp_path / "web-bot")
    (tmp_path / "expert.mjs").write_text(example("js", "// expert.mjs"))
    play_the_manuals_page(page, site, tmp_path, example("html", "new Worker"))
    assert [worker.url for worker in page.workers] == [site + "expert.mjs"]


# The page's pauses are for people.
NO_PAUSES = "globalThis.setTimeout = (resume) => queueMicrotask(resume);"
PLAY_TO_THE_END = """() => new Promise((resolve) => {
  const [next, { port1, port2 }] = [document.getElementById("next"), new MessageChannel()];
  port1.onmessage = () => {
    if (!next.hidden && next.textContent === "New match") return resolve();
    if (!next.hidden && !next.disabled) next.click();
    else document.querySelector("#hand :enabled:not([aria-pressed=true])")?.click();
    port2.postMessage(0);
  };
  port2.postMessage(0);
})"""


def test_the_example_page_plays_a_match_with_no_server(page, export_of):  # noqa: F811
    def open_from_disk():
        page.goto((ROOT / "examples" / "match.html").as_uri())
        page.get_by_text("choose bot.mjs").wait_for()
        assert all("CORS" in error or "ERR_" in error for error in page.errors)
        page.errors.clear()  # They are the browser's refusal to import from disk.
        page.set_input_files("#file", export_of("wasm") / "bot.mjs")

    page.add_init_script(NO_PAUSES)
    open_from_disk()
    for place in range(3):
        page.locator("#hand :enabled").nth(place).click()
    page.get_by_role("button", name="Pass left").click()
    page.get_by_text("Your turn.").wait_for()
    hand = page.inner_text("#hand")

    open_from_disk()
    page.get_by_text("Your turn.").wait_for()
    assert page.inner_text("#hand") == hand
    page.get_by_role("button", name="Hint").click()
    page.locator("#news", has_text=re.compile("[♣♦♥♠]")).wait_for()

    page.evaluate(PLAY_TO_THE_END)
    names = page.locator("#table b").all_inner_texts()
    totals = [int(text.split()[1]) for text in page.locator("#table small").all_inner_texts()]
    winners = [name for name, total in zip(names, totals, strict=True) if total == min(totals)]
    assert max(totals) >= 100
    assert page.inner_text("#news") == f"{' and '.join(winners)} won the match."


def test_onnx_plays_in_a_page_from_four_files(site, page, with_runtime, example, tmp_path):  # noqa: F811
    runtime = ("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm")
    with_runtime(*runtime)
    loaded = play_the_manuals_page(page, site, tmp_path, example("html", "kafa-bot"))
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
