// Draws a card from its name, such as "QS", on a face of 200 by 280.

import { element, shape } from "../dom.js";
import { words } from "../language.js";
import { courtFrame, courtHalf, courtMedal, isCourt } from "./courts.js";
import { colourOf, pip, suitIcon } from "./suits.js";

const [MIDDLE_X, MIDDLE_Y] = [100, 140];
const HALF_TURN = `rotate(180 ${MIDDLE_X} ${MIDDLE_Y})`;

// The heights of the pips in the two side columns, and in the middle one.
const PIPS = {
  2: [[], [66, 214]],
  3: [[], [66, 140, 214]],
  4: [[66, 214], []],
  5: [[66, 214], [140]],
  6: [[66, 140, 214], []],
  7: [[66, 140, 214], [103]],
  8: [[66, 140, 214], [103, 177]],
  9: [[50, 110, 170, 230], [140]],
  T: [[50, 110, 170, 230], [80, 200]],
};

const rankText = (rank) => (rank === "T" ? "10" : rank);

function corner(rank, suit) {
  const squeeze = rank === "T" ? { textLength: 46, lengthAdjust: "spacingAndGlyphs" } : {};
  const letter = shape("text", { x: 28, y: 52, ...squeeze }, rankText(rank));
  return shape("g", {}, letter, pip(suit, 27, 78, 30));
}

function middle(rank, suit) {
  if (rank === "A") return [pip(suit, MIDDLE_X, MIDDLE_Y, 92)];
  if (isCourt(rank)) return [courtFrame(), ...bothWaysUp(courtHalf(rank, suit)), courtMedal(suit)];
  const [sides, centre] = PIPS[rank];
  const column = (x, heights) => heights.map((y) => pip(suit, x, y, 41, y > MIDDLE_Y));
  return [...column(72, sides), ...column(128, sides), ...column(MIDDLE_X, centre)];
}

const bothWaysUp = (half) => [half, shape("g", { transform: HALF_TURN }, half.cloneNode(true))];

/** The picture alone. Whatever holds it carries the label. */
export function cardFace([rank, suit]) {
  const attributes = { viewBox: "0 0 200 280", class: `face ${colourOf(suit)}`, "aria-hidden": true };
  return shape("svg", attributes, ...middle(rank, suit), ...bothWaysUp(corner(rank, suit)));
}

export function cardPicture(name) {
  const attributes = { class: "card", role: "img", "aria-label": words.card(name), "data-card": name };
  return element("div", attributes, cardFace(name));
}

/** Rank and suit only, for places too small for a face. */
export function cardChip(name) {
  const [rank, suit] = name;
  const attributes = { class: `chip ${colourOf(suit)}`, role: "img", "aria-label": words.card(name) };
  return element("span", attributes, rankText(rank), suitIcon(suit));
}

const LETTERS = { "♣": "C", "♦": "D", "♥": "H", "♠": "S" };
const SYMBOLS = Object.fromEntries(Object.entries(LETTERS).map(([symbol, letter]) => [letter, symbol]));

/** "TS" as "10♠", which is how a card stands in a phrase. */
export const cardSymbol = ([rank, suit]) => rankText(rank) + SYMBOLS[suit];

/** A phrase as nodes, with a chip in the place of each card. */
export function withChips(phrase) {
  const chip = (symbol) => cardChip(symbol.slice(0, -1).replace("10", "T") + LETTERS[symbol.at(-1)]);
  return phrase.split(/((?:10|[2-9JQKA])[♣♦♥♠])/).map((part, place) => (place % 2 ? chip(part) : part));
}
