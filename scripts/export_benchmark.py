"""`python scripts/export_benchmark.py [REPEATS]`: the `wasm` target beside `onnx`, in Chromium,
and then the exported expert beside Python's.

Each run is a fresh browser. Times are CPU time, summed over its processes, and memory is the rise
in their proportional set size over a blank page. It needs Linux, chromium, cc, and the
onnxruntime-web that `make test` installs.
"""

import ctypes
import gzip
import json
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from playwright.sync_api import Browser, sync_playwright

from kafa.agents import load_agent
from kafa.envs import View
from kafa.envs.cards import HAND_SIZE
from kafa.envs.position import parse_position
from kafa.envs.position_check import POSITION
from kafa.envs.rules import DIRECTION_NAMES
from kafa.export import export_policy

_RUNTIME = Path(__file__).parents[1] / "tests/export/node_modules/onnxruntime-web/dist"
_RUNTIME_FILES = ("ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm")
_DOWNLOADS = {
    "onnx": (*_RUNTIME_FILES, "onnx/bot.mjs", "onnx/policy.onnx"),
    "wasm": ("wasm/bot.mjs",),
    "expert": ("expert/bot.mjs",),
}
_LOADERS = {
    "onnx": '(await import("./onnx/bot.mjs")).loadBot(await import("./ort.wasm.bundle.min.mjs"))',
    "wasm": '(await import("./wasm/bot.mjs")).loadBot()',
    "expert": '(await import("./expert/bot.mjs")).loadBot({ level: "expert", seed: 0 })',
}
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--no-first-run",
]
_ROUNDS = {"onnx": 5, "wasm": 50, "expert": 1}
_SEARCHES = 60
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
        for _ in range(_ROUNDS[target]):
            page.evaluate(play_all)
        end = _usage(browser)
        browser.close()
    return {
        "first move, ms": first.milliseconds - blank.milliseconds,
        "a move, ms": (end.milliseconds - warm.milliseconds) / _ROUNDS[target] / len(positions),
        "memory, MB": warm.allocated - blank.allocated,
        "mapped files, MB": warm.mapped - blank.mapped,
    }


def second_time(moves: Sequence[Callable[[], object]]) -> float:
    """Milliseconds a move, when all have been made once, as in the browser."""
    for _ in range(2):
        start = time.process_time()
        for move in moves:
            move()
    return (time.process_time() - start) * 1e3 / len(moves)


def native_experts(folder: Path, positions: list[Any]) -> dict[str, list[Callable[[], object]]]:
    """Python's and C's move in each position."""
    export_policy("expert", folder, target="c")
    command = ["cc", "-O2", "-shared", "-fPIC", "kafa_bot.c", "-o", "bot.so", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    library, bot = ctypes.CDLL(str(folder / "bot.so")), ctypes.c_void_p()
    library.kafa_create(None, 0, ctypes.byref(bot), None)

    def in_c(position: Any) -> None:
        level, card = ctypes.c_double(2), ctypes.byref(ctypes.c_int32())
        assert not library.kafa_play(bot, position.ctypes, level, None, card, None)

    expert, views = load_agent("expert"), [*map(parse_position, positions)]
    return {
        "Python": [partial(expert.act, view) for view in views],
        "C": [partial(in_c, _for_c(view)) for view in views],
    }


def _for_c(view: View) -> NDArray[np.int32]:
    numbers = [view.seat, DIRECTION_NAMES.index(view.pass_direction)]
    for cards in (view.hand, view.passed, view.received, view.legal):
        numbers += [len(cards), *cards, *[0] * (HAND_SIZE - len(cards))]
    numbers += [*view.totals, len(view.plays), *chain(*view.plays)]
    return np.resize(np.array(numbers, np.int32), POSITION.itemsize // 4)


def main(repeats: int = 5) -> None:
    with TemporaryDirectory() as scratch:
        site = Path(scratch)
        for target in ("onnx", "wasm"):
            export_policy("pretrained", site / target, target=target)
        export_policy("expert", site / "expert", target="wasm")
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
                asked = positions[:_SEARCHES] if target == "expert" else positions
                figures = measure(f"http://127.0.0.1:{server.server_port}/", target, asked)
                files = ((site / name).read_bytes() for name in _DOWNLOADS[target])
                size = sum(len(gzip.compress(content, 6)) for content in files)
                runs[target].append({"download with gzip, MB": size / 1e6} | figures)
            server.shutdown()
        experts = native_experts(site / "c", positions[:_SEARCHES])

    print(f"{f'Medians of {repeats}':<24}", *(f"{target:>9}" for target in runs))
    for name in runs["wasm"][0]:
        print(f"{name:<24}", *(f"{median(run[name] for run in it):9.3f}" for it in runs.values()))
    for host, moves in experts.items():
        print(f"The expert in {host}: {median(second_time(moves) for _ in range(repeats)):.1f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
