// The four players: name, agent, total, points in this hand, and the backs of their cards.

import { element, find, setVariables, signed } from "../dom.js";
import { shortAgentName, words } from "../language.js";

export const YOU = 0;

/** The seats that the person passes to and receives from. */
export const PASS_PARTNERS = {
  left: { to: 1, from: 3 },
  across: { to: 2, from: 2 },
  right: { to: 3, from: 1 },
};

const drawn = [];
const seatNode = (seat) => find(`.seat[data-seat="${seat}"]`);
export const seatBox = (seat) => seatNode(seat).getBoundingClientRect();

export function renderSeats(state) {
  words.seats.forEach((name, seat) => {
    const node = seatNode(seat);
    node.ariaLabel = name;
    node.classList.toggle("to-act", state.turn === seat);
    // Redrawing the patterned backs is costly on a phone, so an unchanged seat is left alone.
    const facts = [state.cards_held[seat], state.totals[seat], stillToAdd(state, seat)];
    const summary = JSON.stringify([state.id, words.name, state.dealer, ...facts]);
    if (drawn[seat] === summary) return;
    drawn[seat] = summary;
    node.replaceChildren(...(seat === YOU ? [] : [backs(state.cards_held[seat])]), plate(state, seat));
  });
}

/** Once a hand is on the sheet, the total includes its points. */
const stillToAdd = (state, seat) => (state.sheet.length > state.hand_number ? 0 : state.points[seat]);

function plate(state, seat) {
  const [total, taken] = [state.totals[seat], stillToAdd(state, seat)];
  const agent = state.opponents[seat - 1];
  const unspoken = { "aria-hidden": true };
  return element(
    "div",
    { class: "plate" },
    element(
      "span",
      { class: "who" },
      element("b", {}, words.seats[seat]),
      agent && element("small", { title: agent }, shortAgentName(agent)),
      state.dealer === seat && element("span", { class: "dealer" }, words.dealer),
    ),
    element("span", { class: "total", ...unspoken }, total),
    taken !== 0 && element("span", { class: "taken", ...unspoken }, signed(taken)),
    element("span", { class: "unseen" }, words.standing(total, taken)),
  );
}

function backs(count) {
  const cards = Array.from({ length: count }, (_, place) =>
    setVariables(element("i"), { "fan-place": place - (count - 1) / 2 }),
  );
  return element("div", { class: "backs", "aria-hidden": true }, ...cards);
}
