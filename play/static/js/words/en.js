const SEATS = ["You", "Left", "Top", "Right"];
const SUITS = { C: "clubs", D: "diamonds", H: "hearts", S: "spades" };
const RANKS = { T: "10", J: "jack", Q: "queen", K: "king", A: "ace" };

const list = (items) => new Intl.ListFormat("en-GB").format(items);
const points = (count) => `${count} ${Math.abs(count) === 1 ? "point" : "points"}`;
const card = ([rank, suit]) => `${RANKS[rank] ?? rank} of ${SUITS[suit]}`;
const does = (seat, verb) => `${SEATS[seat]} ${verb}${seat === 0 ? "" : "s"}`;

export default {
  name: "English",
  otherCode: "TR",
  otherLanguage: "TR: Türkçeye geç",
  seats: SEATS,
  card,
  percent: (number) => `${number}%`,

  newMatch: "New match",
  game: "Game",
  games: {
    "maca-kizi": {
      name: "Maça Kızı",
      about: "A heart costs 1, the queen of spades 13. Take them all to shoot the moon.",
    },
    spot: {
      name: "Spot Hearts",
      about: "A heart costs its rank, the queen of spades 25. There is no moon.",
    },
    classic: { name: "Classic Hearts" },
    omnibus: { name: "Omnibus Hearts" },
    custom: { name: "House rules" },
  },
  limit: (total) => `The match ends at ${total}; the lowest total wins.`,
  shortLimit: (total) => `To ${total}`,
  opponents: "Opponents",
  language: "Language",
  speed: "Speed",
  speeds: { slow: "Slow", normal: "Normal", fast: "Fast" },
  start: "Deal the cards",
  resume: "Back to the table",
  keys: "Keys: ← → choose a card, Enter picks it, P passes, H hint, S scores, N new match",

  hand: (number) => `Hand ${number}`,
  directions: { left: "pass left", right: "pass right", across: "pass across", hold: "no pass" },
  yourHand: "Your hand",
  trick: "This trick",
  lastTrick: "Last trick",
  dealer: "Dealer",
  heartsBroken: "Hearts broken",
  standing: (total, taken) => `Total ${total}; ${points(taken)} in this hand`,

  choosePass: (count) => `Choose ${count} cards to pass`,
  chooseMore: (count) => `Choose ${count} more`,
  readyToPass: "Ready to pass",
  tooMany: "Put one back first",
  passTo: { left: "Pass to Left", right: "Pass to Right", across: "Pass Across" },
  receivedFrom: { left: "From Right", right: "From Left", across: "From Top" },
  youReceived: (cards) => `You received the ${list(cards.map(card))}`,
  received: "received",
  yourLead: "Your lead",
  yourTurn: "Your turn",
  notAllowed: "Choose one of the bright cards",
  waitingFor: (seat) => `${SEATS[seat]} to play`,
  plays: (seat, name) => `${does(seat, "play")} the ${card(name)}`,
  takes: (seat, cost) => `${does(seat, "take")} ${cost ? points(cost) : "the trick"}`,

  hint: "Hint",
  suggestion: (cards) => `Hint: ${list(cards.map(card))}`,
  hintPlace: (place) => `choice ${place} of the hint`,

  scores: "Scores",
  handColumn: "Hand",
  total: "Total",
  noScores: "No hand has been finished yet.",
  handOver: (number) => `Hand ${number} is over`,
  moon: (seat) => `${SEATS[seat]} shot the moon!`,
  moonNote: "Kafa atmak: every heart, and the queen of spades.",
  sweep: (seat) => `${SEATS[seat]} took every penalty card`,
  sweepNote: "This game has no moon, so they all count.",
  wins: (seats) =>
    seats.length === 1
      ? `${does(seats[0], "win")} the match${seats[0] === 0 ? "!" : ""}`
      : `${list(seats.map((seat) => SEATS[seat]))} share the win`,
  winner: "winner",
  nextHand: "Next hand",
  download: "Download record",
  close: "Close",

  retry: "Try again",
  troubles: {
    0: "The server does not answer. Is kafa play still running?",
    404: "That match is no longer on the server. Start a new one.",
    429: "Every table is in use. Try again later.",
    502: "A bot could not move. The terminal says why.",
  },
};
