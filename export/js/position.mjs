// Reading rules and positions as people write them, into the numbers that the engine checks.

const IDS = new Map(NAMES.flatMap((name, card) => [[name, card], [card, card]]));
const SYMBOLS = { "♣": "C", "♦": "D", "♥": "H", "♠": "S", "♧": "C", "♢": "D", "♡": "H", "♤": "S" };
const DIRECTIONS = ["hold", "left", "across", "right"];
const { options: OPTIONS } = SETTINGS.engine; // The rules that are one number, with their words.
const LISTS = ["hand", "passed", "received", "legal"];
const [ANY_PHASE, PASS_PHASE, PLAY_PHASE] = [0, 1, 2];
const KEYS = ["seat", "hand", "pass_direction", "plays", "passed", "received", "totals", "legal"];
const ALL_KEYS = [...KEYS, "rules", "phase", "trick", "format_version", "last_hand"]; // As kafa writes them.

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const strayKey = (object, keys) => Object.keys(object).find((key) => !keys.includes(key));

function show(value) {
  if (typeof value === "bigint") return `${value}n`;
  return typeof value === "number" ? String(value) : JSON.stringify(value);
}

function fail(code, message) {
  throw refusal(PositionError, code, message);
}

function readWord(Kind, code, name, value, words) {
  const word = String(value).trim().toLowerCase();
  if (words.includes(word)) return word;
  throw refusal(Kind, code, `${name} is ${words.join(", ")}, not ${show(value)}.`);
}

function readRule(Kind, name, value) {
  const word = (...given) => readWord(Kind, "bad_rules", ...given);
  const expect = (isRight, what) => {
    if (!isRight) throw refusal(Kind, "bad_rules", `${name} is ${what}, not ${show(value)}.`);
  };
  if (OPTIONS[name]?.length) return word(name, value, OPTIONS[name]);
  if (name === "pass_cycle") {
    expect(Array.isArray(value), "a list of directions");
    return Object.freeze(Array.from(value, (it) => word("A direction of pass_cycle", it, DIRECTIONS)));
  }
  if (name === "reset_totals") {
    const isPair = ([from, to]) => /^-?\d+$/.test(from) && Number.isInteger(to);
    expect(isObject(value) && Object.entries(value).every(isPair), "a table such as { 100: 50 }");
    return Object.freeze(Object.fromEntries(Object.entries(value).sort(([a], [b]) => a - b)));
  }
  if (typeof SETTINGS.rules[name] === "boolean") expect(typeof value === "boolean", "true or false");
  else expect(Number.isInteger(value), "a whole number");
  return value;
}

/** Every rule by name, from a preset's name or from the fields that differ from `usual`. */
function readRules(Kind, given, usual) {
  const { presets } = SETTINGS;
  const names = Object.keys(usual);
  if (typeof given === "string") {
    given = presets[readWord(Kind, "bad_rules", "A rules preset", given, Object.keys(presets))];
  }
  if (!isObject(given)) {
    throw refusal(Kind, "bad_rules", `rules is an object or a preset, not ${show(given)}.`);
  }
  const stray = strayKey(given, names);
  if (stray) {
    throw refusal(Kind, "bad_rules", `Unknown rule ${show(stray)}. The rules are: ${names.join(", ")}.`);
  }
  const fields = names.map((name) => [name, readRule(Kind, name, given[name] ?? usual[name])]);
  return Object.freeze(Object.fromEntries(fields));
}

function requireSameRules(what, given, named) {
  const own = given === named ? named : readRules(PositionError, given, named);
  const differ = (name) => own[name] !== named[name] && show(own[name]) !== show(named[name]);
  const differences = Object.keys(named).filter(differ);
  if (differences.length) {
    fail("other_rules", `${what}'s rules are not this bot's: they differ in ${differences.join(", ")}.`);
  }
}

/** The export's rules with a game's changes: by name, and as the `call` that others start from. */
function loadRules(changes = {}) {
  const named = readRules(RangeError, changes, SETTINGS.rules);
  const call = new Int32Array(AT.end);
  const numberOf = ([name, words]) => (words.length ? words.indexOf(named[name]) : +named[name]);
  const [cycle, resets] = [named.pass_cycle, Object.entries(named.reset_totals)];
  write(call, AT.rules, Object.entries(OPTIONS).map(numberOf));
  // A list that is too long is cut here, and then refused for its count.
  const directions = cycle.slice(0, AT.num_resets - AT.pass_cycle).map((it) => DIRECTIONS.indexOf(it));
  write(call, AT.pass_cycle_length, [cycle.length, ...directions]);
  write(call, AT.num_resets, [resets.length, ...resets.flat().slice(0, AT.position - AT.resets)]);
  call[AT.argument] = OPTIONS.heart_points.indexOf(SETTINGS.rules.heart_points);
  doublesAt(call, AT.easy, 4).set(Object.values(SETTINGS.easy_faults));
  return { named, call: byRules("check_rules", call, RangeError) };
}

