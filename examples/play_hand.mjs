// Four copies of an exported bot play one hand, with no Python.
//
// Usage: node examples/play_hand.mjs kafa-bot
// An export for the onnx target also needs `npm install onnxruntime-web` in the working folder.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

const folder = process.argv[2] ?? "kafa-bot";
const { loadBot } = await import(pathToFileURL(resolve(folder, "bot.mjs")));
const { format } = JSON.parse(readFileSync(resolve(folder, "manifest.json")));
const bot = await (format === "kafa-onnx"
  ? loadBot(createRequire(resolve("package.json"))("onnxruntime-web"))
  : loadBot());

const game = bot.newGame();
while (game.isPassing) for (const card of await bot.pass(game.position())) game.move(card);
while (!game.isHandOver) {
  for (let place = 0; place < 4; place++) game.move(await bot.play(game.position()));
  const { plays, winner } = game.lastTrick;
  console.log(`${plays.map(([, card]) => card).join(" ")}  to seat ${winner}`);
}
await bot.release();
