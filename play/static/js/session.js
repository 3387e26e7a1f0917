// Keeps the page with the server and with other tabs: which match is ours, and what to do when
// a request fails. The stored id changes only when a match is dealt, chosen or deleted, so
// no failure can lose it.

import * as api from "./api.js";
import { showMatches } from "./dialogs/matches.js";
import { closeDialogs } from "./dialogs/modal.js";
import { showSetup } from "./dialogs/setup.js";
import { closeSheet } from "./dialogs/sheet.js";
import { sleep } from "./dom.js";
import { follow, isBusy, latest, leaveTable } from "./flow.js";
import { restoreFocus } from "./input/keyboard.js";
import { recall, rememberTable } from "./memory.js";
import { clearTrouble, isUnsaved, showSaving, showTrouble, trouble } from "./notices.js";

const RECONNECT_EVERY_MS = 1500;
const SAVE_AGAIN_EVERY_MS = 3000;

const isGone = ({ status }) => status === 404 || status === 422;
/** Another tab may have moved at this table, or deleted its match. */
const isOutOfDate = (refusal) => refusal.status === 409 || isGone(refusal);

/** Follows a move. If it fails, trying again shows the table as the server has it. */
export function send(request) {
  follow(request).then(restoreFocus, recover);
}

/** Runs an `action` that is safe to repeat, as trying again will. */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    await recover(error, action);
  }
}

function recover(error, action) {
  return isOutOfDate(error) ? catchUp() : report(error, action);
}

async function report(error, action) {
  if (!(error instanceof api.Refusal)) throw error;
  const retry = async () => (await catchUp(action)) && action && attempt(action);
  showTrouble(error, retry);
  while (error.status === api.NO_ANSWER && trouble === error) {
    await sleep(RECONNECT_EVERY_MS);
    if ((await api.isAlive()) && trouble === error) await retry();
  }
}

/** Shows the stored match as it stands. True if the page had not fallen behind. */
export async function catchUp(interrupted) {
  const id = recall("table");
  try {
    if (!id) return await goWithoutMatch();
    const state = await api.state(id);
    if (id !== recall("table")) return false;
    clearTrouble();
    showSaving(state);
    const isCurrent = id === latest?.id && (isBusy() || state.step === latest.step);
    if (!isCurrent) closeSheet();
    if (!isCurrent || (state.phase === "wait" && !isBusy())) send(state);
    return isCurrent;
  } catch (error) {
    if (id !== recall("table")) return catchUp();
    if (isGone(error)) await goWithoutMatch(error).catch(report);
    else report(error, interrupted);
    return false;
  }
}

/** Asking for a state makes the server try its save again, which no further move may do. */
export function watchSaving() {
  setInterval(async () => {
    const state = isUnsaved() && latest && (await api.state(latest.id).catch(() => null));
    if (state && state.id === latest?.id) showSaving(state);
  }, SAVE_AGAIN_EVERY_MS);
}

async function goWithoutMatch(cause) {
  const menu = await api.menu();
  if (latest) closeDialogs();
  leaveTable();
  showSetup(menu, null);
  if (cause) showTrouble(cause);
  else clearTrouble();
  return false;
}

export async function openSetup() {
  showSetup(await api.menu(), latest);
}

/** The match that was on the table stays among the saved ones. */
export function startMatch(choices) {
  return api.openTable({ ...choices, replaces: recall("table") || null }).then(sitDown, report);
}

export function openMatch(id) {
  api.state(id).then(sitDown, report);
}

function sitDown(state) {
  rememberTable(state.id);
  send(state);
  clearTrouble();
  closeDialogs();
}

export async function deleteMatch(id) {
  try {
    await api.deleteMatch(id);
    if (id === recall("table")) {
      rememberTable("");
      leaveTable();
      await openSetup();
    }
    await showMatches();
  } catch (error) {
    report(error);
  }
}

/** `?table=ID` in the address names a match. A dead link does not displace the stored one. */
export async function adoptLinkedMatch() {
  const address = new URL(location);
  const id = address.searchParams.get("table");
  if (!id) return;
  address.searchParams.delete("table");
  history.replaceState(null, "", address);
  if (!recall("table") || (await api.state(id).catch(() => null))) rememberTable(id);
}
