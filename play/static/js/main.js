// Connects what the person does to the match.

import * as api from "./api.js";
import { listenToMatches, showMatches } from "./dialogs/matches.js";
import { listenToDialogs } from "./dialogs/modal.js";
import { showReview } from "./dialogs/review.js";
import { showRules } from "./dialogs/rules.js";
import { chosenRules, listenToSetup } from "./dialogs/setup.js";
import { closeSheet, showSheet } from "./dialogs/sheet.js";
import { find, saveFile } from "./dom.js";
import { isBusy, latest } from "./flow.js";
import { ignoreDoublePresses } from "./input/double-press.js";
import { listenToKeyboard } from "./input/keyboard.js";
import { language, preferredLanguage, setLanguage } from "./language.js";
import { clearTrouble, renderTrouble, showWaiting, trouble } from "./notices.js";
import { adoptLinkedMatch, attempt, catchUp, deleteMatch, openMatch, openSetup, send, startMatch, watchSaving } from "./session.js";
import { heldCard, listenToHand } from "./table/hand.js";
import { shake } from "./table/motion.js";
import { choose, shown, update } from "./table/view.js";

/** The state whose hint is on its way. */
let askedAbout = null;

function pickCard(name) {
  const { state, chosen } = shown;
  if (isBusy() || !state.legal.length) return;
  if (!state.legal.includes(name)) return refusePick(name, state.restriction);
  if (state.phase === "play") return send(api.play(state, name));
  if (chosen.includes(name)) return choose(chosen.filter((other) => other !== name));
  if (chosen.length === state.pass_size) return refusePick(name, "full_pass");
  choose([...chosen, name]);
}

function refusePick(name, refusal) {
  update({ refusal });
  shake(heldCard(name));
}

/** The main button: pass, go on to the next hand, or start again. */
function goOn() {
  if (isBusy()) return;
  closeSheet();
  if (latest.phase === "pass") send(api.pass(latest, shown.chosen));
  else if (latest.phase === "hand_over") send(api.nextHand(latest));
  else attempt(openSetup);
}

async function toggleHint() {
  const { state } = shown;
  if (isBusy() || askedAbout === state) return;
  if (shown.hint) return update({ hint: null });
  askedAbout = state;
  const hint = await api.hint(state).finally(() => (askedAbout = null));
  if (shown.state !== state) return;
  clearTrouble();
  update({ hint });
}

function changeLanguage(code) {
  setLanguage(code);
  renderTrouble();
  update();
}

const CLICKS = {
  "#go, #sheet-go": goOn,
  "#hint": () => attempt(toggleHint),
  "#show-sheet": () => showSheet(shown.state),
  "#show-review": () => attempt(() => showReview(shown.state)),
  "#download": () => attempt(async () => saveFile(await api.record(latest), "kafa-match.jsonl")),
  "#show-setup, #welcome button": () => attempt(openSetup),
  "#show-matches": () => attempt(showMatches),
  "#more-matches": () => attempt(() => showMatches(true)),
  "#show-rules": () => showRules(shown.state.rules),
  "#setup-rules": () => showRules(chosenRules()),
  "#switch-language": () => changeLanguage(language === "en" ? "tr" : "en"),
};
for (const [selector, action] of Object.entries(CLICKS)) {
  for (const button of document.querySelectorAll(selector)) button.addEventListener("click", action);
}
listenToHand(pickCard);
listenToSetup(startMatch, changeLanguage);
listenToMatches(openMatch, deleteMatch);
listenToKeyboard();
ignoreDoublePresses();
watchSaving();
api.listenToSlowness(showWaiting);
listenToDialogs((hasOpened) => {
  if (hasOpened) return;
  // Trouble that came from the dialog has gone with it.
  if (trouble && latest) catchUp();
  if (!latest) find("#welcome button").focus();
});
document.addEventListener("visibilitychange", () => latest && !document.hidden && catchUp());

changeLanguage(preferredLanguage());
await adoptLinkedMatch();
catchUp();
