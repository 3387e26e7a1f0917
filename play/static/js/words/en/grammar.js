export const SEATS = ["You", "Left", "Top", "Right"];
export const SUITS = { C: "clubs", D: "diamonds", H: "hearts", S: "spades" };
const RANKS = { T: "10", J: "jack", Q: "queen", K: "king", A: "ace" };

export const list = (items) => new Intl.ListFormat("en-GB").format(items);
export const points = (count) => `${count} ${Math.abs(count) === 1 ? "point" : "points"}`;
export const decimal = (number) => number.toFixed(1).replace("-", "−");
export const card = ([rank, suit]) => `${RANKS[rank] ?? rank} of ${SUITS[suit]}`;
export const does = (seat, verb) => `${SEATS[seat]} ${verb}${seat === 0 ? "" : "s"}`;
