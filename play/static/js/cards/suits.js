// The four suit marks, as paths in a box of 100 by 100, so that no font has to supply them.

import { shape } from "../dom.js";

const PATHS = {
  C: "M50 3a22 22 0 0 0-16 37 22 22 0 1 0 12 31c-1 13-5 21-13 27h34c-8-6-12-14-13-27a22 22 0 1 0 12-31A22 22 0 0 0 50 3Z",
  D: "M50 0Q68 28 90 50 68 72 50 100 32 72 10 50 32 28 50 0Z",
  H: "M50 97C40 76 4 56 4 30 4 2 42-4 50 25 58-4 96 2 96 30c0 26-36 46-46 67Z",
  S: "M50 2C40 22 6 40 6 62c0 21 27 27 40 10-1 12-5 20-13 26h34c-8-6-12-14-13-26 13 17 40 11 40-10C94 40 60 22 50 2Z",
};

export const colourOf = (suit) => (suit === "D" || suit === "H" ? "red" : "black");

/** A mark `size` wide with its centre at `x`, `y`. */
export function pip(suit, x, y, size, isUpsideDown = false) {
  const turn = isUpsideDown ? 180 : 0;
  const transform = `translate(${x} ${y}) rotate(${turn}) scale(${size / 100}) translate(-50 -50)`;
  return shape("path", { d: PATHS[suit], transform, fill: "currentColor" });
}

/** A mark to stand in a line of text. */
export function suitIcon(suit) {
  const attributes = { viewBox: "0 0 100 100", class: "suit", "aria-hidden": true };
  return shape("svg", attributes, pip(suit, 50, 50, 100));
}
