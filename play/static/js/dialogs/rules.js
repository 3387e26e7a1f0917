// The rules page, worded from the options of the game in hand.

import { element, find } from "../dom.js";
import { gameName, words } from "../language.js";
import { openDialog } from "./modal.js";

export function showRules(rules) {
  find("#rules-title").textContent = words.rulesOf(gameName(rules));
  const topics = Object.entries(words.rulebook(rules.options)).flatMap(([heading, sentences]) => [
    element("dt", {}, heading),
    element("dd", {}, sentences.filter(Boolean).join(" ")),
  ]);
  find("#rules dl").replaceChildren(...topics);
  openDialog(find("#rules"));
  find("#rules .scroller").scrollTop = 0;
}
