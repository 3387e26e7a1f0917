// Puts the server's hint into words, and into badges on the cards.

import { withChips } from "../cards/cards.js";
import { words } from "../language.js";

const BEST = "✓";
/** Less than this rounds to nothing. */
const LEAST_LOSS = 0.05;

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
  const loss = Math.max(option.loss, 0);
  return { badge: loss < LEAST_LOSS ? "0" : `+${words.decimal(loss)}`, label: words.costsMore(loss) };
}

/** Why, as nodes: the points to expect, and what the nearest choice that is clearly worse costs. */
export function explainHint({ best, ranking, options }) {
  if (!options) return ranking[0].probability === null ? [] : [words.sharesLegend];
  const [first, ...others] = options;
  const worse = others.find(({ loss, loss_ci95: noise }) => loss >= LEAST_LOSS && loss > (noise ?? Infinity));
  const sentences = [words.expect(first.expected_points)];
  if (worse) {
    const [instead, replaced] = [without(worse.cards, best), without(best, worse.cards)];
    const cost = words.alternative(instead, isPass({ best }) ? replaced : [], worse.loss);
    sentences.push(`${cost}${explainReason(worse.reason)}.`);
  } else {
    sentences.push(others.length ? words.closeChoice : words.onlyChoice);
  }
  return withChips(sentences.join(" "));
}

function explainReason(reason) {
  const phrase = reason && words.reasons[reason.code];
  return phrase ? `: ${phrase(reason.value, reason.other)}` : "";
}
