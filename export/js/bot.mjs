// A Hearts bot, written by `kafa export`. It runs policy.onnx on the onnxruntime that you give it.
// bot.d.mts describes the interface. A card's id is rank * 4 + suit.

const SETTINGS = /* settings */ null;

export const rules = Object.freeze(SETTINGS.rules);
export const levels = Object.freeze(SETTINGS.levels);

const SEATS = [0, 1, 2, 3];
const [HAND_SIZE, PASS_SIZE, MAX_TOTAL, SMALLEST_PROBABILITY] = [13, 3, 1e7, 1e-30];
const [CLUBS, HEARTS, TWO_OF_CLUBS, QUEEN] = [0, 2, 0, 43];
const DIRECTIONS = ["hold", "left", "across", "right"];
const NAMES = [..."23456789TJQKA"].flatMap((rank) => [..."CDHS"].map((suit) => rank + suit));
const DECK = [...NAMES.keys()];
const SYMBOLS = { "♣": "C", "♦": "D", "♥": "H", "♠": "S", "♧": "C", "♢": "D", "♡": "H", "♤": "S" };
const KEYS = ["seat", "hand", "pass_direction", "plays", "passed", "received", "totals", "legal"];
const EXTRA_KEYS = ["rules", "phase", "trick", "format_version"]; // As kafa itself writes positions.

const suitOf = (card) => card % 4;
const isPenalty = (card) => suitOf(card) === HEARTS || card === QUEEN;
const named = (cards) => cards.map((card) => NAMES[card]);
const without = (cards, gone) => cards.filter((card) => !gone.includes(card));
const show = (value) => (typeof value === "bigint" ? `${value}n` : JSON.stringify(value));

// Reading a position

export class PositionError extends Error {
  name = "PositionError";
}

function refuse(reason) {
  throw new PositionError(reason);
}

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
function readPosition(position, phase) {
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
  const allowed = isPassing && phase !== "play" ? view.hand : replay(view);
  view.legal = position.legal == null ? allowed : [...new Set(readCards("legal", position.legal))];
  if (!view.legal.length || without(view.legal, allowed).length) {
    refuse(`legal is ${show(named(view.legal))}, but the rules allow ${show(named(allowed))}.`);
  }
  return view;
}

// Could it happen?

function checkCards({ seat, direction, hand, passed, received, plays }, isPassing) {
  const played = plays.map((play) => play.card);
  const own = plays.filter((play) => play.seat === seat).map((play) => play.card);
  for (const [where, cards] of [
    ["hand and plays", [...hand, ...played]],
    ["hand and passed", [...hand, ...passed]],
    ["passed and received", [...passed, ...received]],
  ]) {
    const twice = cards.find((card, place) => cards.indexOf(card) !== place);
    if (twice !== undefined) refuse(`${NAMES[twice]} is repeated in ${where}.`);
  }
  if (!direction && passed.length + received.length) refuse("Nobody passes in a hold hand.");
  for (const [key, cards] of Object.entries({ passed, received })) {
    if (!isPassing && ![0, PASS_SIZE].includes(cards.length)) {
      refuse(`A pass is 3 cards, but ${key} has ${cards.length}.`);
    }
  }
  if (played.length === DECK.length) refuse("All 52 cards have been played: the hand is over.");
  const size = HAND_SIZE - (isPassing ? passed.length : own.length);
  if (hand.length !== size) refuse(`Seat ${seat} must hold ${size} cards, not ${hand.length}.`);
  const [lost] = named(without(received, [...hand, ...own]));
  if (lost) refuse(`Seat ${seat} received ${lost}, which it neither holds nor has played.`);
}

/** The cards of `hand` that may follow the cards `played`. A test holds it to kafa's engine. */
function allowedCards(hand, played) {
  let allowed = hand;
  if (!played.length) {
    return hand.filter((card) =>
      rules.lead_any_club ? suitOf(card) === CLUBS : card === TWO_OF_CLUBS,
    );
  }
  const breaks = (card) => suitOf(card) === HEARTS || (card === QUEEN && rules.queen_breaks_hearts);
  if (played.length % 4) {
    const lead = played[played.length - (played.length % 4)];
    allowed = hand.filter((card) => suitOf(card) === suitOf(lead));
    if (!allowed.length && played.length < 4 && rules.clean_first_trick) {
      allowed = hand.filter((card) => !isPenalty(card));
    }
  } else if (rules.must_break_hearts && !played.some(breaks)) {
    allowed = hand.filter((card) => suitOf(card) !== HEARTS);
    if (rules.lead_hearts_instead_of_queen && allowed.every((card) => card === QUEEN)) return hand;
  }
  return allowed.length ? allowed : hand;
}

