// Loading policy.onnx, and giving it a position.

import { DECK, HAND_SIZE, PASS_SIZE, SEATS } from "./cards.mjs";
import { SETTINGS, rules } from "./settings.mjs";

export function tensorsOf(ort, view) {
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

export async function openSession(ort, source) {
  const model = await readModel(source);
  // The file ends with its metadata. This catches another game's policy, and a server's error page.
  if (!new TextDecoder().decode(model.subarray(-4096)).includes(JSON.stringify(rules))) {
    throw new Error(
      `That file is not a kafa policy for this module's rules (${SETTINGS.rules_name}).`,
    );
  }
  return ort.InferenceSession.create(model);
}
