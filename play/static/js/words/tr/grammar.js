// A trick is "el" and a whole hand of thirteen tricks is "tur".

export const SEATS = ["Sen", "Sol", "Karşı", "Sağ"];
export const PLAYERS = ["Sen", "Soldaki", "Karşıdaki", "Sağdaki"];
export const SUITS = { C: "sinek", D: "karo", H: "kupa", S: "maça" };
const RANKS = {
  2: "ikilisi",
  3: "üçlüsü",
  4: "dörtlüsü",
  5: "beşlisi",
  6: "altılısı",
  7: "yedilisi",
  8: "sekizlisi",
  9: "dokuzlusu",
  T: "onlusu",
  J: "valesi",
  Q: "kızı",
  K: "papazı",
  A: "ası",
};

export const list = (items) => new Intl.ListFormat("tr").format(items);
export const decimal = (number) => number.toFixed(1).replace("-", "−").replace(".", ",");
export const card = ([rank, suit]) => `${SUITS[suit]} ${RANKS[rank]}`;
// A card's name ends in the vowel that its suffix repeats: kızı-nı, valesi-ni, onlusu-nu.
export const accusative = (name) => `${name}n${name.at(-1)}`;
export const did = (seat, verb) => (seat === 0 ? `${verb}n` : verb);
