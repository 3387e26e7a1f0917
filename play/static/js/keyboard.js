// Keys that work anywhere on the table. Enter and Space belong to the focused button.

import { find } from "./dom.js";
import { moveFocus } from "./hand.js";

const FOCUS_KEYS = { ArrowLeft: "previous", ArrowRight: "next", Home: "first", End: "last" };
const BUTTON_KEYS = { h: "#hint", p: "#go", s: "#show-sheet", n: "#show-setup" };

let isInUse = false;

export function listenToKeyboard() {
  addEventListener("pointerdown", () => (isInUse = false));
  addEventListener("keydown", (event) => {
    isInUse = true;
    if (event.ctrlKey || event.metaKey || event.altKey || find("dialog[open]")) return;
    const [where, selector] = [FOCUS_KEYS[event.key], BUTTON_KEYS[event.key.toLowerCase()]];
    if (where) moveFocus(where);
    else if (selector) find(`${selector}:not([hidden])`)?.click();
    else return;
    event.preventDefault();
  });
}

/** A played card takes the focus away with it; this brings it back for the next turn. */
export function restoreFocus() {
  const isLost = document.activeElement.matches("body, [hidden], :disabled, .card:not(.legal)");
  if (isInUse && isLost && !find("dialog[open]")) moveFocus("first");
}
