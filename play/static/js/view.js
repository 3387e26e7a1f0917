// Draws the whole table from one state, and from what the person has picked in it.

import { find, setText } from "./dom.js";
import { renderFelt } from "./felt.js";
import { renderHand } from "./hand.js";
import { gameName, words } from "./language.js";
import { renderSeats } from "./seats.js";
import { headline, whatNext } from "./sheet.js";

/** What is on show. Between two of the server's states, `state` is a frame from scenes.js. */
export const shown = { state: null, chosen: [], hint: null, remark: null };

export function showState(state) {
  update({ state, chosen: [], hint: null });
}

/** A `remark` is the key of a phrase that takes the prompt's place until the next update. */
export function update(changes = {}) {
  const { state, chosen, hint } = Object.assign(shown, { remark: null }, changes);
  find("#table").dataset.phase = state?.phase ?? "empty";
  find("#show-sheet").disabled = !state;
  if (!state) return;
  find("#table").dataset.step = state.step;
  document.title = `${gameName(state.rules)} · kafa`;
  find("#game-name").textContent = gameName(state.rules);
  const handName = words.hand(state.hand_number + 1);
  find("#hand-name").textContent = `${handName} · ${words.directions[state.pass_direction]}`;
  renderSeats(state);
  renderFelt(state);
  renderHand(state, chosen, hint);
  setText(find("#prompt"), prompt());

  const isPass = state.phase === "pass";
  const label = isPass ? words.passTo[state.pass_direction] : whatNext(state);
  const disabled = isPass && chosen.length !== state.pass_size;
  Object.assign(find("#go"), { hidden: !label, textContent: label ?? "", disabled });
  Object.assign(find("#hint"), { hidden: Boolean(whatNext(state)), disabled: !state.legal.length });
}

function prompt() {
  const { state, chosen, hint, remark } = shown;
  if (remark) return words[remark];
  if (state.taking) return words.takes(state.taking.winner, state.taking.points);
  if (whatNext(state)) return headline(state);
  if (state.phase === "wait") return words.waitingFor(state.turn);
  if (hint && !chosen.length) return words.suggestion(hint.best);
  if (state.phase === "play") return state.trick.length ? words.yourTurn : words.yourLead;
  if (state.phase !== "pass") return "";
  const missing = state.pass_size - chosen.length;
  if (!missing) return words.readyToPass;
  return chosen.length ? words.chooseMore(missing) : words.choosePass(missing);
}
