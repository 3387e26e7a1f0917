// Arrows move among the cards, and a letter presses the button that names it as its shortcut.
// Enter and Space belong to the focused button.

import { topDialog } from "../dialogs/modal.js";
import { moveFocus } from "../table/hand.js";

const FOCUS_KEYS = { ArrowLeft: "previous", ArrowRight: "next", Home: "first", End: "last" };

let isInUse = false;

export function listenToKeyboard() {
  addEventListener("pointerdown", () => (isInUse = false));
  addEventListener("keydown", (event) => {
    isInUse = true;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
    const where = !topDialog() && FOCUS_KEYS[event.key];
    const button = buttonFor(event.key);
    if (where) moveFocus(where);
    else if (!button) return;
    else if (!event.repeat) button.click();
    event.preventDefault();
  });
}

function buttonFor(key) {
  const buttons = (topDialog() ?? document).querySelectorAll("[aria-keyshortcuts]");
  const isInSight = (button) => button.getClientRects().length > 0;
  return [...buttons].find((button) => button.ariaKeyShortcuts === key.toUpperCase() && isInSight(button));
}

/** A played card takes the focus away with it; this brings it back for the next turn. */
export function restoreFocus() {
  const isLost = document.activeElement.matches("body, #hand, [hidden], :disabled, .card:not(.legal)");
  if (isInUse && isLost && !topDialog()) moveFocus("first");
}
