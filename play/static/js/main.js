// Connects what the person does to the server, and recovers when a request is refused.

import * as api from "./api.js";
import { find } from "./dom.js";
import { follow, forgetMatch, isBusy, latest } from "./flow.js";
import { heldCard, listenToHand } from "./hand.js";
import { listenToKeyboard, restoreFocus } from "./keyboard.js";
import { language, preferredLanguage, setLanguage } from "./language.js";
import { recall } from "./memory.js";
import { shake } from "./motion.js";
import { clearTrouble, showTrouble, troubleText } from "./notices.js";
import { closeSetup, listenToSetup, showSetup, showSetupError } from "./setup.js";
import { closeSheet, showSheet } from "./sheet.js";
import { showState, shown, update } from "./view.js";

const NOT_FOUND = 404;
const CONFLICT = 409;

async function send(request) {
  await follow(request).then(restoreFocus, recover);
}

async function recover(error) {
  if (!(error instanceof api.Refusal)) throw error;
  // A conflict means that another tab has moved at this table.
  if (error.status === CONFLICT) return resume();
  if (error.status !== NOT_FOUND) return showTrouble(error, resume);
  const message = latest ? troubleText(error) : "";
  forgetMatch();
  showState(null);
  return openSetup(message);
}

function resume() {
  const id = recall("table");
  return id ? send(api.state(id)) : openSetup();
}

async function openSetup(message) {
  try {
    showSetup(await api.menu(), latest, message);
    if (!latest) clearTrouble();
  } catch (error) {
    await recover(error);
  }
}

async function startMatch(choices) {
  try {
    const state = await api.openTable({ ...choices, replaces: latest?.id });
    closeSetup();
    send(state);
  } catch (error) {
    showSetupError(troubleText(error));
  }
}

function pickCard(name) {
  const { state, chosen } = shown;
  if (isBusy() || !state.legal.length) return;
  if (!state.legal.includes(name)) return refusePick(name, "notAllowed");
  if (state.phase === "play") return send(api.play(state, name));
  if (chosen.includes(name)) return update({ chosen: chosen.filter((other) => other !== name) });
  if (chosen.length === state.pass_size) return refusePick(name, "tooMany");
  update({ chosen: [...chosen, name] });
}

function refusePick(name, remark) {
  update({ remark });
  shake(heldCard(name));
}

/** The main button: pass, go on to the next hand, or start again. */
function goOn() {
  if (isBusy()) return;
  closeSheet();
  if (latest.phase === "pass") send(api.pass(latest, shown.chosen));
  else if (latest.phase === "hand_over") send(api.nextHand(latest));
  else openSetup();
}

async function toggleHint() {
  if (isBusy()) return;
  if (shown.hint) return update({ hint: null });
  const { state } = shown;
  try {
    const hint = await api.hint(state);
    if (shown.state === state) update({ hint });
  } catch (error) {
    if (shown.state === state && !isBusy()) await recover(error);
  }
}

function changeLanguage(code) {
  setLanguage(code);
  update();
}

const CLICKS = {
  "#go": goOn,
  "#sheet-go": goOn,
  "#hint": toggleHint,
  "#show-sheet": () => showSheet(shown.state),
  "#close-sheet": closeSheet,
  "#show-setup": () => openSetup(),
  "#switch-language": () => changeLanguage(language === "en" ? "tr" : "en"),
};
for (const [selector, action] of Object.entries(CLICKS)) {
  find(selector).addEventListener("click", action);
}
listenToHand(pickCard);
listenToSetup(startMatch, changeLanguage);
listenToKeyboard();
changeLanguage(preferredLanguage());
resume();
