// Puts the server's hint into words, and into badges on the cards.
//
// The purpose comes first, as the server words it. Then come the figures, all in the hint's one
// `measure`: points, or the chance of winning the match.

import { cardSymbol, withChips } from "../cards/cards.js";
import { element } from "../dom.js";
import { language, words } from "../language.js";

const BEST = "✓";
const AS_GOOD = "≈";

/**
 * The server's losses are margins over the three rivals, so a point that you take from them counts
 * 4/3. This gives points as the score sheet has them.
 */
export const pointsLost = ({ loss }) => (loss * 3) / 4;

const chanceLost = (option, hint) => hint.options[0].win_chance - option.win_chance;
const isPass = (hint) => hint.best.length > 1;
const without = (cards, others) => cards.filter((card) => !others.includes(card)).map(cardSymbol).join(" ");

export const purposeOf = ({ purpose }) => withChips(purpose.texts[language]);

/** What would happen, if the reason names an event. The other reasons only restate the cost. */
export const eventOf = ({ reason }) => words.events[reason?.code]?.(reason.value, reason.other);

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
  if (!option.is_worse) return { badge: AS_GOOD, label: words.asGood };
  if (hint.measure === "win_chance") {
    const chance = chanceLost(option, hint);
    return { badge: `−${Math.round(chance * 100)}`, label: words.chanceLost(chance) };
  }
  // A covered card has room for two digits.
  const points = pointsLost(option);
  return { badge: `+${points < 9.95 ? words.decimal(points) : Math.round(points)}`, label: words.cost(points) };
}

/** As nodes: what the move is for, the worst danger that it avoids, and what the badges mean. */
export function explainHint(hint) {
  const parts = { purpose: purposeOf(hint), figures: withChips(figures(hint)), legend: [legend(hint)] };
  return Object.entries(parts)
    .filter(([, nodes]) => nodes.some(Boolean))
    .map(([kind, nodes]) => element("span", { class: kind }, ...nodes, " "));
}

function figures(hint) {
  const { best, options, danger, measure } = hint;
  if (!options || options.length === 1) return "";
  if (!danger) return `${words.closeChoice} ${words.expect(options[0].expected_points)}`;
  const choice = words.alternative(without(danger.cards, best), isPass(hint) ? without(best, danger.cards) : "");
  const harm =
    measure === "points" ? words.wouldCost(pointsLost(danger)) : words.wouldRisk(danger.win_chance, options[0].win_chance);
  return `${[`${choice} ${harm}`, eventOf(danger)].filter(Boolean).join(": ")}.`;
}

function legend(hint) {
  if (!hint.options) return hint.ranking[0].probability === null ? "" : words.sharesLegend;
  const others = isPass(hint) ? [] : hint.options.slice(1);
  return [hint.danger && others.length && words.legends[hint.measure], others.some((each) => !each.is_worse) && `${AS_GOOD} ${words.asGood}`]
    .filter(Boolean)
    .join(" · ");
}
