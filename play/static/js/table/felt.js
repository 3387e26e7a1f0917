// The middle of the table: the trick, the pass's arrow and cards, and the notes beside them.

import { cardChip, cardPicture } from "../cards/cards.js";
import { suitIcon } from "../cards/suits.js";
import { element, find } from "../dom.js";
import { words } from "../language.js";

const trick = find("#trick");

export const trickCards = () => [...trick.children];
export const receivedCards = () => [...document.querySelectorAll("#received .card")];

export function renderFelt(state) {
  renderTrick(state);
  renderReceived(state);
  renderLastTrick(state.last_trick);

  const arrow = find("#pass-arrow");
  arrow.hidden = state.phase !== "pass";
  arrow.dataset.direction = state.pass_direction;

  const note = find("#hearts-broken");
  note.hidden = !state.hearts_broken;
  note.replaceChildren(suitIcon("H"), words.heartsBroken);
}

/** Cards that are already down keep their elements, and so their animations. */
function renderTrick(state) {
  const names = state.trick.map(({ card }) => card);
  for (const node of trickCards()) if (!names.includes(node.dataset.card)) node.remove();
  for (const { seat, card } of state.trick) {
    const node = trick.querySelector(`[data-card="${card}"]`) ?? trick.appendChild(cardPicture(card));
    node.dataset.seat = seat;
    node.ariaLabel = words.plays(seat, card);
    node.classList.toggle("winner", state.taking?.winner === seat);
  }
}

function renderReceived(state) {
  const panel = find("#received");
  panel.hidden = state.phase !== "receiving";
  if (panel.hidden) return panel.replaceChildren();
  panel.replaceChildren(
    element("p", {}, words.receivedFrom[state.pass_direction]),
    element("div", {}, ...state.received.map(cardPicture)),
  );
}

function renderLastTrick(last) {
  const panel = find("#last-trick");
  panel.hidden = !last;
  if (!last) return;
  const chips = last.plays.map(({ seat, card }) => {
    const chip = cardChip(card);
    chip.dataset.seat = seat;
    chip.ariaLabel = words.plays(seat, card);
    chip.classList.toggle("winner", seat === last.winner);
    return chip;
  });
  panel.replaceChildren(element("p", {}, words.lastTrick), element("div", {}, ...chips));
}
