// Refusing a position.

export class PositionError extends Error {
  name = "PositionError";
}

export function refuse(reason) {
  throw new PositionError(reason);
}

export function show(value) {
  if (typeof value === "bigint") return `${value}n`;
  return typeof value === "number" ? String(value) : JSON.stringify(value);
}
