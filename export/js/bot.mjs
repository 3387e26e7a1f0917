// The bot.

import { NAMES, PASS_SIZE, named, without } from "./cards.mjs";
import { PositionError, refuse, show } from "./errors.mjs";
import { openSession, tensorsOf } from "./graph.mjs";
import { asRemembered, candidates, drawCard, faultsAt } from "./levels.mjs";
import { legalCards, readPosition } from "./position.mjs";
import { levels, rules } from "./settings.mjs";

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

/** The faults of the level in `options`, which may also have the keys in `others`. */
function faultsIn(options, usualLevel, others = []) {
  if (without(Object.keys(options), ["level", ...others]).length) {
    throw new TypeError(
      `The options are { ${["level", ...others].join(", ")} }, not ${show(options)}.`,
    );
  }
  const { level = usualLevel } = options;
  return faultsAt(level);
}

async function loadBot(ort, options = {}) {
  if (!ort?.InferenceSession) throw new TypeError("Give loadBot the onnxruntime module first.");
  const { level: usualLevel = "hard", seed = Math.floor(Math.random() * 2 ** 32) } = options;
  const random = options.random ?? seededRandom(seed);
  faultsIn(options, usualLevel, ["seed", "random", "model"]);
  const session = await openSession(
    ort,
    options.model ?? new URL("./policy.onnx", import.meta.url),
  );

  // A session runs one call at a time, and a seed's draws must fall in the order of the calls.
  let last = Promise.resolve();
  function inTurn(work) {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  }

  async function choose(view, faults) {
    if (view.legal.length === 1) return view.legal[0];
    const { card, probabilities } = await session.run(tensorsOf(ort, asRemembered(view, faults)));
    if (!faults.doubt) return card.data[0];
    return drawCard(candidates(view, card.data[0], faults), probabilities.data, faults, random());
  }

  async function choosePass(view, faults) {
    const chosen = [];
    while (view.passed.length < PASS_SIZE) {
      const card = await choose(view, faults);
      const [hand, legal] = [without(view.hand, [card]), without(view.legal, [card])];
      view = { ...view, hand, legal, passed: [...view.passed, card] };
      chosen.push(card);
    }
    return chosen;
  }

  return {
    seed: options.random ? undefined : seed,
    async play(position, options = {}) {
      const [view, faults] = [readPosition(position, "play"), faultsIn(options, usualLevel)];
      return NAMES[await inTurn(() => choose(view, faults))];
    },
    async pass(position, options = {}) {
      const [view, faults] = [readPosition(position, "pass"), faultsIn(options, usualLevel)];
      if (view.legal.length + view.passed.length < PASS_SIZE)
        refuse("legal is too short to pass 3.");
      return named(await inTurn(() => choosePass(view, faults)));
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

export { PositionError, legalCards, levels, loadBot, rules };
