// The server's routes. It holds the rules; every change answers with the table's new state.

import { sleep } from "./dom.js";

export const NO_ANSWER = 0;

const SLOW_MS = 800;
const PING_EVERY_MS = 1500;
const PING_LIMIT_MS = 5000;

export class Refusal extends Error {
  /** `status` is the HTTP status, or `NO_ANSWER`. */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

const slowRequests = new Set();
let reportSlowness = () => {};

/** Calls `listener(isSlow)` as requests become slow, and as they end. */
export const listenToSlowness = (listener) => (reportSlowness = listener);

/** The server answers this at once, however long its bots think. */
export function isAlive() {
  const options = { cache: "no-store", signal: AbortSignal.timeout(PING_LIMIT_MS) };
  return fetch("api/menu", options).then(({ ok }) => ok, () => false);
}

/** A request has no time limit of its own: it is given up once the server stops answering. */
async function watch(controller) {
  await sleep(SLOW_MS);
  while (!controller.signal.aborted) {
    slowRequests.add(controller);
    reportSlowness(true);
    if (await isAlive()) await sleep(PING_EVERY_MS);
    else controller.abort();
  }
}

async function request(path, options = {}, read = (response) => response.json()) {
  const controller = new AbortController();
  watch(controller);
  try {
    const response = await fetch(`api/${path}`, { ...options, cache: "no-store", signal: controller.signal });
    if (response.ok) return await read(response);
    const answer = await response.json().catch(() => ({ error: response.statusText }));
    throw new Refusal(response.status, answer.error);
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal(NO_ANSWER, error.message);
  } finally {
    controller.abort();
    slowRequests.delete(controller);
    reportSlowness(slowRequests.size > 0);
  }
}

const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
const move = ({ id, step }, action, details) => post(`tables/${id}/${action}`, { step, ...details });

export const menu = () => request("menu");
export const openTable = (wish) => post("tables", wish);
export const matches = (known, skip) => request(`tables?${new URLSearchParams({ known, skip })}`);
export const deleteMatch = (id) => request(`tables/${id}`, { method: "DELETE" });
export const state = (id) => request(`tables/${encodeURIComponent(id)}`);
export const pass = (table, cards) => move(table, "pass", { cards });
export const play = (table, card) => move(table, "play", { card });
export const advance = (table) => move(table, "advance");
export const nextHand = (table) => move(table, "next-hand");
export const hint = ({ id, step }) => request(`tables/${id}/hint?step=${step}`);
export const review = ({ id, sheet }) => request(`tables/${id}/review?hand=${sheet.length}`);
export const record = ({ id }) => request(`tables/${id}/record`, {}, (response) => response.blob());
