// The cards that a casual player would think of. A level's mistakes are all among them.

import {
  CLUBS,
  DIAMONDS,
  HEARTS,
  JACK,
  QUEEN,
  SPADES,
  cardsOf,
  isHighSpade,
  isPenalty,
  rankOf,
  suitOf,
  tricksOf,
  winnerOf,
} from "./cards.mjs";
import { rules } from "./settings.mjs";

const [RANK_OF_NINE, ENOUGH_GUARDS] = [7, 3];

// Lists of cards run from the lowest id up.
const top = (cards) => cards.slice(-1);
const bottom = (cards) => cards.slice(0, 1);
const ofSuit = (cards, suit) => cards.filter((card) => suitOf(card) === suit);
const bySuit = (cards) => [CLUBS, DIAMONDS, HEARTS, SPADES].map((suit) => ofSuit(cards, suit));
const isQueen = (card) => card === QUEEN;
const isKeepsake = (card) => card === JACK && rules.jack_points < 0;
const isHigh = (card) => rankOf(card) >= RANK_OF_NINE;
const isSmallSpade = (card) => suitOf(card) === SPADES && card < QUEEN;

function ratherNot(cards, isUnwanted) {
  return cards.every(isUnwanted) ? cards : cards.filter((card) => !isUnwanted(card));
}

function keepGuards({ hand }, cards) {
  return hand.includes(QUEEN) ? ratherNot(cards, (card) => suitOf(card) === SPADES) : cards;
}

/** Not the ace or king of spades, while a rival may still drop the queen on them. */
function dodgeQueen({ hand, plays }, cards) {
  return [...hand, ...cardsOf(plays)].includes(QUEEN) ? cards : ratherNot(cards, isHighSpade);
}

/** To pass or discard: the top of a suit, a high card if there is one, and no small spade. */
function riddances(view, cards) {
  const spare = keepGuards(view, ratherNot(cards, isSmallSpade));
  return ratherNot(bySuit(spare).flatMap(top), (card) => !isHigh(card));
}

/** A poorly guarded queen goes first. */
function naturalPasses(view, cards) {
  const queen = cards.filter(isQueen);
  if (queen.length && cards.filter(isSmallSpade).length < ENOUGH_GUARDS) return queen;
  return [...queen, ...riddances(view, cards)];
}

/** The bottom of a suit, unless that is a high heart or invites the queen. */
function naturalLeads(view, cards) {
  const safe = keepGuards(view, dodgeQueen(view, cards));
  return ratherNot(bySuit(safe).flatMap(bottom), (card) => suitOf(card) === HEARTS && isHigh(card));
}

/** The card that best avoids the trick, or a high one while the trick holds no points. */
function naturalAnswers(view, cards, trick) {
  const losers = cards.filter((card) => card < winnerOf(trick).card);
  if (losers.includes(QUEEN)) return [QUEEN];
  const isLast = trick.length === 3;
  const safe = isLast ? ratherNot(cards, isQueen) : dodgeQueen(view, ratherNot(cards, isQueen));
  const low = losers.length ? top(losers) : isLast ? top(safe) : bottom(safe);
  return cardsOf(trick).some(isPenalty) ? low : [...low, ...top(safe)];
}

/** Some of the legal cards, and at least one. */
export function naturalCards(view) {
  const cards = ratherNot(view.legal, isKeepsake);
  const trick = tricksOf(view.plays).at(-1);
  if (view.isPassing) return naturalPasses(view, cards);
  if (!trick.length)
    return naturalLeads(view, ratherNot(ratherNot(view.legal, isQueen), isKeepsake));
  if (suitOf(cards[0]) === suitOf(trick[0].card)) return naturalAnswers(view, cards, trick);
  return cards.includes(QUEEN) ? [QUEEN] : riddances(view, cards);
}
