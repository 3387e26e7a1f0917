// What the table teaches: the rules, why a card is refused, hints and reviews.
// A card such as Q♠ is drawn as a chip. What a move is for is worded in agents/purposes.toml.

import { SUITS, card, decimal, list, points } from "./grammar.js";

const percent = (share) => `${Math.round(share * 100)}%`;
const inDeals = (what) => (share, other) => `${what} ${percent(share)} of the time, not ${percent(other)}`;
const worth = (count) => (count < 0 ? `takes ${points(-count)} off your score` : `costs ${points(count)}`);
const PASSES = { left: "to the left", right: "to the right", across: "across", hold: "no pass" };
const resets = ({ reset_totals: table }) =>
  Object.entries(table).map(([from, to]) => `If a hand's points bring your total to exactly ${from}, it becomes ${to}.`);

export default {
  decimal,
  percent,

  rules: "Rules",
  rulesOf: (game) => `How to play ${game}`,
  rulebook: (rules) => ({
    "The aim": [
      "Take as few points as you can.",
      `The match ends when someone reaches ${rules.match_points}, and the lowest total wins.`,
      rules.tie_break && "If the lowest total is shared, play goes on until it is not.",
      ...resets(rules),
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
      rules.passing && rules.pass_cycle.some((direction) => direction !== "hold")
        ? `Before a hand, everyone gives three cards away. Hand by hand, and then over again: ${rules.pass_cycle.map((direction) => PASSES[direction]).join(", ")}.`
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
        choose:
          "Take every heart and the queen of spades, and each of the others scores them in your place. If that would end the match without you winning it, the points come off your score instead.",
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
  asGood: "about as good",
  legends: { points: "On the cards: points that each costs", win_chance: "On the cards: chance to win lost, in %" },
  closeChoice: "No other choice is clearly worse.",
  expect: (mean) => `Expect ${points(Math.round(mean))} this hand.`,
  alternative: (cards, replaced) => (replaced ? `${cards} in place of ${replaced}` : cards),
  wouldCost: (loss) => `would cost about ${decimal(loss)} points`,
  wouldRisk: (chance, best) => `would cut your chance to win the match from ${percent(best)} to ${percent(chance)}`,
  events: {
    takes_queen: inDeals("you take Q♠"),
    pays_for_queen: inDeals("you take Q♠ and miss the moon"),
    takes_jack: inDeals("you take J♦"),
    takes_trick: inDeals("you take the trick"),
    shoots_moon: inDeals("you shoot the moon"),
    rival_shoots_moon: inDeals("a rival shoots the moon"),
    wins_match: inDeals("you win the match this hand"),
    loses_match: inDeals("you lose the match this hand"),
  },
  means: {
    own_points: (mean, other) => `you score ${decimal(mean)} points on average, not ${decimal(other)}`,
    rival_points: (mean, other) => `the rival with the lowest total scores ${decimal(mean)} points on average, not ${decimal(other)}`,
  },

  review: "Review",
  reviewOf: (number) => `Review of hand ${number}`,
  reviewing: "Playing your choices out…",
  costliest: "Your costliest decisions, worst first. Each cost is an average, judged only by what you could see at the time.",
  wellPlayed: "Well played.",
  noMistakes: (count) => `No clear mistake in ${count} ${count === 1 ? "decision" : "decisions"}.`,
  hardHand: (score) => `Your ${points(score)} came from how the cards lay, or from slips too small to measure.`,
  matchWasGone: "The match was as good as lost before this hand began.",
  matchLost: "This hand ended the match, and you lost it.",
  trickNumber: (number) => `Trick ${number}`,
  thePass: (direction) => `Before play: ${direction}`,
  cost: (loss) => `costs ${decimal(loss)} points`,
  chanceLost: (share) => `chance to win the match −${percent(share)}`,
  withYours: (event) => `With your choice ${event}.`,
  moreThanAHand: (most) => `That is more than the ${most} points of a hand, since it also counts what the others were spared.`,
  youPlayed: "You played",
  youPassed: "You passed",
  better: "Better",
  onTheTable: "On the table",
};
