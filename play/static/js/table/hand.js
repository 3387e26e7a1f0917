// The person's cards: a fan on a wide screen, two rows on a narrow one.

import { cardFace } from "../cards/cards.js";
import { element, find, setVariables } from "../dom.js";
import { words } from "../language.js";
import { adviceOn } from "./advice.js";

const LONGEST_ROW = 7;
const hand = find("#hand");

export const heldCard = (name) => hand.querySelector(`[data-card="${name}"]`);
export const heldCards = () => [...hand.children];

/** Calls `onPick(name)` for a tap, Enter or Space on any card. */
export function listenToHand(onPick) {
  hand.addEventListener("click", ({ target }) => {
    const card = target.closest("[data-card]");
    if (card) onPick(card.dataset.card);
  });
}

/** Moves the keyboard's focus among the cards that may be chosen; the ends wrap round. */
export function moveFocus(where) {
  const cards = heldCards().filter((card) => card.matches(".legal"));
  const current = cards.indexOf(document.activeElement);
  const places = { first: 0, last: -1, next: current + 1, previous: Math.max(current, 0) - 1 };
  cards.at(places[where] % cards.length)?.focus();
}

/** `chosen` are the cards picked for the pass; `hint` is the server's ranking, if asked for. */
export function renderHand(state, chosen, hint) {
  for (const card of heldCards()) if (!state.hand.includes(card.dataset.card)) card.remove();
  const hasFreshCards = state.cards_held[0] === Math.max(...state.cards_held) && !state.last_trick;
  state.hand.forEach((name, place) => {
    const card = heldCard(name) ?? hand.insertBefore(newCard(name), hand.children[place] ?? null);
    const isLegal = state.legal.includes(name);
    const isFresh = hasFreshCards && state.received.includes(name);
    const advice = adviceOn(name, hint);
    setVariables(card, position(place, state.hand.length));
    card.classList.toggle("legal", isLegal);
    card.classList.toggle("received", isFresh);
    card.classList.toggle("best", hint?.best.includes(name) ?? false);
    card.querySelector(".advice").textContent = advice?.badge ?? "";
    card.tabIndex = isLegal ? 0 : -1;
    card.ariaDisabled = String(!isLegal);
    card.ariaPressed = state.phase === "pass" ? String(chosen.includes(name)) : null;
    card.ariaLabel = [words.card(name), isFresh && words.received, advice?.label]
      .filter(Boolean)
      .join(", ");
  });
}

function newCard(name) {
  const badge = element("span", { class: "advice", "aria-hidden": true });
  return element("button", { class: "card", "data-card": name }, cardFace(name), badge);
}

/** Places count from the middle of the fan, or of the card's own row. */
function position(place, count) {
  const inBackRow = count > LONGEST_ROW ? Math.ceil(count / 2) : 0;
  const isBehind = place < inBackRow;
  const [first, length] = isBehind ? [0, inBackRow] : [inBackRow, count - inBackRow];
  return {
    "fan-place": place - (count - 1) / 2,
    "row-place": place - first - (length - 1) / 2,
    "is-behind": Number(isBehind),
  };
}
