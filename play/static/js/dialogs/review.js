// The person's costliest decisions in the last finished hand, each beside a better one, and why.

import * as api from "../api.js";
import { cardChip, cardPicture, withChips } from "../cards/cards.js";
import { element, find } from "../dom.js";
import { words } from "../language.js";
import { clearTrouble } from "../notices.js";
import { eventOf, pointsLost, purposeOf } from "../table/advice.js";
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
    const review = await request;
    if (!isAwaited()) return;
    clearTrouble();
    render(verdict(review), review.mistakes.map((each) => mistake(each, review.hand_points)));
  } catch (error) {
    if (!isAwaited()) return;
    render("", []);
    throw error;
  }
}

/** A hand is praised only if it had no mistake and went well, for the hand and for the match. */
function verdict(review) {
  const { decisions, mistakes, score, was_match_gone: wasGone } = review;
  const standing = wasGone ? words.matchWasGone : review.lost_match && words.matchLost;
  const isHard = score > review.hand_points / 4;
  const findings = mistakes.length
    ? [words.costliest]
    : [review.went_well && !standing && !isHard && words.wellPlayed, words.noMistakes(decisions), isHard && words.hardHand(score)];
  return [standing, ...findings].filter(Boolean).join(" ");
}

function render(note, mistakes) {
  find("#review-note").textContent = note;
  dialog.querySelector("ol").replaceChildren(...mistakes);
  dialog.querySelector(".scroller").hidden = !mistakes.length;
}

function mistake(decision, handPoints) {
  const { trick_number: number, pass_direction: direction, trick, hand, legal, cards, best } = decision;
  const { code, value, other } = decision.reason;
  const [points, event] = [pointsLost(decision), eventOf(decision) ?? words.means[code]?.(value, other)];
  const isByPoints = decision.measure === "points";
  const cost = isByPoints ? words.cost(points) : words.chanceLost(decision.win_chance_loss);
  const notes = [event && words.withYours(event), isByPoints && points > handPoints && words.moreThanAHand(handPoints)];
  const played = trick.map(({ seat, card }) => element("span", {}, words.seats[seat], " ", cardChip(card)));
  const held = hand.map(cardChip);
  held.forEach((chip, place) => chip.classList.toggle("forbidden", !legal.includes(hand[place])));
  const title = number ? words.trickNumber(number) : words.thePass(words.directions[direction]);
  return element(
    "li",
    {},
    element("h3", {}, title, element("b", { class: "cost" }, cost)),
    element("div", { class: "choices" }, choice("yours", number ? words.youPlayed : words.youPassed, cards), choice("better", words.better, best)),
    element(
      "div",
      { class: "position" },
      number && row(words.onTheTable, played.length ? played : [words.yourLead]),
      row(words.yourHand, held),
    ),
    element("p", { class: "purpose" }, ...purposeOf(decision)),
    notes.some(Boolean) && element("p", { class: "risk" }, ...withChips(notes.filter(Boolean).join(" "))),
  );
}

function choice(kind, caption, cards) {
  const pictures = element("div", {}, ...cards.map(cardPicture));
  return element("figure", { class: kind }, element("figcaption", {}, caption), pictures);
}

const row = (label, nodes) => element("p", {}, element("small", {}, label), ...nodes);
