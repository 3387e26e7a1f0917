// The score sheet, with the notices of a moon, of house rules and of the match's end.

import { element, find, shape } from "../dom.js";
import { shortAgentName, words } from "../language.js";
import { openDialog } from "./modal.js";

const sheet = find("#sheet");
const CRESCENT = "M62 6a45 45 0 1 0 32 62A38 38 0 0 1 62 6Z";

/** What follows a finished hand or match, as the label of its button. */
export const whatNext = (state) =>
  ({ hand_over: words.nextHand, match_over: words.newMatch })[state.phase];

export function headline(state) {
  if (state.phase === "match_over") return words.wins(state.winners);
  return state.phase === "hand_over" ? words.handOver(state.sheet.length) : words.scores;
}

export function showSheet(state) {
  renderSheet(state);
  openDialog(sheet);
  find(whatNext(state) ? "#sheet-go" : "#close-sheet").focus();
  const rows = sheet.querySelector(".rows");
  rows.scrollTop = rows.scrollHeight;
}

export const closeSheet = () => sheet.close();

function renderSheet(state) {
  const hasScores = state.sheet.length > 0;
  sheet.dataset.phase = state.phase;
  find("#sheet-title").textContent = headline(state);
  find("#sheet-note").textContent = hasScores ? words.limit(state.rules.match_points) : words.noScores;
  renderMoon(state);
  renderHouseRules(state);
  sheet.querySelector("table").replaceChildren(head(state), body(state), foot(state));
  find("#download").hidden = find("#show-review").hidden = !hasScores;
  Object.assign(find("#sheet-go"), { hidden: !whatNext(state), textContent: whatNext(state) ?? "" });
}

function crescent(label) {
  const meaning = label ? { role: "img", "aria-label": label } : { "aria-hidden": true };
  const attributes = { viewBox: "0 0 100 100", class: "crescent", ...meaning };
  return shape("svg", attributes, shape("path", { d: CRESCENT }));
}

function renderMoon(state) {
  const seat = whatNext(state) ? state.sheet.at(-1).sweeper : null;
  const notice = find("#moon");
  notice.hidden = seat === null;
  if (notice.hidden) return notice.replaceChildren();
  const isMoon = state.rules.has_moon;
  const { is_moon_subtracted: isSubtracted } = state.sheet.at(-1);
  const moonNote = state.rules.options.moon === "choose" ? words.moonChoice(isSubtracted) : words.moonNote;
  const [title, note] = isMoon ? [words.moon, moonNote] : [words.sweep, words.sweepNote];
  const text = element("span", {}, element("b", {}, title(seat)), note);
  notice.replaceChildren(...(isMoon ? [crescent()] : []), text);
}

/** What a house rule did in the last hand. The table alone would not explain it. */
function renderHouseRules(state) {
  const last = state.sheet.at(-1);
  const resets = last?.reset_from.map((from, seat) => from !== null && words.reset(seat, from, last.totals[seat])) ?? [];
  const notes = [...resets, last?.is_tie_break && words.tieBreak].filter(Boolean);
  Object.assign(find("#house-rules"), { hidden: !notes.length, textContent: notes.join(" ") });
}

function head(state) {
  const columns = words.seats.map((name, seat) => {
    const agent = state.opponents[seat - 1];
    return element("th", { scope: "col" }, name, agent && element("small", { title: agent }, shortAgentName(agent)));
  });
  const first = element("th", { scope: "col" }, words.handColumn);
  return element("thead", {}, element("tr", {}, first, ...columns));
}

function body(state) {
  const rows = state.sheet.map(({ pass_direction: direction, scores, totals, sweeper, reset_from: resets }, index) => {
    const label = element("th", { scope: "row" }, index + 1, element("small", {}, words.directions[direction]));
    const cells = scores.map((score, seat) => {
      const isShooter = state.rules.has_moon && seat === sweeper;
      const reset = resets[seat] !== null && element("small", { class: "reset" }, `${resets[seat]} → ${totals[seat]}`);
      return element("td", score ? {} : { class: "nil" }, score, isShooter && crescent(words.moon(seat)), reset);
    });
    return element("tr", {}, label, ...cells);
  });
  return element("tbody", {}, ...rows);
}

function foot(state) {
  const cells = state.totals.map((total, seat) => {
    const mark = { class: "winner", "aria-label": `${total}, ${words.winner}` };
    return element("td", state.winners.includes(seat) ? mark : {}, element("span", {}, total));
  });
  return element("tfoot", {}, element("tr", {}, element("th", { scope: "row" }, words.total), ...cells));
}
