// kafa export expert --target wasm --out kafa-bot
// kafa eval "exec:node examples/agents/exported.mjs kafa-bot expert" --vs pretrained
// An export as an agent, so that the benchmark measures the very file that a game ships.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [folder, level = "hard"] = process.argv.slice(2);
const { loadBot } = await import(pathToFileURL(`${folder}/bot.mjs`));

let bot;
for await (const line of createInterface({ input: process.stdin })) {
  const position = JSON.parse(line);
  bot ??= await loadBot({ level, rules: position.rules, seed: Number(process.env.KAFA_SEED ?? 0) });
  console.log(position.phase === "pass" ? (await bot.pass(position))[0] : await bot.play(position));
}
