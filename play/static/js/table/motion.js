// Pauses and animations. With reduced motion nothing flies, but the pauses for reading stay.

import { sleep } from "../dom.js";
import { recall } from "../memory.js";

export const SPEEDS = { slow: 1.6, normal: 1, fast: 0.55 };
export const speed = () => (Object.hasOwn(SPEEDS, recall("speed")) ? recall("speed") : "normal");

// `?pace=0` in the address removes every pause; `?pace=2` doubles them.
const askedPace = Number.parseFloat(new URLSearchParams(location.search).get("pace"));
const pace = () => (askedPace >= 0 ? askedPace : SPEEDS[speed()]);
const isStill = () => pace() === 0 || matchMedia("(prefers-reduced-motion: reduce)").matches;

export async function pause(milliseconds) {
  if (pace() > 0) await sleep(milliseconds * pace());
}

/** Resolves by the clock, since a hidden tab does not finish its animations. */
async function animate(node, frames, milliseconds, { delay = 0, fill = "backwards" } = {}) {
  if (isStill()) return;
  const timing = { duration: milliseconds * pace(), delay: delay * pace(), fill };
  node.animate(frames, { ...timing, easing: "cubic-bezier(0.25, 0.8, 0.3, 1)" });
  await pause(milliseconds + delay);
}

/** A card that has flown off stays hidden, and a dropped scene would never bring it back. */
export function stopMotion() {
  for (const animation of document.getAnimations()) {
    if (animation.effect.getTiming().fill === "forwards") animation.cancel();
  }
}

/** The keyframe in which `node` lies over the middle of `box`. */
function over(node, box) {
  const own = node.getBoundingClientRect();
  const x = box.x + box.width / 2 - (own.x + own.width / 2);
  const y = box.y + box.height / 2 - (own.y + own.height / 2);
  return { translate: `${x}px ${y}px` };
}

export function flyFrom(node, box, { delay = 0, opacity = 0 } = {}) {
  return animate(node, [{ ...over(node, box), opacity, offset: 0 }], 320, { delay });
}

export function flyTo(node, box) {
  return animate(node, [{ ...over(node, box), opacity: 0 }], 380, { fill: "forwards" });
}

export function shake(node) {
  return animate(node, { translate: ["0", "-7px", "6px", "-3px", "0"] }, 350);
}
