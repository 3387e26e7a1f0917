// How a level errs: it forgets tricks, overlooks moons and misjudges close choices.

import {
  JACK,
  QUEEN,
  cardsOf,
  isHighSpade,
  isPenalty,
  playedBy,
  rankOf,
  sum,
  tricksOf,
  winnerOf,
  without,
} from "./cards.mjs";
import { show } from "./errors.mjs";
import { naturalCards } from "./instinct.mjs";
import { levels, rules } from "./settings.mjs";

const [KINDS_OF_HAND, SMALLEST_PROBABILITY] = [20, 1e-30];

/** The faults of a level, given by its name or as a number from 0, easy, to 1, hard. */
export function faultsAt(level) {
  const number = Object.hasOwn(levels, level) ? levels[level].level : level;
  if (typeof number !== "number" || !(number >= 0 && number <= 1)) {
    const names = Object.keys(levels).join(", ");
    throw new RangeError(`A level is ${names} or a number from 0 to 1, not ${show(level)}.`);
  }
  // Half of the faults cost more than half of the strength, so medium gets a little less.
  const share = (1 - number) * (1 - number / 4);
  const faults = Object.entries(levels.easy.faults);
  return Object.fromEntries(faults.map(([name, size]) => [name, size * share]));
}

const isUnforgettable = (card) =>
  isPenalty(card) || isHighSpade(card) || (card === JACK && rules.jack_points !== 0);

/** A trick is as vivid as the sum of its ranks, and loses `fading` with each later trick. */
export function asRemembered(view, { fading }) {
  const kept = tricksOf(view.plays).filter((trick, number, tricks) => {
    const [cards, age] = [cardsOf(trick), tricks.length - 2 - number];
    return sum(cards.map(rankOf)) >= age * fading || cards.some(isUnforgettable);
  });
  return { ...view, plays: kept.flat() };
}

function isMoonInReach({ plays }) {
  const finished = tricksOf(plays).slice(0, -1);
  const costly = finished.filter((trick) => cardsOf(trick).some(isPenalty));
  return rules.moon !== "none" && new Set(costly.map((trick) => winnerOf(trick).seat)).size < 2;
}

/** It follows from the cards dealt, so that it holds for a whole hand with nothing stored. */
function overlooksMoons({ seat, hand, plays, passed, received }, { moon_blindness }) {
  const dealt = without([...hand, ...playedBy(seat, plays), ...passed], received);
  return (sum(dealt) % KINDS_OF_HAND) + 0.5 < moon_blindness * KINDS_OF_HAND;
}

/** The cards that a level considers, where `best` is the policy's. */
export function candidates(view, best, faults) {
  const cards = naturalCards(view);
  const dropsQueen = view.plays.length % 4 > 0 && cards.every((card) => card === QUEEN);
  // A moon is shot, or stopped, with unnatural cards.
  if (!(isMoonInReach(view) ? overlooksMoons(view, faults) : dropsQueen)) cards.push(best);
  // Nobody is absent-minded about the queen.
  if (best === QUEEN && cards.includes(QUEEN)) return [QUEEN];
  return view.legal.filter((card) => cards.includes(card));
}

/** One of `cards`, drawn with weights of probability ** (1 / doubt). */
export function drawCard(cards, probabilities, { doubt }, draw) {
  const chances = cards.map((card) => Math.max(probabilities[card], SMALLEST_PROBABILITY));
  const weights = chances.map((chance) => (chance / Math.max(...chances)) ** (1 / doubt));
  let rest = draw * sum(weights);
  return cards.find((_, place) => (rest -= weights[place]) < 0) ?? cards.at(-1);
}
