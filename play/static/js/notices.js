// Messages outside the game's own picture: for screen readers, and about trouble.

import { element, find } from "./dom.js";
import { words } from "./language.js";

const KEPT_LINES = 8;

export function speak(text) {
  const log = find("#spoken");
  log.append(element("p", {}, text));
  if (log.children.length > KEPT_LINES) log.firstChild.remove();
}

export const troubleText = (refusal) => words.troubles[refusal.status] ?? refusal.message;

export function showTrouble(refusal, onRetry) {
  const banner = find("#trouble");
  banner.hidden = false;
  banner.querySelector("p").textContent = troubleText(refusal);
  banner.querySelector("button").onclick = onRetry;
}

export function clearTrouble() {
  find("#trouble").hidden = true;
}
