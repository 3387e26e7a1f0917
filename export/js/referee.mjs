// Could this position happen, and what may be played in it?

import {
  CLUBS,
  DECK,
  HAND_SIZE,
  HEARTS,
  NAMES,
  PASS_SIZE,
  QUEEN,
  SEATS,
  TWO_OF_CLUBS,
  beats,
  cardsOf,
  isPenalty,
  named,
  playedBy,
  suitOf,
  without,
} from "./cards.mjs";
import { refuse } from "./errors.mjs";
import { rules } from "./settings.mjs";

export function checkCards({ seat, direction, hand, passed, received, plays }, isPassing) {
  const played = cardsOf(plays);
  const own = playedBy(seat, plays);
  for (const [where, cards] of [
    ["hand and plays", [...hand, ...played]],
    ["hand and passed", [...hand, ...passed]],
    ["passed and received", [...passed, ...received]],
  ]) {
    const twice = cards.find((card, place) => cards.indexOf(card) !== place);
    if (twice !== undefined) refuse(`${NAMES[twice]} is repeated in ${where}.`);
  }
  if (!direction && passed.length + received.length) refuse("Nobody passes in a hold hand.");
  for (const [key, cards] of Object.entries({ passed, received })) {
    if (!isPassing && ![0, PASS_SIZE].includes(cards.length)) {
      refuse(`A pass is 3 cards, but ${key} has ${cards.length}.`);
    }
  }
  if (played.length === DECK.length) refuse("All 52 cards have been played: the hand is over.");
  const size = HAND_SIZE - (isPassing ? passed.length : own.length);
  if (hand.length !== size) refuse(`Seat ${seat} must hold ${size} cards, not ${hand.length}.`);
  const [lost] = named(without(received, [...hand, ...own]));
  if (lost) refuse(`Seat ${seat} received ${lost}, which it neither holds nor has played.`);
}

/** The cards of `hand` that may follow the cards `played`. A test holds it to kafa's engine. */
function allowedCards(hand, played) {
  let allowed = hand;
  if (!played.length) {
    return hand.filter((card) =>
      rules.lead_any_club ? suitOf(card) === CLUBS : card === TWO_OF_CLUBS,
    );
  }
  const breaks = (card) => suitOf(card) === HEARTS || (card === QUEEN && rules.queen_breaks_hearts);
  if (played.length % 4) {
    const lead = played[played.length - (played.length % 4)];
    allowed = hand.filter((card) => suitOf(card) === suitOf(lead));
    if (!allowed.length && played.length < 4 && rules.clean_first_trick) {
      allowed = hand.filter((card) => !isPenalty(card));
    }
  } else if (rules.must_break_hearts && !played.some(breaks)) {
    allowed = hand.filter((card) => suitOf(card) !== HEARTS);
    if (rules.lead_hearts_instead_of_queen && allowed.every((card) => card === QUEEN)) return hand;
  }
  return allowed.length ? allowed : hand;
}

/** The seat's legal cards, after replaying the hand with the cards that each seat surely held. */
export function replay({ seat, direction, hand, passed, plays }) {
  const held = SEATS.map((other) => (other === seat ? [...hand] : []));
  const receiver = (seat + direction) % 4;
  for (const play of plays) {
    if (!passed.includes(play.card)) held[play.seat].push(play.card);
    else if (play.seat !== receiver) {
      refuse(`${NAMES[play.card]} was passed to seat ${receiver}, not to seat ${play.seat}.`);
    }
  }
  held[receiver].push(...passed);
  let turn = plays[0]?.seat ?? seat;
  if (turn !== seat && !held.flat().includes(TWO_OF_CLUBS)) held[turn].push(TWO_OF_CLUBS);
  if (!held[turn].includes(TWO_OF_CLUBS))
    refuse(`Seat ${turn} cannot lead first: 2C's holder does.`);

  const unseen = without(DECK, held.flat());
  const room = held.map((cards) => HAND_SIZE - cards.length);
  const mayHold = SEATS.map((other) => (other === seat ? [] : unseen));
  const played = [];
  let winning;
  for (const play of plays) {
    const what = `Play ${played.length + 1} (${NAMES[play.card]} by seat ${play.seat})`;
    if (play.seat !== turn) refuse(`${what} is out of turn: seat ${turn} was to play.`);
    const isLegalWith = (more) => allowedCards(held[turn].concat(more), played).includes(play.card);
    if (!isLegalWith([])) {
      refuse(
        `${what} is illegal: it had to choose from ${named(allowedCards(held[turn], played))}.`,
      );
    }
    if (!isLegalWith(mayHold[turn])) mayHold[turn] = mayHold[turn].filter(isLegalWith);
    held[turn] = without(held[turn], [play.card]);
    if (played.length % 4 === 0 || beats(play, winning)) winning = play;
    played.push(play.card);
    turn = played.length % 4 ? (turn + 1) % 4 : winning.seat;
  }
  if (turn !== seat) refuse(`Seat ${seat} is not to act: it is seat ${turn}'s turn.`);
  checkUnseenCardsFit(room, mayHold);
  return allowedCards(hand, played);
}

/** Hall's condition: every group of seats must be able to hold as many cards as it still has. */
function checkUnseenCardsFit(room, mayHold) {
  const groups = SEATS.reduce((all, seat) => [...all, ...all.map((rest) => [...rest, seat])], [[]]);
  for (const group of groups) {
    const needed = group.reduce((sum, seat) => sum + room[seat], 0);
    if (needed < 0 || needed > new Set(group.flatMap((seat) => mayHold[seat])).size) {
      refuse(`No deal fits the plays: the unseen cards cannot fill seat ${group.join(" and ")}.`);
    }
  }
}
