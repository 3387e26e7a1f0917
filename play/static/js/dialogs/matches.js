// The saved matches, to go on with or to delete. Nothing else deletes one.

import * as api from "../api.js";
import { cardChip } from "../cards/cards.js";
import { element, find } from "../dom.js";
import { gameName, language, shortAgentName, words } from "../language.js";
import { knownTables, recall } from "../memory.js";
import { closing, openDialog } from "./modal.js";

const dialog = find("#matches");
let listed = [];
let actions;

/** `onOpen(id)` and `onDelete(id)` are the person's wishes. */
export const listenToMatches = (onOpen, onDelete) => (actions = { onOpen, onDelete });

/** Shows the latest matches or, with `isAdding`, the next ones too. */
export async function showMatches(isAdding = false) {
  const earlier = isAdding ? listed : [];
  const { matches, more } = await api.matches(knownTables(), earlier.length);
  listed = [...earlier, ...matches];
  find("#matches-note").textContent = listed.length ? words.matchesNote : words.noMatches;
  dialog.querySelector("ul").replaceChildren(...listed.map(row));
  dialog.querySelector(".scroller").hidden = !listed.length;
  Object.assign(find("#more-matches"), { hidden: !more, textContent: words.moreMatches(more) });
  openDialog(dialog);
  if (!dialog.contains(document.activeElement)) dialog.focus();
}

function title({ phase, rules, winners, hand_number: hand, trick_number: trick }) {
  if (phase === "unreadable") return words.unreadable;
  const ended = { match_over: () => words.wins(winners), hand_over: () => words.handOver(hand + 1) }[phase];
  return [gameName(rules), ended?.() ?? words.hand(hand + 1), !ended && trick > 0 && words.trickNumber(trick)].filter(Boolean).join(" · ");
}

/** Matches that began together differ in little but the person's cards, so those are shown too. */
function describe(match) {
  const { id, totals, opponents, hand, saved_at: time } = match;
  const when = time ? new Date(time * 1000).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" }) : words.notSaved;
  const names = [words.seats[0], ...(opponents ?? []).map(shortAgentName)];
  return element(
    "div",
    { class: "match" },
    element("b", {}, title(match)),
    totals && element("span", {}, totals.map((total, seat) => `${names[seat]}\u00a0${total}`).join(" · ")),
    hand?.length > 0 && element("span", { class: "held", role: "group", "aria-label": words.yourHand }, ...hand.map(cardChip)),
    element("small", {}, when, id === recall("table") && ` · ${words.onTheTableNow}`),
  );
}

function row(match) {
  const { id, phase } = match;
  const about = Object.assign(describe(match), { id: `match-${id}` });
  const button = (kind, label, onclick) =>
    Object.assign(element("button", { class: kind, "aria-describedby": about.id }, label), { onclick });
  return element(
    "li",
    { "data-table": id },
    about,
    phase !== "unreadable" && button("open", phase === "match_over" ? words.look : words.goOn, () => actions.onOpen(id)),
    button("delete", words.delete, async () => (await isConfirmed(match)) && actions.onDelete(id)),
  );
}

async function isConfirmed(match) {
  const question = find("#delete");
  find("#delete-note").replaceChildren(describe(match), words.deleteNote);
  question.returnValue = "";
  openDialog(question);
  await closing(question);
  return question.returnValue === "delete";
}
