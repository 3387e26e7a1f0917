// Draws the whole table from one state, and from what the person has picked in it.

import { headline, whatNext } from "../dialogs/sheet.js";
import { find, setChildren } from "../dom.js";
import { gameName, words } from "../language.js";
import { recallFor, rememberFor } from "../memory.js";
import { explainHint } from "./advice.js";
import { renderFelt } from "./felt.js";
import { renderHand } from "./hand.js";
import { renderSeats } from "./seats.js";

/** What is on show. Between two of the server's states, `state` is a frame from scenes.js. */
export const shown = { state: null, chosen: [], hint: null, refusal: null };

export function showState(state) {
  const chosen = (state?.phase === "pass" && recallFor(state.step, `picks.${state.id}`)) || [];
  update({ state, chosen, hint: null });
}

/** Sets the cards picked for the pass. Each match keeps its own until it is made. */
export function choose(chosen) {
  rememberFor(shown.state.step, `picks.${shown.state.id}`, chosen);
  update({ chosen });
}

/** A `refusal` names the rule that a pick broke. It is the prompt until the next update. */
export function update(changes = {}) {
  const { state, chosen, hint, refusal } = Object.assign(shown, { refusal: null }, changes);
  find("#table").dataset.phase = state?.phase ?? "empty";
  find("#welcome").hidden = Boolean(state);
  find("#show-sheet").disabled = find("#show-rules").disabled = !state;
  renderTitle(state);
  if (!state) return;
  find("#table").dataset.step = state.step;
  renderSeats(state);
  renderFelt(state);
  renderHand(state, chosen, hint);
  setChildren(find("#prompt"), [prompt()]);
  setChildren(find("#why"), hint && !refusal ? explainHint(hint) : []);
  find("#talk").classList.toggle("teaching", Boolean(hint || refusal));

  const isPass = state.phase === "pass";
  const label = isPass ? words.passTo[state.pass_direction] : whatNext(state);
  const disabled = isPass && chosen.length !== state.pass_size;
  Object.assign(find("#go"), { hidden: !label, textContent: label ?? "", disabled });
  Object.assign(find("#hint"), { hidden: Boolean(whatNext(state)), disabled: !state.legal.length });
}

function renderTitle(state) {
  document.title = state ? `${gameName(state.rules)} · kafa` : "kafa";
  find("#game-name").textContent = state ? gameName(state.rules) : "kafa";
  const details = state ? [words.hand(state.hand_number + 1), words.directions[state.pass_direction]] : [];
  find("#hand-name").textContent = details.join(" · ");
}

function prompt() {
  const { state, chosen, hint, refusal } = shown;
  if (refusal) return words.refusals[refusal](state.rules.options, state.trick[0]?.card);
  if (state.taking) return words.takes(state.taking.winner, state.taking.points);
  if (whatNext(state)) return headline(state);
  if (state.phase === "wait") return words.waitingFor(state.turn);
  if (hint) return state.phase === "pass" ? words.hintPass(hint.best) : words.hintPlay(hint.best[0]);
  if (state.phase === "play") return state.trick.length ? words.yourTurn : words.yourLead;
  if (state.phase !== "pass") return "";
  const missing = state.pass_size - chosen.length;
  if (!missing) return words.readyToPass;
  return chosen.length ? words.chooseMore(missing) : words.choosePass(missing);
}
