// Puts the server's hint into words, and into badges on the cards.

import { withChips } from "../cards/cards.js";
import { words } from "../language.js";

const BEST = "✓";
/** Less than this rounds to nothing. */
const LEAST_POINTS = 0.05;
const LEAST_WIN_CHANCE = 0.03;

/**
 * The server's losses are margins over the three rivals, so a point that you take from them counts
 * 4/3. This gives points as the score sheet has them, and 0 for a loss too small to show.
 */
export function pointsLost({ loss }) {
  const points = (loss * 3) / 4;
  return points < LEAST_POINTS ? 0 : points;
}

const isPass = (hint) => hint.best.length > 1;
const without = (cards, others) => cards.filter((card) => !others.includes(card));

/** A card's badge and its spoken label. In the pass, only the three to give have one. */
export function adviceOn(name, hint) {
  if (!hint) return null;
  const probability = hint.options ? null : hint.ranking.find(({ card }) => card === name)?.probability;
  if (typeof probability === "number") {
    const share = words.percent(probability);
    return { badge: share, label: words.likes(share) };
  }
  if (hint.best.includes(name)) return { badge: BEST, label: words.suggested };
  const option = !isPass(hint) && hint.options?.find(({ cards }) => cards[0] === name);
  if (!option) return null;
  const points = pointsLost(option);
  // A covered card has room for two digits.
  const figure = points < 9.95 ? words.decimal(points) : Math.round(points);
  return { badge: points ? `+${figure}` : "0", label: words.costsMore(points) };
}

/** Why, as nodes: the points to expect, and what the nearest choice that is clearly worse costs. */
export function explainHint({ best, ranking, options }) {
  if (!options) return ranking[0].probability === null ? [] : [words.sharesLegend];
  const [first, ...others] = options;
  const dearer = others.find((option) => pointsLost(option) && option.loss > (option.loss_ci95 ?? Infinity));
  // Late in a match, the best card may be no cheaper than the others.
  const worse = dearer ?? others.find((option) => first.win_chance - option.win_chance >= LEAST_WIN_CHANCE);
  const sentences = [words.expect(first.expected_points)];
  if (worse) {
    const choice = words.alternative(without(worse.cards, best), isPass({ best }) ? without(best, worse.cards) : []);
    const harm = dearer ? words.wouldCost(pointsLost(worse)) : words.wouldRisk(worse.win_chance, first.win_chance);
    sentences.push(`${choice} ${harm}${explainReason(worse.reason)}.`);
  } else {
    sentences.push(others.length ? words.closeChoice : words.onlyChoice);
  }
  return withChips(sentences.join(" "));
}

function explainReason(reason) {
  const phrase = reason && words.reasons[reason.code];
  return phrase ? `: ${phrase(reason.value, reason.other)}` : "";
}
