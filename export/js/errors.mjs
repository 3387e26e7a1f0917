// Refusing a position.

export class PositionError extends Error {
  name = "PositionError";
}

export function refuse(reason) {
  throw new PositionError(reason);
}

export const show = (value) => (typeof value === "bigint" ? `${value}n` : JSON.stringify(value));
