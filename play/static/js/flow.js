// Drives the match: sends a move, shows its result, and lets the bots play until it is our turn.

import * as api from "./api.js";
import { dialogsClosed } from "./dialogs/modal.js";
import { showSheet, whatNext } from "./dialogs/sheet.js";
import { clearTrouble, showSaving } from "./notices.js";
import { pause, stopMotion } from "./table/motion.js";
import { sceneBetween } from "./table/scenes.js";
import { showState } from "./table/view.js";

const THINK_MS = 380;

/** The server's latest state. */
export let latest = null;
let running = null;

export const isBusy = () => running !== null;

/** Follows a request that answers with a state. Whatever was being shown before is dropped. */
export async function follow(request) {
  const steps = (running = play(request));
  try {
    for (let step = steps.next(); !step.done; ) {
      const result = await step.value;
      await dialogsClosed();
      if (running !== steps) return;
      step = steps.next(result);
    }
  } catch (error) {
    if (running === steps) throw error;
  } finally {
    if (running === steps) running = null;
  }
}

export function leaveTable() {
  latest = running = null;
  showSaving(null);
  showState(null);
}

function* play(request) {
  let state = yield request;
  clearTrouble();
  stopMotion();
  for (;;) {
    const before = latest;
    latest = state;
    showSaving(state);
    yield* sceneBetween(before, state);
    if (state.phase !== "wait") break;
    [state] = yield Promise.all([api.advance(state), pause(THINK_MS)]);
  }
  if (whatNext(state)) showSheet(state);
}
