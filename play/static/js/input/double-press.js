// A button often puts something else in its own place: a dialog opens, or closes over a card.
// The second half of a double tap, or of a double Enter, must not land on that.

const DOUBLE_PRESS_MS = 700;
const SAME_SPOT_PX = 32;

/** The last press of a button. Cards do not count, since they are meant to be picked quickly. */
let first = null;

const isByKey = (event) => event.type === "click" && event.detail === 0;
const controlOf = (event) => event.target.closest("button");

function isStray(event) {
  if (!first || event.timeStamp - first.event.timeStamp > DOUBLE_PRESS_MS) return false;
  if (controlOf(event) === first.button || isByKey(event) !== isByKey(first.event)) return false;
  return isByKey(event) || Math.hypot(event.x - first.event.x, event.y - first.event.y) <= SAME_SPOT_PX;
}

function onPress(event) {
  if (!event.isTrusted) return;
  if (isStray(event)) {
    event.preventDefault();
    event.stopPropagation();
  } else if (event.type === "click") {
    const button = controlOf(event);
    first = button?.matches(":not(.card)") ? { button, event } : null;
  }
}

function onKey(event) {
  if (event.key !== "Enter" && event.key !== " ") first = null;
  else if (event.repeat && event.target.matches("button, input")) event.preventDefault();
}

export function ignoreDoublePresses() {
  // A drop-down list opens before the click.
  for (const type of ["mousedown", "click"]) addEventListener(type, onPress, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}
