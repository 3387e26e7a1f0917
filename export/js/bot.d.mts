/** Text such as "QS", "qs", "10h" or "Q♠", or the id rank * 4 + suit. */
export type Card = string | number;
export type Level = "easy" | "medium" | "hard";
/** A level by name, or any number from 0 (easy) through 0.5 (medium) to 1 (hard). */
export type Strength = Level | number;

/** What the seat to act knows. Seats are 0 to 3, and play goes left, from seat n to n + 1. */
export interface Position {
  seat: number;
  /** The cards held now. During the pass, without any that are already in `passed`. */
  hand: readonly Card[] | string;
  pass_direction: "left" | "right" | "across" | "hold";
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
  /** policy.onnx as a URL, a path in Node, or bytes. By default, the file beside this module. */
  model?: string | URL | Uint8Array | ArrayBuffer;
}

/** A bot keeps nothing of a game between calls, so one can play every seat. */
export interface Bot {
  readonly seed: number | undefined;
  /** The card to play, such as "QS". */
  play(position: Position, options?: { level?: Strength }): Promise<string>;
  /** The three cards to pass, or as many as `passed` still lacks. */
  pass(position: Position, options?: { level?: Strength }): Promise<string[]>;
  /** The policy's probability for each legal card, best first. */
  probabilities(position: Position): Promise<Record<string, number>>;
  /** Frees the runtime's memory. */
  release(): Promise<void>;
}

/** `ort` is the onnxruntime-web module, or one with its interface such as onnxruntime-node. */
export function loadBot(
  ort: { InferenceSession: unknown; Tensor: unknown },
  options?: BotOptions,
): Promise<Bot>;

/** The cards that the seat may play or pass. */
export function legalCards(position: Position): string[];

/** A position is malformed, or could not arise under the rules. */
export class PositionError extends Error {}

export const rules: Readonly<Record<string, boolean | number | string>>;

export interface LevelFacts {
  /** Its place from 0 to 1. */
  level: number;
  /** Over kafa's heuristic bot, in points a hand, as measured at export. */
  margin: number;
  margin_ci95: [number, number];
  faults: { doubt: number; fading: number; moon_blindness: number };
  /** For a cruder stand-in that only samples the probabilities. This module does not use it. */
  temperature: number;
}

export const levels: Readonly<Record<Level, LevelFacts>>;
