// The server's routes. It holds the rules; every change answers with the table's new state.

export class Refusal extends Error {
  /** `status` is the HTTP status, or 0 if the server did not answer. */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

async function request(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  let response, answer;
  try {
    response = await fetch(`api/${path}`, post);
    answer = await response.json();
  } catch (error) {
    throw new Refusal(response?.status ?? 0, error.message);
  }
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

const move = ({ id, step }, action, details) => request(`tables/${id}/${action}`, { step, ...details });

export const menu = () => request("menu");
export const openTable = (wish) => request("tables", wish);
export const state = (id) => request(`tables/${encodeURIComponent(id)}`);
export const pass = (table, cards) => move(table, "pass", { cards });
export const play = (table, card) => move(table, "play", { card });
export const advance = (table) => move(table, "advance");
export const nextHand = (table) => move(table, "next-hand");
export const hint = ({ id }) => request(`tables/${id}/hint`);
export const recordUrl = ({ id }) => `api/tables/${id}/record`;
