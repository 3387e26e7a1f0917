// Acts out the way from one state of the table to the next: a deal, a pass, or a card played.
//
// Each scene is a generator that yields whatever it waits for, so that it can be dropped
// between any two beats when a new match begins.

import { find } from "../dom.js";
import { words } from "../language.js";
import { speak } from "../notices.js";
import { receivedCards, trickCards } from "./felt.js";
import { heldCard, heldCards } from "./hand.js";
import { flyFrom, flyTo, pause } from "./motion.js";
import { PASS_PARTNERS, YOU, seatBox } from "./seats.js";
import { showState } from "./view.js";

const READ_RECEIVED_MS = 1900;
const READ_TRICK_MS = 1200;
const DEAL_STAGGER_MS = 35;

/** A frame in which nobody can move. */
const frame = (state, changes) => ({ ...state, phase: "moving", legal: [], turn: null, ...changes });
const boxOf = (node) => node.getBoundingClientRect();

export function* sceneBetween(before, after) {
  const isNextStep = before?.id === after.id && before.step + 1 === after.step;
  const isNewMatch = before?.id !== after.id && after.step === 0;
  if (isNewMatch || (isNextStep && before.phase === "hand_over")) yield* deal(after);
  else if (isNextStep && before.phase === "pass") yield* pass(before, after);
  else if (isNextStep) yield* play(before, after);
  showState(after);
}

function* deal(state) {
  showState(frame(state));
  const deck = boxOf(find("#trick"));
  const flights = heldCards().map((card, place) => flyFrom(card, deck, { delay: place * DEAL_STAGGER_MS }));
  yield Promise.all(flights);
}

function* pass(before, after) {
  const partners = PASS_PARTNERS[after.pass_direction];
  const kept = before.hand.filter((name) => after.hand.includes(name));
  const given = before.hand.filter((name) => !kept.includes(name));
  yield Promise.all(given.map((name) => flyTo(heldCard(name), seatBox(partners.to))));

  showState(frame(after, { phase: "receiving", hand: kept }));
  speak(words.youReceived(after.received));
  yield Promise.all(receivedCards().map((card) => flyFrom(card, seatBox(partners.from))));
  yield pause(READ_RECEIVED_MS);

  const boxes = receivedCards().map(boxOf);
  showState(frame(after));
  yield Promise.all(after.received.map((name, place) => flyFrom(heldCard(name), boxes[place], { opacity: 1 })));
}

function* play(before, after) {
  const taking = after.trick.length ? null : after.last_trick;
  const trick = taking?.plays ?? after.trick;
  const { seat, card } = trick.at(-1);
  const source = seat === YOU ? boxOf(heldCard(card)) : seatBox(seat);
  // The scores move only once the trick has been gathered.
  const { points, totals, last_trick, sheet, winners } = before;
  const landed = frame(after, { trick, points, totals, last_trick, sheet, winners });

  showState(landed);
  speak(words.plays(seat, card));
  if (after.hearts_broken && !before.hearts_broken) speak(words.heartsBroken);
  yield flyFrom(trickCards().at(-1), source, { opacity: Number(seat === YOU) });
  if (!taking) return;

  showState({ ...landed, taking });
  yield pause(READ_TRICK_MS);
  yield Promise.all(trickCards().map((node) => flyTo(node, seatBox(taking.winner))));
}
