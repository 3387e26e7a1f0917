// What all dialogs share: they stack, Back closes the top one, and the game waits under them.

import { find } from "../dom.js";

const opened = [];
const listeners = [];

export const topDialog = () => opened.findLast((dialog) => dialog.open);

/** Calls `listener(hasOpened)` whenever a dialog opens or closes. */
export const listenToDialogs = (listener) => listeners.push(listener);

/** Gives the focus to a place where Enter does nothing. */
export const focusTopLayer = () => (topDialog() ?? find("#hand")).focus();

export function openDialog(dialog) {
  if (dialog.open) return;
  // Closing gives the focus back, and a card that got it would be played by one Enter too many.
  if (document.activeElement.matches(".card")) focusTopLayer();
  if (opened.includes(dialog)) opened.splice(opened.indexOf(dialog), 1);
  opened.push(dialog);
  dialog.showModal();
  for (const listener of listeners) listener(true);
}

export const closing = (dialog) =>
  new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));

export async function dialogsClosed() {
  while (topDialog()) await closing(topDialog());
}

export function closeDialogs() {
  while (topDialog()) topDialog().close();
}

// Each open dialog has an entry in the browser's history, which holds how many are open there.
const openInHistory = () => history.state?.dialogs ?? 0;
const openNow = () => opened.filter((dialog) => dialog.open).length;
let isRewinding = false;

function keepHistory() {
  if (isRewinding) return;
  for (let dialogs = openInHistory() + 1; dialogs <= openNow(); dialogs++) history.pushState({ dialogs }, "");
  isRewinding = openInHistory() > openNow();
  if (isRewinding) history.go(openNow() - openInHistory());
}

listenToDialogs(keepHistory);
addEventListener("popstate", () => {
  while (!isRewinding && openNow() > openInHistory()) topDialog().close();
  isRewinding = false;
  keepHistory();
});

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => listeners.forEach((listener) => listener(false)));
  for (const button of dialog.querySelectorAll("[data-closes]")) {
    button.addEventListener("click", () => dialog.close(button.value));
  }
}
