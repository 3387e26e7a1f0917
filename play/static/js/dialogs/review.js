// The person's costliest decisions in the last finished hand, each beside a better one.

import * as api from "../api.js";
import { cardChip, cardPicture } from "../cards/cards.js";
import { element, find } from "../dom.js";
import { words } from "../language.js";
import { clearTrouble } from "../notices.js";
import { pointsLost } from "../table/advice.js";
import { openDialog } from "./modal.js";

const dialog = find("#review");
let asked = null;

/** Opens at once, and fills in when the server has done its thinking. */
export async function showReview(state) {
  find("#review-title").textContent = words.reviewOf(state.sheet.length);
  render(words.reviewing, []);
  openDialog(dialog);
  const request = (asked = api.review(state));
  const isAwaited = () => asked === request && dialog.open;
  try {
    const { decisions, mistakes } = await request;
    if (!isAwaited()) return;
    clearTrouble();
    render(mistakes.length ? words.costliest : words.noMistakes(decisions), mistakes);
  } catch (error) {
    if (!isAwaited()) return;
    render("", []);
    throw error;
  }
}

function render(note, mistakes) {
  find("#review-note").textContent = note;
  dialog.querySelector("ol").replaceChildren(...mistakes.map(mistake));
  dialog.querySelector(".scroller").hidden = !mistakes.length;
}

function mistake(decision) {
  const { trick_number: number, pass_direction: direction, trick, hand, legal, cards, best } = decision;
  const points = pointsLost(decision);
  const played = trick.map(({ seat, card }) => element("span", {}, words.seats[seat], " ", cardChip(card)));
  const held = hand.map(cardChip);
  held.forEach((chip, place) => chip.classList.toggle("forbidden", !legal.includes(hand[place])));
  const title = number ? words.trickNumber(number) : words.thePass(words.directions[direction]);
  return element(
    "li",
    {},
    element("h3", {}, title, points > 0 && element("b", { class: "cost" }, words.cost(points))),
    element("div", { class: "choices" }, choice("yours", number ? words.youPlayed : words.youPassed, cards), choice("better", words.better, best)),
    element(
      "div",
      { class: "position" },
      number && row(words.onTheTable, played.length ? played : [words.yourLead]),
      row(words.yourHand, held),
    ),
    element("p", { class: "risk" }, words.chanceLost(decision.win_chance_loss)),
  );
}

function choice(kind, caption, cards) {
  const pictures = element("div", {}, ...cards.map(cardPicture));
  return element("figure", { class: kind }, element("figcaption", {}, caption), pictures);
}

const row = (label, nodes) => element("p", {}, element("small", {}, label), ...nodes);
