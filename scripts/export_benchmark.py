"""`python scripts/export_benchmark.py [REPEATS]`: the `wasm` target beside `onnx`, in Chromium.

Each run is a fresh browser. Times are CPU time, summed over its processes, and memory is the rise
in their proportional set size over a blank page. It needs Linux, chromium, and the onnxruntime-web
that `make test` installs.
"""

import gzip
import json
import re
import shutil
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from playwright.sync_api import Browser, sync_playwright

from kafa.export import export_policy

_RUNTIME = Path(__file__).parents[1] / "tests/export/node_modules/onnxruntime-web/dist"
_RUNTIME_FILES = ("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm")
_DOWNLOADS = {
    "onnx": (*_RUNTIME_FILES, "onnx/bot.mjs", "onnx/policy.onnx"),
    "wasm": ("wasm/bot.mjs",),
}
_LOADERS = {
    "onnx": '(await import("./onnx/bot.mjs")).loadBot(await import("./ort.wasm.bundle.min.mjs"))',
    "wasm": '(await import("./wasm/bot.mjs")).loadBot()',
}
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--no-first-run",
]
_ROUNDS = 5
_IDLE_MS = 30


class _Files(SimpleHTTPRequestHandler):
    extensions_map = {".mjs": "text/javascript", ".wasm": "application/wasm"}  # noqa: RUF012

    def log_message(self, *_: Any) -> None:
        pass


class Usage(NamedTuple):
    milliseconds: float
    allocated: float
    """Megabytes of anonymous and shared memory."""
    mapped: float
    """Megabytes of files, which are mostly Chromium's own code."""


def _usage(browser: Browser) -> Usage:
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    maps = "".join(Path(f"/proc/{each['id']}/smaps_rollup").read_text() for each in processes)
    allocated, mapped = (
        sum(map(int, re.findall(rf"Pss_(?:{kinds}): +(\d+)", maps))) / 1e3
        for kinds in ("Anon|Shmem", "File")
    )
    return Usage(sum(each["cpuTime"] for each in processes) * 1e3, allocated, mapped)


def _usage_at_rest(browser: Browser) -> Usage:
    """Once the browser has finished starting up, or optimising hot code in the background."""
    before = _usage(browser)
    while True:
        time.sleep(2)
        if (now := _usage(browser)).milliseconds - before.milliseconds <= _IDLE_MS:
            return now
        before = now


def measure(url: str, target: str, positions: list[Any]) -> dict[str, float]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        page = browser.new_page()
        page.goto(url)
        page.evaluate("(given) => { positions = given; }", positions)
        blank = _usage_at_rest(browser)
        page.evaluate(
            f"async () => {{ bot = await {_LOADERS[target]}; await bot.play(positions[0]); }}"
        )
        first = _usage(browser)
        play_all = "async () => { for (const position of positions) await bot.play(position); }"
        page.evaluate(play_all)
        warm = _usage_at_rest(browser)
        for _ in range(_ROUNDS):
            page.evaluate(play_all)
        end = _usage(browser)
        browser.close()
    return {
        "first move, ms": first.milliseconds - blank.milliseconds,
        "a move, ms": (end.milliseconds - warm.milliseconds) / _ROUNDS / len(positions),
        "memory, MB": warm.allocated - blank.allocated,
        "mapped files, MB": warm.mapped - blank.mapped,
    }


def main(repeats: int = 5) -> None:
    with TemporaryDirectory() as scratch:
        site = Path(scratch)
        for target in _LOADERS:
            export_policy("pretrained", site / target, target=target)
        for name in _RUNTIME_FILES:
            shutil.copy(_RUNTIME / name, site)
        (site / "index.html").write_text('<!doctype html><link rel="icon" href="data:,">')
        cases = json.loads((site / "wasm" / "test-positions.json").read_text())["cases"]
        plays = [case["position"] for case in cases if case["phase"] == "play"]
        positions = [position for position in plays if len(position["legal"]) > 1]

        runs: dict[str, list[dict[str, float]]] = {target: [] for target in _LOADERS}
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=scratch)) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            for target in [*_LOADERS] * repeats:
                figures = measure(f"http://127.0.0.1:{server.server_port}/", target, positions)
                files = ((site / name).read_bytes() for name in _DOWNLOADS[target])
                size = sum(len(gzip.compress(content, 6)) for content in files)
                runs[target].append({"download with gzip, MB": size / 1e6} | figures)
            server.shutdown()

    print(f"{f'Medians of {repeats}':<24}{'onnx':>10}{'wasm':>10}{'ratio':>8}")
    for name in runs["wasm"][0]:
        onnx, wasm = (median(run[name] for run in runs[target]) for target in _LOADERS)
        print(f"{name:<24}{onnx:10.2f}{wasm:10.2f}{onnx / wasm:8.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
