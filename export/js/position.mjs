// Reading a position.

import { DECK, NAMES, PASS_SIZE, SEATS, TWO_OF_CLUBS, named, without } from "./cards.mjs";
import { refuse, show } from "./errors.mjs";
import { checkCards, replay } from "./referee.mjs";
import { SETTINGS, rules } from "./settings.mjs";

const MAX_TOTAL = 1e7;
const DIRECTIONS = ["hold", "left", "across", "right"];
const SYMBOLS = { "♣": "C", "♦": "D", "♥": "H", "♠": "S", "♧": "C", "♢": "D", "♡": "H", "♤": "S" };
const KEYS = ["seat", "hand", "pass_direction", "plays", "passed", "received", "totals", "legal"];
const EXTRA_KEYS = ["rules", "phase", "trick", "format_version"]; // As kafa itself writes positions.

function readCard(value) {
  if (DECK.includes(value)) return value;
  const text = (typeof value === "string" ? value : "")
    .toUpperCase()
    .replace(/[\s\ufe0e\ufe0f]/g, "");
  const [first, second, ...rest] = [...text.replace("10", "T")].map(
    (mark) => SYMBOLS[mark] ?? mark,
  );
  const card = Math.max(NAMES.indexOf(first + second), NAMES.indexOf(second + first));
  if (card < 0 || rest.length) refuse(`${show(value)} is not a card: write "QS", "10h" or an id.`);
  return card;
}

function readList(key, value) {
  if (typeof value === "string") return value.split(/[\s,;]+/).filter(Boolean);
  if (!Array.isArray(value)) refuse(`${key} is a list, not ${show(value)}.`);
  if (value.length > DECK.length) refuse(`${key} has ${value.length} items, more than a deck.`);
  return [...value];
}

function readCards(key, value) {
  return readList(key, value)
    .map(readCard)
    .sort((a, b) => a - b);
}

function readSeat(value) {
  return SEATS.includes(value) ? value : refuse(`A seat is 0, 1, 2 or 3, not ${show(value)}.`);
}

function readPlay(play) {
  if (!Array.isArray(play) || play.length !== 2) {
    refuse(`plays holds [seat, card] pairs such as [0, "2C"], not ${show(play)}.`);
  }
  return { seat: readSeat(play[0]), card: readCard(play[1]) };
}

function readDirection(value) {
  const direction = DIRECTIONS.indexOf(String(value).trim().toLowerCase());
  if (direction < 0) refuse(`pass_direction is ${DIRECTIONS.join(", ")}, not ${show(value)}.`);
  if (direction && !rules.passing) refuse(`These rules have no pass: pass_direction is "hold".`);
  return direction;
}

function readTotals(value) {
  const totals = readList("totals", value);
  if (totals.length !== 4 || !totals.every((n) => Number.isInteger(n) && n >= -MAX_TOTAL)) {
    refuse(`totals is four whole numbers, by seat, not ${show(value)}.`);
  }
  if (Math.max(...totals) >= rules.match_points) {
    refuse(`A total of ${Math.max(...totals)} would have ended a match to ${rules.match_points}.`);
  }
  return totals;
}

function checkKeys(position) {
  if (typeof position !== "object" || !position || Array.isArray(position)) {
    refuse(`A position is an object, not ${show(position)}.`);
  }
  const [stray] = without(Object.keys(position), [...KEYS, ...EXTRA_KEYS]);
  if (stray) refuse(`Unknown key ${show(stray)}. A position has: ${KEYS.join(", ")}.`);
  if ((position.format_version ?? 1) !== 1) refuse("This module reads format_version 1.");
  const own = position.rules ?? rules;
  const agree = Object.entries(own).every(([field, value]) => rules[field] === value);
  if (!agree && own !== SETTINGS.rules_name) {
    refuse(`The position's rules are not this bot's (${SETTINGS.rules_name}).`);
  }
}

/** A checked position in card ids. `phase` is "pass", "play", or undefined for either. */
export function readPosition(position, phase) {
  checkKeys(position);
  const view = {
    seat: readSeat(position.seat),
    direction: readDirection(position.pass_direction),
    hand: readCards("hand", position.hand),
    passed: readCards("passed", position.passed ?? []),
    received: readCards("received", position.received ?? []),
    plays: readList("plays", position.plays ?? []).map(readPlay),
    totals: readTotals(position.totals ?? [0, 0, 0, 0]),
  };
  const hasBegun = !view.direction || view.plays.length > 0 || view.received.length > 0;
  const isPassing = !hasBegun && view.passed.length < PASS_SIZE;
  checkCards(view, isPassing);
  if (phase === "pass" && !isPassing) refuse("There is nothing to pass here: call play().");
  // The one play that looks like a pass is a first lead with no word of the cards exchanged.
  const isForcedLead = !rules.lead_any_club && !view.passed.length && view.hand[0] === TWO_OF_CLUBS;
  if (phase === "play" && isPassing && !isForcedLead) {
    refuse("This seat has yet to pass: call pass(), or give its passed and received cards.");
  }
  view.isPassing = isPassing && phase !== "play";
  const allowed = view.isPassing ? view.hand : replay(view);
  view.legal = position.legal == null ? allowed : [...new Set(readCards("legal", position.legal))];
  if (!view.legal.length || without(view.legal, allowed).length) {
    refuse(`legal is ${show(named(view.legal))}, but the rules allow ${show(named(allowed))}.`);
  }
  return view;
}

export function legalCards(position) {
  return named(readPosition(position).legal);
}