function readCard(value) {
  if (IDS.has(value)) return IDS.get(value);
  const text = (typeof value === "string" ? value : "").toUpperCase().replace(/[\s\ufe0e\ufe0f]/g, "");
  const [first, second, ...rest] = [...text.replace("10", "T")].map((mark) => SYMBOLS[mark] ?? mark);
  const card = Math.max(NAMES.indexOf(first + second), NAMES.indexOf(second + first));
  if (card >= 0 && !rest.length) return card;
  return fail("bad_card", `${show(value)} is not a card: write "QS", "10h" or an id.`);
}

function readList(key, value, most = NAMES.length) {
  const items = typeof value === "string" ? value.split(/[\s,;]+/).filter(Boolean) : value;
  if (!Array.isArray(items)) fail("malformed", `${key} is a list, not ${show(value)}.`);
  if (items.length > most) fail("too_many_cards", `${key} has ${items.length} items: the most is ${most}.`);
  return [...items];
}

function readSeat(value) {
  if ([0, 1, 2, 3].includes(value)) return value;
  return fail("bad_seat", `A seat is 0, 1, 2 or 3, not ${show(value)}.`);
}

function readTotals(value) {
  const totals = readList("totals", value);
  if (totals.length === 4 && totals.every(Number.isInteger)) return totals;
  return fail("bad_totals", `totals is four whole numbers, by seat, not ${show(value)}.`);
}

function checkKeys(position, named) {
  if (!isObject(position)) fail("malformed", `A position is an object, not ${show(position)}.`);
  const stray = strayKey(position, ALL_KEYS);
  if (stray) fail("malformed", `Unknown key ${show(stray)}. A position has: ${KEYS.join(", ")}.`);
  if ((position.format_version ?? 1) !== 1) fail("malformed", "This module reads format_version 1.");
  if (position.rules != null) requireSameRules("The position", position.rules, named);
}

/** A call that holds the position, if it could arise under the `loaded` rules in that phase. */
function readPosition(position, loaded, phase) {
  checkKeys(position, loaded.named);
  const call = loaded.call.slice();
  const plays = readList("plays", position.plays ?? []);
  call[AT.num_plays] = plays.length;
  plays.forEach((play, number) => {
    if (!Array.isArray(play) || play.length !== 2) {
      fail("malformed", `plays holds [seat, card] pairs such as [0, "2C"], not ${show(play)}.`);
    }
    call[AT.plays + 2 * number] = readSeat(play[0]);
    call[AT.plays + 2 * number + 1] = readCard(play[1]);
  });
  const word = readWord(PositionError, "bad_direction", "pass_direction", position.pass_direction, DIRECTIONS);
  call[AT.seat] = readSeat(position.seat);
  call[AT.pass_direction] = DIRECTIONS.indexOf(word);
  LISTS.forEach((key, place) => {
    const cards = readList(key, position[key] ?? (key === "hand" ? undefined : [])).map(readCard);
    write(call, AT.lists + place * LIST_WORDS, [cards.length, ...cards.slice(0, LIST_WORDS - 1)]);
  });
  write(call, AT.totals, readTotals(position.totals ?? [0, 0, 0, 0]));
  call[AT.argument] = phase;
  byRules("read_position", call);
  if (position.legal != null && !call[AT.lists + LISTS.indexOf("legal") * LIST_WORDS]) {
    fail("malformed", `legal is empty, but the rules allow ${namesAt(call, AT.cards).join(" ")}.`);
  }
  return call;
}

/** The position in a call, with the keys that kafa writes. */
function positionIn(call, named, isPassing) {
  const [hand, passed, received, legal] = LISTS.map((_, at) => namesAt(call, AT.lists + at * LIST_WORDS));
  const playAt = (_, number) => [call[AT.plays + 2 * number], NAMES[call[AT.plays + 2 * number + 1]]];
  const plays = Array.from({ length: call[AT.num_plays] }, playAt);
  return {
    format_version: 1,
    seat: call[AT.seat],
    phase: isPassing ? "pass" : "play",
    legal,
    hand,
    trick: plays.slice(plays.length - (plays.length % 4)),
    plays,
    pass_direction: DIRECTIONS[call[AT.pass_direction]],
    passed,
    received,
    totals: numbersAt(call, AT.totals, 4),
    rules: named,
  };
}