/** The seat's legal cards, after replaying the hand with the cards that each seat surely held. */
function replay({ seat, direction, hand, passed, plays }) {
  const held = SEATS.map((other) => (other === seat ? [...hand] : []));
  const receiver = (seat + direction) % 4;
  for (const play of plays) {
    if (!passed.includes(play.card)) held[play.seat].push(play.card);
    else if (play.seat !== receiver) {
      refuse(`${NAMES[play.card]} was passed to seat ${receiver}, not to seat ${play.seat}.`);
    }
  }
  held[receiver].push(...passed);
  let turn = plays[0]?.seat ?? seat;
  if (turn !== seat && !held.flat().includes(TWO_OF_CLUBS)) held[turn].push(TWO_OF_CLUBS);
  if (!held[turn].includes(TWO_OF_CLUBS))
    refuse(`Seat ${turn} cannot lead first: 2C's holder does.`);

  const unseen = without(DECK, held.flat());
  const room = held.map((cards) => HAND_SIZE - cards.length);
  const mayHold = SEATS.map((other) => (other === seat ? [] : unseen));
  const played = [];
  let winning;
  for (const play of plays) {
    const what = `Play ${played.length + 1} (${NAMES[play.card]} by seat ${play.seat})`;
    if (play.seat !== turn) refuse(`${what} is out of turn: seat ${turn} was to play.`);
    const isLegalWith = (more) => allowedCards(held[turn].concat(more), played).includes(play.card);
    if (!isLegalWith([])) {
      refuse(
        `${what} is illegal: it had to choose from ${named(allowedCards(held[turn], played))}.`,
      );
    }
    if (!isLegalWith(mayHold[turn])) mayHold[turn] = mayHold[turn].filter(isLegalWith);
    held[turn] = without(held[turn], [play.card]);
    const leads = played.length % 4 === 0;
    if (leads || (suitOf(play.card) === suitOf(winning.card) && play.card > winning.card))
      winning = play;
    played.push(play.card);
    turn = played.length % 4 ? (turn + 1) % 4 : winning.seat;
  }
  if (turn !== seat) refuse(`Seat ${seat} is not to act: it is seat ${turn}'s turn.`);
  checkUnseenCardsFit(room, mayHold);
  return allowedCards(hand, played);
}

/** Hall's condition: every group of seats must be able to hold as many cards as it still has. */
function checkUnseenCardsFit(room, mayHold) {
  const groups = SEATS.reduce((all, seat) => [...all, ...all.map((rest) => [...rest, seat])], [[]]);
  for (const group of groups) {
    const needed = group.reduce((sum, seat) => sum + room[seat], 0);
    if (needed < 0 || needed > new Set(group.flatMap((seat) => mayHold[seat])).size) {
      refuse(`No deal fits the plays: the unseen cards cannot fill seat ${group.join(" and ")}.`);
    }
  }
}

export function legalCards(position) {
  return named(readPosition(position).legal);
}

// Running the policy

function tensorsOf(ort, view) {
  const list = (values, size) =>
    new ort.Tensor(
      "int32",
      Int32Array.from({ length: size }, (_, i) => values[i] ?? -1),
      [1, size],
    );
  const single = (value) => new ort.Tensor("int32", Int32Array.of(value), [1]);
  return {
    hand: list(view.hand, HAND_SIZE),
    legal: list(view.legal, HAND_SIZE),
    passed: list(view.passed, PASS_SIZE),
    received: list(view.received, PASS_SIZE),
    plays: list(
      view.plays.map((play) => play.card),
      DECK.length,
    ),
    players: list(
      view.plays.map((play) => play.seat),
      DECK.length,
    ),
    seat: single(view.seat),
    pass_direction: single(view.direction),
    totals: list(view.totals, SEATS.length),
  };
}

