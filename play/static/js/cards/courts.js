// The jack, queen and king: the upper half of each figure, which the card shows twice.

import { shape } from "../dom.js";
import { pip } from "./suits.js";

const INK = "#22202b";
const GOLD = "#e2b04a";
const SKIN = "#f7dcc0";
const PAPER = "#fbf7ec";
// Robe, lining and hair.
const COSTUMES = {
  C: ["#1f6f5c", "#c4352d", "#5a3a22"],
  D: ["#d9772b", "#1d3c87", "#8a4b22"],
  H: ["#c4352d", "#1d3c87", "#b9792f"],
  S: ["#1d3c87", "#c4352d", "#2e2a3a"],
};

const part = (d, fill = "none") => shape("path", { d, fill });
const jewel = (cx, cy, r, fill) => shape("circle", { cx, cy, r, fill });

const face = () => [
  part("M92 92h16v14l-8 8-8-8Z", SKIN),
  part("M84 64h32v14c0 12-8 20-16 20s-16-8-16-20Z", SKIN),
  part("M89 76q4 3 7 0M104 76q4 3 7 0M100 78l-2 7h3"),
];

const robe = (cloth, lining) => [
  part("M57 140c0-22 12-32 33-37l10 10 10-10c21 5 33 15 33 37", cloth),
  part("M90 103l10 10 10-10 3 37H87Z", lining),
  part("M90 103l-9 3 3 34h8ZM110 103l9 3-3 34h-8Z", GOLD),
  ...[70, 130].map((x) => jewel(x, 128, 3, PAPER)),
];

const FIGURES = {
  J: ([cloth, lining, hair]) => [
    part("M81 62c-6 14-6 26 0 30h38c6-4 6-16 0-30Z", hair),
    ...robe(cloth, lining),
    ...face(),
    part("M96 90q4 2 8 0"),
    part("M108 52c2-16 14-22 28-20-2 12-12 20-28 20Z", GOLD),
    part("M80 62c-8-18 44-24 40 0Z", lining),
    part("M80 60h40v8H80Z", cloth),
  ],
  Q: ([cloth, lining, hair]) => [
    part("M82 58c-10 16-6 30-14 52h64c-8-22-4-36-14-52Z", hair),
    ...robe(cloth, lining),
    ...face(),
    part("M83 76c8-2 14-6 17-12 3 6 9 10 17 12V60H83Z", hair),
    shape("path", { d: "M95 90q5-3 10 0-5 5-10 0Z", fill: "#c4352d", stroke: "none" }),
    part("M83 60l-5-19 13 9 9-16 9 16 13-9-5 19Z", GOLD),
    ...[[78, 39], [100, 32], [122, 39]].map(([x, y]) => jewel(x, y, 3, PAPER)),
    jewel(100, 53, 3, lining),
  ],
  K: ([cloth, lining]) => [
    part("M81 62c-5 12-6 24-2 34h42c4-10 3-22-2-34Z", "#d9d6d0"),
    ...robe(cloth, lining),
    ...face(),
    part("M84 82c0 16 8 26 16 34 8-8 16-18 16-34-4 7-10 5-16 4-6 1-12 3-16-4Z", "#ecebe6"),
    part("M96 93h8"),
    part("M82 52c0-22 36-22 36 0Z", lining),
    part("M81 66l-5-28 14 12 10-20 10 20 14-12-5 28Z", GOLD),
    ...[89, 100, 111].map((x) => jewel(x, 59, 2.5, x === 100 ? lining : PAPER)),
  ],
};

export const isCourt = (rank) => rank in FIGURES;

/** The half above the card's centre line. */
export function courtHalf(rank, suit) {
  const outline = { stroke: INK, "stroke-width": 1.3, "stroke-linejoin": "round" };
  // The figures are drawn small; this fills the frame from the centre line up.
  const transform = "translate(100 140) scale(1.1) translate(-100 -140)";
  return shape("g", { ...outline, transform }, ...FIGURES[rank](COSTUMES[suit]));
}

export function courtFrame() {
  const box = { x: 52, y: 16, width: 96, height: 248, rx: 8 };
  return shape("rect", { ...box, fill: "#f4e9cb", stroke: GOLD, "stroke-width": 2 });
}

/** A medallion that joins the two halves. */
export function courtMedal(suit) {
  const disc = { cx: 100, cy: 140, r: 15, fill: PAPER, stroke: INK, "stroke-width": 1.4 };
  return shape("g", {}, shape("circle", disc), pip(suit, 100, 140, 18));
}
