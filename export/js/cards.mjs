// Cards and tricks. A card's id is rank * 4 + suit.

export const SEATS = [0, 1, 2, 3];
export const [HAND_SIZE, PASS_SIZE] = [13, 3];
export const [CLUBS, DIAMONDS, HEARTS, SPADES] = [0, 1, 2, 3];
export const [TWO_OF_CLUBS, JACK, QUEEN] = [0, 37, 43];
export const NAMES = [..."23456789TJQKA"].flatMap((rank) => [..."CDHS"].map((suit) => rank + suit));
export const DECK = [...NAMES.keys()];

export const rankOf = (card) => card >> 2;
export const suitOf = (card) => card % 4;
export const isPenalty = (card) => suitOf(card) === HEARTS || card === QUEEN;
export const isHighSpade = (card) => suitOf(card) === SPADES && card > QUEEN;
export const named = (cards) => cards.map((card) => NAMES[card]);
export const without = (cards, gone) => cards.filter((card) => !gone.includes(card));
export const cardsOf = (plays) => plays.map((play) => play.card);
export const playedBy = (seat, plays) => cardsOf(plays.filter((play) => play.seat === seat));
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** The plays in fours. The last is the trick in progress, which may be empty. */
export function tricksOf(plays) {
  const length = (plays.length >> 2) + 1;
  return Array.from({ length }, (_, trick) => plays.slice(trick * 4, trick * 4 + 4));
}

export const beats = (play, other) =>
  suitOf(play.card) === suitOf(other.card) && play.card > other.card;
export const winnerOf = (trick) => trick.reduce((best, play) => (beats(play, best) ? play : best));
