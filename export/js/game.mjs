// A whole match. The engine has the rules, and this holds the numbers that it plays from.

const GAME = SETTINGS.engine.game;
const SAVED_KEYS = ["format", "format_version", "rules", "seed", "hand_number", "totals", "moves"];

function openGame(loaded, seed, handNumber = 0, totals = [], moves = []) {
  const call = loaded.call.slice();
  call[GAME.format_version] = GAME.version;
  call.copyWithin(GAME.rules, AT.rules, AT.position);
  writeSeed(call, GAME.seed, seed);
  write(call, GAME.hand_number, [handNumber]);
  write(call, GAME.totals_before, totals);
  write(call, GAME.num_moves, [moves.length, ...moves]);
  byRules("open_game", call);

  const ask = (entry, argument) => byRules(entry, call.fill(argument, AT.argument, AT.argument + 1));
  const seatAt = (at) => (call[at] < 0 ? null : call[at]);
  const position = (seat = call[GAME.turn]) =>
    positionIn(ask("write_position", readSeat(seat)), loaded.named, call[GAME.is_passing]);
  const members = {
    turn: () => call[GAME.turn],
    handNumber: () => call[GAME.hand_number],
    passDirection: () => DIRECTIONS[call[GAME.pass_direction]],
    isPassing: () => !!call[GAME.is_passing],
    isHandOver: () => !!call[GAME.is_hand_over],
    isOver: () => !!call[GAME.is_over],
    hands: () => [0, 1, 2, 3].map((seat) => namesAt(call, GAME.hands + seat * LIST_WORDS)),
    points: () => numbersAt(call, GAME.points, 4),
    totals: () => numbersAt(call, GAME.totals, 4),
    winners: () => [0, 1, 2, 3].filter((seat) => call[GAME.is_winner + seat]),
    dealer: () => seatAt(GAME.dealer),
    sweeper: () => seatAt(GAME.sweeper),
    lastTrick() {
      const { plays, trick } = position();
      const end = plays.length - trick.length;
      return end ? { plays: plays.slice(end - 4, end), winner: trick[0]?.[0] ?? call[GAME.turn] } : null;
    },
  };
  const game = {
    seed,
    rules: loaded.named,
    position,
    move: (card) => void ask("move", readCard(card)),
    nextHand: () => void ask("next_hand", 0),
    toJSON: () => ({
      format: "kafa-game",
      format_version: GAME.version,
      rules: loaded.named,
      seed,
      hand_number: call[GAME.hand_number],
      totals: numbersAt(call, GAME.totals_before, 4),
      moves: namesAt(call, GAME.num_moves),
    }),
  };
  for (const [name, get] of Object.entries(members)) {
    Object.defineProperty(game, name, { get, enumerable: true });
  }
  return Object.freeze(game);
}

const isSeed = (seed) => Number.isSafeInteger(seed) && seed >= 0;

function newGame(loaded, options = {}) {
  checkOptions(options, ["seed"]);
  const { seed = Math.floor(Math.random() * 2 ** 53) } = options;
  if (isSeed(seed)) return openGame(loaded, seed);
  throw refusal(TypeError, "bad_argument", `A game's seed is a whole number from 0, not ${show(seed)}.`);
}

function restoreGame(loaded, saved) {
  const expect = (isRight, message) => isRight || fail("bad_saved_game", message);
  expect(saved?.format === "kafa-game", "That is not a saved game: give what JSON.parse makes of one.");
  const { format_version: version, seed, hand_number: hand } = saved;
  expect(
    version === GAME.version,
    `The saved game has format version ${show(version)}, and this bot reads ${GAME.version}.`,
  );
  for (const key of SAVED_KEYS) expect(saved[key] != null, `The saved game has no ${key}.`);
  expect(isSeed(seed), `The saved game's seed cannot be ${show(seed)}.`);
  expect(Number.isInteger(hand), `The saved game's hand_number cannot be ${show(hand)}.`);
  requireSameRules("The game", saved.rules, loaded.named);
  const moves = readList("moves", saved.moves, GAME.turn - GAME.moves).map(readCard);
  return openGame(loaded, seed, hand, readTotals(saved.totals), moves);
}
