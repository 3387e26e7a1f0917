// What the table teaches: the rules, why a card is refused, hints and reviews. `[QS]` is a chip.

import { SUITS, card, decimal, list, points } from "./grammar.js";

const percent = (share) => `${Math.round(share * 100)}%`;
const chips = (cards) => cards.map((name) => `[${name}]`).join(" ");
const inDeals = (what) => (share, other) => `${what} ${percent(share)} of the time, not ${percent(other)}`;
const onAverage = (what) => (mean, other) => `${what} ${decimal(mean)}, not ${decimal(other)}`;
const worth = (count) => (count < 0 ? `takes ${points(-count)} off your score` : `costs ${points(count)}`);

export default {
  decimal,
  percent,

  rules: "Rules",
  rulesOf: (game) => `How to play ${game}`,
  rulebook: (rules) => ({
    "The aim": [
      "Take as few points as you can.",
      `The match ends when someone reaches ${rules.match_points}, and the lowest total wins.`,
    ],
    Points: [
      rules.heart_points === "rank"
        ? "Each heart in your tricks costs its rank: 2 to 10, jack 11, queen 12, king 13, ace 14."
        : "Each heart in your tricks costs 1 point.",
      `The queen of spades ${worth(rules.queen_points)}.`,
      rules.jack_points && `The jack of diamonds ${worth(rules.jack_points)}.`,
      rules.no_tricks_points && `Taking no trick ${worth(rules.no_tricks_points)}.`,
    ],
    "The pass": [
      rules.passing
        ? "Before a hand, everyone gives three cards away: left, then right, then across. Every fourth hand has no pass."
        : "No cards are passed.",
    ],
    Tricks: [
      `Whoever holds the 2 of clubs leads ${rules.lead_any_club ? "any club" : "it"}.`,
      "Follow suit if you can; otherwise play any card.",
      "The highest card of the suit led takes the trick and leads next. Aces are high.",
      rules.clean_first_trick && "No heart or queen of spades may go on the first trick, unless you hold nothing else.",
    ],
    "Leading hearts": rules.must_break_hearts
      ? [
          `You may not lead a heart until a heart${rules.queen_breaks_hearts ? " or the queen of spades" : ""} has been played,`,
          `unless you hold only hearts${rules.lead_hearts_instead_of_queen ? " and the queen of spades" : ""}.`,
        ]
      : ["You may lead a heart on any trick after the first."],
    "Shooting the moon": [
      {
        add: "Take every heart and the queen of spades, and each of the others scores them in your place.",
        subtract: "Take every heart and the queen of spades, and their points come off your score.",
        none: "There is no moon: if you take every penalty card, they all count.",
      }[rules.moon],
    ],
  }),

  refusals: {
    full_pass: () => "A pass is three cards. Put one back first",
    first_lead: (rules) => `The first trick opens with ${rules.lead_any_club ? "a club" : "the 2 of clubs"}`,
    follow_suit: (_, [, suit]) => `You must follow suit: play one of your ${SUITS[suit]}`,
    hearts_unbroken: () => "You cannot lead a heart until hearts are broken",
    clean_first_trick: () => "No heart or queen of spades on the first trick",
  },

  hint: "Hint",
  hintPlay: (name) => `Hint: play the ${card(name)}`,
  hintPass: (cards) => `Hint: pass the ${list(cards.map(card))}`,
  suggested: "the hint's choice",
  likes: (share) => `the hint gives it ${share}`,
  sharesLegend: "Each figure is the chance that the bot would play that card.",
  costsMore: (loss) => `costs ${decimal(loss)} points more`,
  expect: (mean) => `Expect ${decimal(mean)} points this hand.`,
  alternative: (cards, replaced) => chips(cards) + (replaced.length ? ` in place of ${chips(replaced)}` : ""),
  wouldCost: (loss) => `would cost ${decimal(loss)} more`,
  wouldRisk: (chance, best) => `would cut your chance to win the match from ${percent(best)} to ${percent(chance)}`,
  closeChoice: "No other choice is clearly worse.",
  onlyChoice: "It is your only choice.",
  reasons: {
    takes_queen: inDeals("you take [QS]"),
    takes_jack: inDeals("you take [JD]"),
    takes_trick: inDeals("you take the trick"),
    shoots_moon: inDeals("you shoot the moon"),
    rival_shoots_moon: inDeals("a rival shoots the moon"),
    wins_match: inDeals("you win the match now"),
    loses_match: inDeals("you lose the match now"),
    own_points: onAverage("you score"),
    rival_points: onAverage("the best-placed rival scores"),
  },

  review: "Review",
  reviewOf: (number) => `Review of hand ${number}`,
  reviewing: "Playing your choices out…",
  costliest: "Your costliest decisions, judged only by what you could see at the time.",
  noMistakes: (count) => `Well played: no clear mistake in ${count} ${count === 1 ? "decision" : "decisions"}.`,
  trickNumber: (number) => `Trick ${number}`,
  thePass: (direction) => `Before play: ${direction}`,
  cost: (loss) => `cost ${decimal(loss)} points`,
  chanceLost: (share) => `Chance to win the match: −${decimal(share * 100)}%`,
  youPlayed: "You played",
  youPassed: "You passed",
  better: "Better",
  onTheTable: "On the table",
};
