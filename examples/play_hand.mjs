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

const RANKS = "23456789TJQKA";
const deck = [...RANKS].flatMap((rank) => [..."CDHS"].map((suit) => rank + suit));
const drawCard = () => deck.splice(Math.floor(Math.random() * deck.length), 1)[0];
const seats = [0, 1, 2, 3].map((seat) => {
  return { seat, hand: Array.from({ length: 13 }, drawCard), pass_direction: "left" };
});

for (const player of seats) player.passed = await bot.pass(player);
for (const player of seats) {
  player.received = seats[(player.seat + 3) % 4].passed;
  player.hand = [...player.hand.filter((card) => !player.passed.includes(card)), ...player.received];
}

const plays = [];
let leader = seats.findIndex((player) => player.hand.includes("2C"));
while (plays.length < 52) {
  for (let place = 0; place < 4; place++) {
    const player = seats[(leader + place) % 4];
    const card = await bot.play({ ...player, plays });
    player.hand = player.hand.filter((held) => held !== card);
    plays.push([player.seat, card]);
  }
  const trick = plays.slice(-4);
  const height = ([, [rank, suit]]) => (suit === trick[0][1][1] ? RANKS.indexOf(rank) : -1);
  [leader] = trick.reduce((best, play) => (height(play) > height(best) ? play : best));
  console.log(`${trick.map(([, card]) => card).join(" ")}  to seat ${leader}`);
}
await bot.release();
