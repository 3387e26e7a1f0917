/** Text such as "QS", "qs", "10h" or "Q♠", or the id rank * 4 + suit. */
export type Card = string | number;
export type Level = "easy" | "medium" | "hard";
/** A level by name, or any number from 0 (easy) through 0.5 (medium) to 1 (hard). */
export type Strength = Level | number;

export type Direction = "left" | "right" | "across" | "hold";

export interface Rules {
  passing: boolean;
  clean_first_trick: boolean;
  lead_any_club: boolean;
  must_break_hearts: boolean;
  queen_breaks_hearts: boolean;
  lead_hearts_instead_of_queen: boolean;
  jack_points: number;
  no_tricks_points: number;
  /** It cannot be changed at load: the other game needs an export of its own. */
  heart_points: "flat" | "rank";
  queen_points: number;
  moon: "add" | "subtract" | "none" | "choose";
  match_points: number;
  pass_cycle: readonly Direction[];
  reset_totals: Readonly<Record<number, number>>;
  tie_break: boolean;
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

export interface BotOptions {
  /** "hard" by default, which always takes the policy's best card. */
  level?: Strength;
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
  play(position: Position, options?: { level?: Strength }): Promise<string>;
  /** The three cards to pass, or as many as `passed` still lacks. */
  pass(position: Position, options?: { level?: Strength }): Promise<string[]>;
  /** The policy's probability for each legal card, best first. In the pass it is that of being chosen first, so hint with `pass`. */
  probabilities(position: Position): Promise<Record<string, number>>;
  /** Frees the network's memory. */
  release(): Promise<void>;
}

/** The cards that the seat may play or pass. */
export function legalCards(position: Position, rules?: RuleChanges): string[];

/** A position is malformed, or could not arise under the rules. */
export class PositionError extends Error {}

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

export const levels: Readonly<Record<Level, LevelFacts>>;
