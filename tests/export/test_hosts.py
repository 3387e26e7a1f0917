"""bot.mjs where JavaScript is not a browser's or Node's own: Cloudflare's workerd, and Jest."""

import json
import shutil
import subprocess

import pytest

# The test calls the manual's Worker through a binding, so no socket is opened.
WORKERD_CONFIG = """
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (services = [
  (name = "bot", worker = (compatibilityDate = "2025-01-01", modules = [
    (name = "index.mjs", esModule = embed "index.mjs"),
    (name = "web-bot/bot.mjs", esModule = embed "web-bot/bot.mjs"),
    (name = "web-bot/bot.wasm", wasm = embed "web-bot/bot.wasm"),
  ])),
  (name = "client", worker = (compatibilityDate = "2025-01-01",
    modules = [(name = "client.mjs", esModule = embed "client.mjs")],
    bindings = [(name = "bot", service = "bot")],
  )),
]);
"""
CLIENT = """export default {
  async test(_, { bot }) {
    const answers = [];
    for (const position of POSITIONS) {
      const request = { method: "POST", body: JSON.stringify(position) };
      answers.push(await (await bot.fetch("http://127.0.0.1/", request)).json());
    }
    console.log(JSON.stringify(answers));
  },
};"""
JEST_TEST = """import { loadBot } from "./web-bot/bot.mjs";

test("it plays", async () => {
  expect(document.body).toBeDefined();
  const bot = await loadBot();
  for (const { position, best } of CASES) expect(await bot.play(position)).toBe(best);
  const game = bot.restoreGame(JSON.parse(JSON.stringify(bot.newGame())));
  expect(await bot.pass(game.position())).toHaveLength(3);
}, 300_000);
"""


@pytest.fixture
def cases(export_of, tmp_path):
    """Some test positions of the export, which is put in `tmp_path`."""
    folder = shutil.copytree(export_of("wasm"), tmp_path / "web-bot")
    cases = json.loads((folder / "test-positions.json").read_bytes())["cases"]
    return [case for case in cases if case["phase"] == "play"][:10]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_manuals_cloudflare_worker_plays(package, example, cases, tmp_path):
    positions = [*(case["position"] for case in cases), cases[0]["position"] | {"seat": 4}]
    (tmp_path / "index.mjs").write_text(example("js", "Cloudflare"))
    (tmp_path / "client.mjs").write_text(CLIENT.replace("POSITIONS", json.dumps(positions)))
    (tmp_path / "config.capnp").write_text(WORKERD_CONFIG)
    workerd = package("workerd") / "bin" / "workerd"
    done = run(workerd, "test", "config.capnp", "client", cwd=tmp_path)
    *cards, refusal = json.loads(done.stdout)
    assert cards == [{"card": case["best"]} for case in cases]
    assert refusal["code"] == "bad_seat"


def test_it_plays_under_jest_with_jsdom(program, package, cases, tmp_path):
    (tmp_path / "bot.test.mjs").write_text(JEST_TEST.replace("CASES", json.dumps(cases)))
    config = {
        "testEnvironment": str(package("jest-environment-jsdom")),
        "transform": {},
        "cacheDirectory": str(tmp_path / "cache"),
    }
    (tmp_path / "jest.config.json").write_text(json.dumps(config))
    jest = package("jest") / "bin" / "jest.js"
    done = run(program("node"), "--experimental-vm-modules", jest, "--no-watchman", cwd=tmp_path)
    assert "1 passed" in done.stderr
