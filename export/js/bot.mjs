// The bot, over any way to run the network. bot.d.mts describes its interface.

export const rules = Object.freeze(SETTINGS.rules);
export const levels = Object.freeze(SETTINGS.levels);

export function legalCards(position, changes) {
  const loaded = loadRules(typeof changes === "number" ? {} : changes); // As `map` calls it.
  return namesAt(readPosition(position, loaded, ANY_PHASE), AT.cards);
}

/** A Weyl sequence through MurmurHash3's finaliser. The C bot has the same. */
function seededRandom(seed) {
  if (!Number.isSafeInteger(seed)) {
    throw refusal(TypeError, "bad_argument", `A seed is a whole number, not ${show(seed)}.`);
  }
  let state = seed ^ Math.imul(seed / 2 ** 32, 0x85ebca6b);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

/** A function that runs each piece of work when the one before it has ended. */
function newQueue() {
  let last = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
}

function checkOptions(options, keys) {
  const stray = isObject(options) ? strayKey(options, keys) : options;
  if (stray !== undefined) {
    throw refusal(TypeError, "bad_argument", `The options are { ${keys.join(", ")} }, not ${show(stray)}.`);
  }
}

/** A number from 0, easy, to 1, hard; or the expert's number of deals. */
function readStrength({ level, deals = levels.expert?.deals }) {
  const refuse = (message) => refusal(RangeError, "bad_argument", message);
  if (deals !== undefined && !levels.expert) throw refuse("Only an export of expert takes deals.");
  if (levels.expert && !(Number.isInteger(deals) && deals >= 1 && deals <= SETTINGS.most_deals)) {
    throw refuse(`deals is a whole number from 1 to ${SETTINGS.most_deals}, not ${show(deals)}.`);
  }
  if (level === "expert" && levels.expert) return { deals };
  const number = Object.hasOwn(levels, level) ? levels[level].level : level;
  if (typeof number === "number" && number >= 0 && number <= 1) return { number };
  const names = Object.keys(levels).join(", ");
  throw refuse(`A level is ${names} or a number from 0 to 1, not ${show(level)}.`);
}

/**
 * `openNetwork(loaded)` gives `{ run, search, appraise, release }`, each for a call. `run` writes
 * the probabilities into it, `search` the expert's choice, and `appraise` its advice.
 */
async function newBot(options, moreKeys, openNetwork) {
  checkOptions(options, ["level", "deals", "seed", "random", "rules", ...moreKeys]);
  const { level = "hard", deals, seed = Math.floor(Math.random() * 2 ** 32) } = options;
  const random = options.random ?? seededRandom(seed);
  const loaded = loadRules(options.rules);
  writeSeed(loaded.call, AT.seed, options.random ? 0 : seed);
  readStrength({ level, deals });
  const network = await openNetwork(loaded);
  const inTurn = newQueue(); // A seed's numbers must fall in the order of the calls.

  function strengthIn(options = {}, ...moreKeys) {
    checkOptions(options, [...(levels.expert ? ["level", "deals"] : ["level"]), ...moreKeys]);
    const { level: ownLevel = level, deals: ownDeals = deals } = options;
    return readStrength({ level: ownLevel, deals: ownDeals });
  }

  function ask(call, number) {
    doublesAt(call, AT.level, 1)[0] = number;
    return network.run(byRules("remember", call));
  }

  async function chooseOne(call, choices, { number, deals }) {
    if (deals) return network.search(call.fill(deals, AT.argument, AT.argument + 1));
    if (choices > 1) await ask(call, number);
    if (choices > 1 && number < 1) doublesAt(call, AT.random, 1)[0] = random();
    byRules("choose", call);
  }

  /** One card, or what is left of a pass. */
  async function chooseAll(call, strength) {
    const chosen = [];
    for (let choices = call[AT.cards]; choices; choices = call[AT.choices_left]) {
      await chooseOne(call, choices, strength);
      chosen.push(NAMES[call[AT.card]]);
    }
    return chosen;
  }

  function choose(position, phase, options) {
    const [call, strength] = [readPosition(position, loaded, phase), strengthIn(options)];
    return inTurn(() => chooseAll(call, strength));
  }

  /** Below the expert it is the policy's own, since a level's faults are no advice. */
  async function advise(position, options) {
    const [read, { deals }] = [readPosition(position, loaded, ANY_PHASE), strengthIn(options, "language")];
    const language = readWord(RangeError, "bad_argument", "language", options?.language ?? "en", Object.keys(WORDS));
    if (read[AT.is_passing]) readPosition(position, loaded, PASS_PHASE); // `legal` must hold a whole pass.
    const call = new Int32Array(AT.is_v2);
    call.set(read);
    return inTurn(async () => {
      if (deals) {
        network.appraise(call.fill(deals, AT.argument, AT.argument + 1));
        return adviceIn(call, loaded.named, language);
      }
      const move = await chooseAll(read, { number: 1 });
      await ask(call, 1);
      write(call, AT.cards, [move.length, ...move.map(readCard)]);
      return adviceIn(byRules("explain", call), loaded.named, language, move);
    });
  }

  return {
    seed: options.random ? undefined : seed,
    rules: loaded.named,
    legalCards: (position) => namesAt(readPosition(position, loaded, ANY_PHASE), AT.cards),
    play: async (position, options) => (await choose(position, PLAY_PHASE, options))[0],
    pass: async (position, options) => choose(position, PASS_PHASE, options),
    async probabilities(position) {
      const call = readPosition(position, loaded, ANY_PHASE);
      await inTurn(() => ask(call, 1));
      const byCard = floatsAt(call, AT.probabilities, NAMES.length);
      const ranking = namesAt(call, AT.cards).map((name) => [name, byCard[IDS.get(name)]]);
      return Object.fromEntries(ranking.sort(([, a], [, b]) => b - a));
    },
    advise,
    newGame: (options) => newGame(loaded, options),
    restoreGame: (saved) => restoreGame(loaded, saved),
    release: () => inTurn(() => network.release()),
  };
}