/** A card drawn with weights of probability ** (1 / temperature), as kafa measured the levels. */
function sample(legal, probabilities, temperature, draw) {
  const chances = legal.map((card) => Math.max(probabilities[card], SMALLEST_PROBABILITY));
  const weights = chances.map((chance) => (chance / Math.max(...chances)) ** (1 / temperature));
  let rest = draw * weights.reduce((sum, weight) => sum + weight);
  return legal.find((_, place) => (rest -= weights[place]) < 0) ?? legal.at(-1);
}

/** A Weyl sequence through MurmurHash3's finaliser. */
function seededRandom(seed) {
  if (!Number.isSafeInteger(seed))
    throw new TypeError(`A seed is a whole number, not ${show(seed)}.`);
  let state = seed ^ Math.imul(seed / 2 ** 32, 0x85ebca6b);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

/** The temperature of the level in `options`, which may also have the keys in `others`. */
function temperatureOf(options, usualLevel, others = []) {
  if (without(Object.keys(options), ["level", ...others]).length) {
    throw new TypeError(
      `The options are { ${["level", ...others].join(", ")} }, not ${show(options)}.`,
    );
  }
  const { level = usualLevel } = options;
  if (Object.hasOwn(levels, level)) return levels[level].temperature;
  throw new RangeError(`A level is ${Object.keys(levels).join(", ")}, not ${show(level)}.`);
}

async function readModel(source) {
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  if (source instanceof Uint8Array) return source;
  const files = globalThis.process?.getBuiltinModule?.("node:fs/promises");
  if (files && !/^(https?|blob|data):/.test(source)) {
    return files.readFile(/^file:/.test(source) ? new URL(source) : source);
  }
  const response = await fetch(source);
  if (!response.ok) throw new Error(`Cannot load ${source}: HTTP ${response.status}.`);
  return new Uint8Array(await response.arrayBuffer());
}

export async function loadBot(ort, options = {}) {
  if (!ort?.InferenceSession) throw new TypeError("Give loadBot the onnxruntime module first.");
  const { level: usualLevel = "hard", seed = Math.floor(Math.random() * 2 ** 32) } = options;
  const random = options.random ?? seededRandom(seed);
  temperatureOf(options, usualLevel, ["seed", "random", "model"]);
  const model = await readModel(options.model ?? new URL("./policy.onnx", import.meta.url));
  // The file ends with its metadata. This catches another game's policy, and a server's error page.
  if (!new TextDecoder().decode(model.subarray(-4096)).includes(JSON.stringify(rules))) {
    throw new Error(
      `That file is not a kafa policy for this module's rules (${SETTINGS.rules_name}).`,
    );
  }
  const session = await ort.InferenceSession.create(model);

  // A session runs one call at a time, and a seed's draws must fall in the order of the calls.
  let last = Promise.resolve();
  function inTurn(work) {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  }

  async function choose(view, temperature) {
    if (view.legal.length === 1) return view.legal[0];
    const { card, probabilities } = await session.run(tensorsOf(ort, view));
    return temperature
      ? sample(view.legal, probabilities.data, temperature, random())
      : card.data[0];
  }

  async function choosePass(view, temperature) {
    const chosen = [];
    while (view.passed.length < PASS_SIZE) {
      const card = await choose(view, temperature);
      const [hand, legal] = [without(view.hand, [card]), without(view.legal, [card])];
      view = { ...view, hand, legal, passed: [...view.passed, card] };
      chosen.push(card);
    }
    return chosen;
  }

  return {
    seed: options.random ? undefined : seed,
    async play(position, options = {}) {
      const [view, temperature] = [
        readPosition(position, "play"),
        temperatureOf(options, usualLevel),
      ];
      return NAMES[await inTurn(() => choose(view, temperature))];
    },
    async pass(position, options = {}) {
      const [view, temperature] = [
        readPosition(position, "pass"),
        temperatureOf(options, usualLevel),
      ];
      if (view.legal.length + view.passed.length < PASS_SIZE)
        refuse("legal is too short to pass 3.");
      return named(await inTurn(() => choosePass(view, temperature)));
    },
    async probabilities(position) {
      const view = readPosition(position);
      const { probabilities } = await inTurn(() => session.run(tensorsOf(ort, view)));
      const ranking = view.legal.map((card) => [NAMES[card], probabilities.data[card]]);
      return Object.fromEntries(ranking.sort(([, a], [, b]) => b - a));
    },
    release: () => inTurn(() => session.release()),
  };
}
