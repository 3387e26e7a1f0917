// Calling the engine. A call is one record of 32-bit words, whose fields begin at `AT`.

const { at: AT, refusals: REFUSALS } = SETTINGS.engine;
const NAMES = [..."23456789TJQKA"].flatMap((rank) => [..."CDHS"].map((suit) => rank + suit));

export class PositionError extends Error {
  name = "PositionError";
}

/** An error of class `Kind`, with the `code` that names its cause. */
function refusal(Kind, code, message) {
  return Object.assign(new Kind(message), { code });
}

function wordsFor(text, call) {
  let at = AT.refusal - 2;
  return text.replace(/%(.)/g, (_, mark) => {
    at += 2;
    return { d: call[at], c: NAMES[call[at]], S: setAt(call, at).join(" ") }[mark];
  });
}

/** Runs an entry of `engine` on `call`, which is left as it was if that refuses. */
function enter(engine, entry, call, Kind = PositionError) {
  const address = engine.call_address();
  new Int32Array(engine.memory.buffer, address).set(call);
  const refused = engine[entry]();
  const answer = new Int32Array(engine.memory.buffer, address, call.length);
  if (refused < 0) throw refusal(Error, "no_memory", "There is not enough memory for that.");
  if (refused) throw refusal(Kind, REFUSALS[refused][0], wordsFor(REFUSALS[refused][1], answer));
  call.set(answer);
  return call;
}

// The rules run as plain JavaScript, so that they need no WebAssembly and never wait.
let rulesEngine;
const byRules = (...given) => enter((rulesEngine ??= startRulesEngine()), ...given);

/** Numbers past 32 bits would wrap round to ones that pass for sound. */
function write(call, at, numbers) {
  for (const number of numbers) call[at++] = Math.min(Math.max(number, -(2 ** 31)), 2 ** 31 - 1);
}

const numbersAt = (call, at, size) => Array.from(call.subarray(at, at + size));
const floatsAt = (call, at, size) => new Float32Array(call.buffer, 4 * at, size);
const doublesAt = (call, at, size) => new Float64Array(call.buffer, 4 * at, size);

/** A list is a count, and then the cards. */
const namesAt = (call, at) => numbersAt(call, at + 1, call[at]).map((card) => NAMES[card]);
const setAt = (call, at) => NAMES.filter((_, card) => (call[at + (card >> 5)] >> card) & 1);
const LIST_WORDS = 14;

function writeSeed(call, at, seed) {
  call.set([seed, Math.floor(seed / 2 ** 32) & 0x7fffffff], at);
}
