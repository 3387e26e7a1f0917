// The dialog that chooses the game, the opponents, the language and the speed.

import { cardPicture } from "./cards.js";
import { element, find } from "./dom.js";
import { LANGUAGES, gameName, language, words } from "./language.js";
import { remember } from "./memory.js";
import { SPEEDS, speed } from "./motion.js";

const dialog = find("#setup");
const form = dialog.querySelector("form");
let menu;

/** `onStart({rules, opponents})` is awaited; `onLanguage(code)` must change the language. */
export function listenToSetup(onStart, onLanguage) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    await onStart(choices()).finally(() => (form.ariaBusy = null));
  });
  form.addEventListener("change", ({ target }) => {
    if (target.name === "speed") remember("speed", target.value);
    if (target.name !== "language") return;
    onLanguage(target.value);
    render(choices());
    form.querySelector("[name=language]:checked").focus();
  });
  find("#resume").addEventListener("click", closeSetup);
}

/** Opens on the choices of the match in `state`, if there is one. */
export function showSetup(offer, state, message = "") {
  menu = offer;
  render(state ? { rules: state.rules.name, opponents: state.opponents } : menu.defaults);
  find("#emblem").replaceChildren(...["AH", "QS", "KH"].map(cardPicture));
  find("#resume").hidden = !state;
  showSetupError(message);
  if (!dialog.open) dialog.showModal();
}

export function closeSetup() {
  dialog.close();
}

export function showSetupError(message) {
  find("#setup-error").textContent = message;
}

function choices() {
  const values = new FormData(form);
  return { rules: values.get("rules"), opponents: values.getAll("opponent") };
}

function radio(name, value, current, ...label) {
  const input = element("input", { type: "radio", name, value });
  input.checked = value === current;
  return element("label", {}, input, element("span", {}, ...label));
}

function gameChoice(rules, current) {
  const about = words.games[rules.name]?.about;
  return radio(
    "rules",
    rules.name,
    current,
    element("b", {}, gameName(rules)),
    about && element("small", {}, about),
    element("em", {}, words.shortLimit(rules.match_points)),
  );
}

function opponentChoice(current, place) {
  const options = menu.agents.map((name) => new Option(name, name, false, name === current));
  const select = element("select", { name: "opponent" }, ...options);
  return element("label", {}, element("span", {}, words.seats[place + 1]), select);
}

function render({ rules, opponents }) {
  const groups = {
    games: menu.games.map((game) => gameChoice(game, rules)),
    opponents: opponents.map(opponentChoice),
    languages: Object.entries(LANGUAGES).map(([code, { name }]) => radio("language", code, language, name)),
    speeds: Object.keys(SPEEDS).map((name) => radio("speed", name, speed(), words.speeds[name])),
  };
  for (const [id, nodes] of Object.entries(groups)) find(`#${id} > div`).replaceChildren(...nodes);
}
