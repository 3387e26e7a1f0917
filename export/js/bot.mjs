// The bot, over any way to run the network. bot.d.mts describes its interface.

export const rules = Object.freeze(SETTINGS.rules);
export const levels = Object.freeze(SETTINGS.levels);

export function legalCards(position, changes) {
  const named = typeof changes === "number" ? rules : loadRules(changes); // As `map` calls it.
  return namesIn(readPosition(position, named, ANY_PHASE).legal);
}

/** A Weyl sequence through MurmurHash3's finaliser. The C bot has the same. */
function seededRandom(seed) {
  if (!Number.isSafeInteger(seed)) {
    throw new TypeError(`A seed is a whole number, not ${show(seed)}.`);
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
    throw new TypeError(`The options are { ${keys.join(", ")} }, not ${show(stray)}.`);
  }
}

/** The faults of a level, given by its name or as a number from 0, easy, to 1, hard. */
function faultsAt(level, named) {
  const number = Object.hasOwn(levels, level) ? levels[level].level : level;
  if (typeof number !== "number" || !(number >= 0 && number <= 1)) {
    const names = Object.keys(levels).join(", ");
    throw new RangeError(`A level is ${names} or a number from 0 to 1, not ${show(level)}.`);
  }
  const faults = newFaults();
  write_faults(SETTINGS.easy_faults, rulesStruct(named), number, faults);
  return faults;
}

/** `openNetwork(rules)` gives `{ run, release }`, where `run(inputs)` gives 52 probabilities. */
async function newBot(options, moreKeys, openNetwork) {
  checkOptions(options, ["level", "seed", "random", "rules", ...moreKeys]);
  const { level: usualLevel = "hard", seed = Math.floor(Math.random() * 2 ** 32) } = options;
  const random = options.random ?? seededRandom(seed);
  const named = loadRules(options.rules);
  faultsAt(usualLevel, named);
  const network = await openNetwork(named);
  const inTurn = newQueue(); // A seed's numbers must fall in the order of the calls.

  function faultsIn(options = {}) {
    checkOptions(options, ["level"]);
    return faultsAt(options.level === undefined ? usualLevel : options.level, named);
  }

  function ask(info, faults) {
    const inputs = newInputs();
    write_inputs(info, faults, inputs);
    return network.run(inputs);
  }

  async function choose(info, faults) {
    if (count(info.legal) === 1) return lowest(info.legal);
    return choose_card(info, faults, await ask(info, faults), faults.temperature ? random() : 0);
  }

  async function choosePass(info, faults) {
    const chosen = [];
    while (count(info.passed) < PASS_SIZE) {
      const card = await choose(info, faults);
      pass_card(info, card);
      chosen.push(NAMES[card]);
    }
    return chosen;
  }

  return {
    seed: options.random ? undefined : seed,
    rules: named,
    legalCards: (position) => namesIn(readPosition(position, named, ANY_PHASE).legal),
    async play(position, options) {
      const [info, faults] = [readPosition(position, named, PLAY_PHASE), faultsIn(options)];
      return NAMES[await inTurn(() => choose(info, faults))];
    },
    async pass(position, options) {
      const [info, faults] = [readPosition(position, named, PASS_PHASE), faultsIn(options)];
      return inTurn(() => choosePass(info, faults));
    },
    async probabilities(position) {
      const info = readPosition(position, named, ANY_PHASE);
      const byCard = await inTurn(() => ask(info, newFaults()));
      const ranking = namesIn(info.legal).map((name) => [name, byCard[NAMES.indexOf(name)]]);
      return Object.fromEntries(ranking.sort(([, a], [, b]) => b - a));
    },
    release: () => inTurn(() => network.release()),
  };
}
