/** Text such as "QS", "qs", "10h" or "Q♠", or the id rank * 4 + suit. */
export type Card = string | number;
export type Level = "easy" | "medium" | "hard";
/** A level by name, or any number from 0 (easy) through 0.5 (medium) to 1 (hard). */
export type Strength = Level | "expert" | number;

export interface MoveOptions {
  /** "hard" by default, which takes the policy's best card. "expert" needs an export of `expert`. */
  level?: Strength;
  /** The most deals that the expert plays out for a move. Its time grows with them. */
  deals?: number;
}

export type Direction = "left" | "right" | "across" | "hold";

/** `heart_points` cannot be changed at load: the other game needs an export of its own. */
export interface Rules {
  /* options */
  pass_cycle: readonly Direction[];
  reset_totals: Readonly<Record<number, number>>;
}

/** The rules that differ from the export's, or a preset's name such as "omnibus". */
export type RuleChanges = Partial<Rules> | string;

/** What the seat to act knows. Seats are 0 to 3, and play goes left, from seat n to n + 1. */
export interface Position {
  seat: number;
  /** The cards held now. During the pass, without any that are already in `passed`. */
  hand: readonly Card[] | string;
  pass_direction: Direction;
  /** Every play of this hand so far, in order. */
  plays?: readonly (readonly [seat: number, card: Card])[];
  passed?: readonly Card[] | string;
  received?: readonly Card[] | string;
  /** Match totals by seat, before this hand. */
  totals?: readonly number[];
  /** The cards to choose from. By default, all that the rules allow. */
  legal?: readonly Card[] | string;
}

/** A position as a game gives it. `legal` is empty unless the seat is to act. */
export interface GamePosition extends Position {
  format_version: 1;
  phase: "pass" | "play";
  hand: string[];
  legal: string[];
  passed: string[];
  received: string[];
  plays: [seat: number, card: string][];
  /** The plays of the unfinished trick. */
  trick: [seat: number, card: string][];
  totals: number[];
  rules: Readonly<Rules>;
}

export interface SavedGame {
  format: "kafa-game";
  format_version: number;
  rules: Readonly<Rules>;
  seed: number;
  hand_number: number;
  /** Before this hand. */
  totals: number[];
  /** The cards passed and played in this hand. */
  moves: string[];
}

/** A match, which stops after each hand until `nextHand()`. `JSON.stringify` saves it. */
export interface Game {
  readonly seed: number;
  readonly rules: Readonly<Rules>;
  /** The seat to act. In the pass, each seat in turn chooses its three cards. */
  readonly turn: number;
  /** From 0. */
  readonly handNumber: number;
  readonly passDirection: Direction;
  readonly isPassing: boolean;
  readonly isHandOver: boolean;
  readonly isOver: boolean;
  /** Every seat's cards, so keep them from the player. */
  readonly hands: string[][];
  /** Taken so far in this hand; once it is over, its scores. */
  readonly points: number[];
  /** Of the finished hands. */
  readonly totals: number[];
  /** The seats that share the win; none until the match is over. */
  readonly winners: number[];
  /** Only Spot Hearts has one. */
  readonly dealer: number | null;
  /** The seat that has taken all 14 penalty cards. */
  readonly sweeper: number | null;
  /** This hand's last whole trick. */
  readonly lastTrick: { plays: [seat: number, card: string][]; winner: number } | null;
  /** What a seat knows; by default, the seat to act. */
  position(seat?: number): GamePosition;
  /** The seat to act passes or plays one card. An illegal one throws, and changes nothing. */
  move(card: Card): void;
  nextHand(): void;
  toJSON(): SavedGame;
}

/** The expert's figures for a move. A `ci95` is half the width of a 95% interval. */
export interface Figures {
  /** During the pass, all the cards of the move. */
  pass: string[] | null;
  /** The seat's own score for the whole hand. */
  expected_points: number;
  points_ci95: number;
  win_chance: number;
  win_chance_ci95: number;
  /** The margin given up to the best move. */
  loss: number;
  loss_ci95: number;
  is_worse: boolean;
  /** What most sets it apart: a figure's `value`, and the `other` of the move `against`. */
  reason: { code: string; value: number; other: number; against: string[]; text: string } | null;
}

/** As `kafa advise --json` gives it. The optional keys are the expert's. */
export interface Advice {
  format_version: 1;
  card: string;
  /** During the pass, all the cards still to give. */
  pass: string[] | null;
  purpose: { code: string; text: string };
  agent: "hard" | "expert";
  /** A preset's name, or "custom". */
  rules: string;
  seat: number;
  /** Best first. */
  ranking: ({ card: string; rank: number; probability: number | null } & Partial<Figures>)[];
  deals?: number;
  is_exact?: boolean;
  passes?: Figures[] | null;
  measure?: "points" | "win_chance";
  /** The costliest move that is clearly worse. */
  danger?: string[] | null;
}

export interface BotOptions extends MoveOptions {
  /** The same seed and calls give the same cards. By default one is drawn: see `Bot.seed`. */
  seed?: number;
  /** Your own generator of numbers from 0 up to 1, in place of a seed. */
  random?: () => number;
  rules?: RuleChanges;
}

/** A bot keeps nothing of a game between calls, so one can play every seat. */
export interface Bot {
  readonly seed: number | undefined;
  readonly rules: Readonly<Rules>;
  /** The cards that the seat may play or pass under this bot's rules. */
  legalCards(position: Position): string[];
  /** The card to play, such as "QS". */
  play(position: Position, options?: MoveOptions): Promise<string>;
  /** The three cards to pass, or as many as `passed` still lacks. */
  pass(position: Position, options?: MoveOptions): Promise<string[]>;
  /**
   * The policy's probability for each legal card, best first. In the pass it is that of being
   * chosen first.
   */
  probabilities(position: Position): Promise<Record<string, number>>;
  /** A hint: the expert's at that level, and otherwise the policy's own. It takes no random number. */
  advise(position: Position, options?: MoveOptions & { language?: "en" | "tr" }): Promise<Advice>;
  /** A match under this bot's rules. Its deals follow from the seed, which is drawn by default. */
  newGame(options?: { seed?: number }): Game;
  /** From what `JSON.parse` makes of a saved game. */
  restoreGame(saved: unknown): Game;
  /** Frees the network's memory. */
  release(): Promise<void>;
}

/** The cards that the seat may play or pass. */
export function legalCards(position: Position, rules?: RuleChanges): string[];

/** A position, a move or a saved game is malformed, or could not arise under the rules. */
export class PositionError extends Error {
  /** The rule or the cause, such as "follow_suit", for a game to word in its own language. */
  code: string;
}

/** The rules that it was exported with. */
export const rules: Readonly<Rules & Record<string, unknown>>;

export interface LevelFacts {
  /** Its place from 0 to 1. */
  level: number;
  /** Over kafa's heuristic bot, in points a hand, as measured at export. */
  margin: number;
  margin_ci95: [number, number];
  /** `doubt` is the temperature at which it samples among its candidates. */
  faults: { doubt: number; fading: number; moon_blindness: number };
  /** For a cruder stand-in that only samples the probabilities. This module does not use it. */
  temperature: number;
}

export const levels: Readonly<Record<Level, LevelFacts> & { expert?: { deals: number } }>;
