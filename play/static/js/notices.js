// Messages outside the game's own picture: for screen readers, the waiting sign and the banners.

import { focusTopLayer, listenToDialogs, topDialog } from "./dialogs/modal.js";
import { element, find } from "./dom.js";
import { words } from "./language.js";

const KEPT_LINES = 8;
const notices = find("#notices");
const banner = find("#trouble");

/** The refusal that the banner shows, if any. */
export let trouble = null;

export function speak(text) {
  const log = find("#spoken");
  log.append(element("p", {}, text));
  if (log.children.length > KEPT_LINES) log.firstChild.remove();
}

export function showWaiting(isWaiting) {
  find("#waiting").hidden = !isWaiting;
}

export const isUnsaved = () => !find("#unsaved").hidden;

/** Says whether the server holds moves of this `state`'s match that are not on its disk. */
export function showSaving(state) {
  find("#unsaved").hidden = state?.is_saved ?? true;
}

/** Without `onRetry` the banner has no button. */
export function showTrouble(refusal, onRetry) {
  trouble = refusal;
  const button = Object.assign(banner.querySelector("button"), { hidden: !onRetry, onclick: onRetry });
  renderTrouble();
  (onRetry ? button : banner).focus();
}

export function clearTrouble() {
  const hadFocus = banner.contains(document.activeElement);
  trouble = null;
  renderTrouble();
  if (hadFocus) focusTopLayer();
}

export function renderTrouble() {
  banner.hidden = !trouble;
  if (trouble) banner.querySelector("p").textContent = words.troubles[trouble.status] ?? words.otherTrouble(trouble.message);
}

// Nothing outside an open dialog can be read or pressed, so the notices move into it.
listenToDialogs(() => {
  const holder = topDialog() ?? document.body;
  if (notices.parentNode !== holder) holder.prepend(notices);
});
