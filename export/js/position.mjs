// Reading rules and positions as people write them, into the structs that the rules above check.

export class PositionError extends Error {
  name = "PositionError";
}

const NAMES = [..."23456789TJQKA"].flatMap((rank) => [..."CDHS"].map((suit) => rank + suit));
const IDS = new Map(NAMES.flatMap((name, card) => [[name, card], [card, card]]));
const SYMBOLS = { "♣": "C", "♦": "D", "♥": "H", "♠": "S", "♧": "C", "♢": "D", "♡": "H", "♤": "S" };
const DIRECTIONS = ["hold", "left", "across", "right"];
const WORDS = { heart_points: ["flat", "rank"], moon: ["add", "subtract", "none", "choose"] };
const KEYS = ["seat", "hand", "pass_direction", "plays", "passed", "received", "totals", "legal"];
const EXTRA_KEYS = ["rules", "phase", "trick", "format_version", "last_hand"]; // As kafa writes them.

const namesIn = (cards) => NAMES.filter((_, card) => holds(cards, card));
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const strayKey = (object, keys) => Object.keys(object).find((key) => !keys.includes(key));

function show(value) {
  if (typeof value === "bigint") return `${value}n`;
  return typeof value === "number" ? String(value) : JSON.stringify(value);
}

/** Where the C version writes a message and returns false, this throws an error of class `Kind`. */
function refuse(Kind, format, ...values) {
  const writers = { d: String, s: String, c: (card) => NAMES[card], S: (set) => namesIn(set).join(" ") };
  throw new Kind(format.replace(/%(.)/g, (_, mark) => writers[mark](values.shift())));
}

function fail(message) {
  throw new PositionError(message);
}

function readWord(Kind, name, value, words) {
  const word = String(value).trim().toLowerCase();
  if (!words.includes(word)) throw new Kind(`${name} is ${words.join(", ")}, not ${show(value)}.`);
  return word;
}

function readRule(Kind, name, value) {
  const expect = (isRight, what) => {
    if (!isRight) throw new Kind(`${name} is ${what}, not ${show(value)}.`);
  };
  if (name in WORDS) return readWord(Kind, name, value, WORDS[name]);
  if (name === "pass_cycle") {
    expect(Array.isArray(value), "a list of directions");
    return Array.from(value, (word) => readWord(Kind, "A direction of pass_cycle", word, DIRECTIONS));
  }
  if (name === "reset_totals") {
    const isPair = ([from, to]) => /^-?\d+$/.test(from) && Number.isInteger(to);
    expect(isObject(value) && Object.entries(value).every(isPair), "a table such as { 100: 50 }");
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => a - b));
  }
  if (typeof SETTINGS.rules[name] === "boolean") expect(typeof value === "boolean", "true or false");
  else expect(Number.isInteger(value), "a whole number");
  return value;
}

/** Every rule by name, from a preset's name or from the fields that differ from `usual`. */
function readRules(Kind, given, usual) {
  if (typeof given === "string") {
    const { presets } = SETTINGS;
    given = presets[readWord(Kind, "A rules preset", given, Object.keys(presets))];
  }
  if (!isObject(given)) throw new Kind(`rules is an object or a preset, not ${show(given)}.`);
  const names = Object.keys(usual);
  const stray = strayKey(given, names);
  if (stray) throw new Kind(`Unknown rule ${show(stray)}. The rules are: ${names.join(", ")}.`);
  const fields = names.map((name) => [name, readRule(Kind, name, given[name] ?? usual[name])]);
  return Object.freeze(Object.fromEntries(fields));
}

/** The `KafaRules` of rules by name. */
function rulesStruct(named) {
  return {
    ...named,
    heart_points: WORDS.heart_points.indexOf(named.heart_points),
    moon: WORDS.moon.indexOf(named.moon),
    pass_cycle_length: named.pass_cycle.length,
    pass_cycle: named.pass_cycle.map((word) => DIRECTIONS.indexOf(word)),
  };
}

/** The export's rules with a game's changes, if this export can play them. */
function loadRules(changes = {}) {
  const named = readRules(RangeError, changes, SETTINGS.rules);
  check_rules(rulesStruct(named), rulesStruct(SETTINGS.rules), RangeError);
  return named;
}

function readCard(value) {
  if (IDS.has(value)) return IDS.get(value);
  const text = (typeof value === "string" ? value : "").toUpperCase().replace(/[\s\ufe0e\ufe0f]/g, "");
  const [first, second, ...rest] = [...text.replace("10", "T")].map((mark) => SYMBOLS[mark] ?? mark);
  const card = Math.max(NAMES.indexOf(first + second), NAMES.indexOf(second + first));
  if (card < 0 || rest.length) fail(`${show(value)} is not a card: write "QS", "10h" or an id.`);
  return card;
}

function readList(key, value) {
  if (typeof value === "string") return value.split(/[\s,;]+/).filter(Boolean);
  if (!Array.isArray(value)) fail(`${key} is a list, not ${show(value)}.`);
  if (value.length > NUM_CARDS) fail(`${key} has ${value.length} items, more than a deck.`);
  return [...value];
}

function readCards(key, value) {
  const cards = readList(key, value).map(readCard);
  return { count: cards.length, cards };
}

function readSeat(value) {
  return [0, 1, 2, 3].includes(value) ? value : fail(`A seat is 0, 1, 2 or 3, not ${show(value)}.`);
}

function readPlay(play) {
  if (!Array.isArray(play) || play.length !== 2) {
    fail(`plays holds [seat, card] pairs such as [0, "2C"], not ${show(play)}.`);
  }
  return { seat: readSeat(play[0]), card: readCard(play[1]) };
}

function readTotals(value) {
  const totals = readList("totals", value);
  if (totals.length === NUM_SEATS && totals.every(Number.isInteger)) return totals;
  return fail(`totals is four whole numbers, by seat, not ${show(value)}.`);
}

function checkKeys(position, named) {
  if (!isObject(position)) fail(`A position is an object, not ${show(position)}.`);
  const stray = strayKey(position, [...KEYS, ...EXTRA_KEYS]);
  if (stray) fail(`Unknown key ${show(stray)}. A position has: ${KEYS.join(", ")}.`);
  if ((position.format_version ?? 1) !== 1) fail("This module reads format_version 1.");
  if (position.rules == null) return;
  const own = readRules(PositionError, position.rules, named);
  const differences = Object.keys(named).filter((name) => show(own[name]) !== show(named[name]));
  if (differences.length) {
    fail(`The position's rules are not this bot's: they differ in ${differences.join(", ")}.`);
  }
}

/** The `Info` of a position that could arise under the rules `named`, in that phase. */
function readPosition(position, named, phase) {
  checkKeys(position, named);
  const plays = readList("plays", position.plays ?? []).map(readPlay);
  const direction = readWord(PositionError, "pass_direction", position.pass_direction, DIRECTIONS);
  const struct = {
    seat: readSeat(position.seat),
    pass_direction: DIRECTIONS.indexOf(direction),
    hand: readCards("hand", position.hand),
    passed: readCards("passed", position.passed ?? []),
    received: readCards("received", position.received ?? []),
    legal: readCards("legal", position.legal ?? []),
    totals: readTotals(position.totals ?? [0, 0, 0, 0]),
    num_plays: plays.length,
    plays,
  };
  const info = newInfo();
  read_position(rulesStruct(named), struct, phase, info, PositionError);
  if (position.legal != null && !struct.legal.count) {
    fail(`legal is empty, but the rules allow ${namesIn(info.legal).join(" ")}.`);
  }
  return info;
}
