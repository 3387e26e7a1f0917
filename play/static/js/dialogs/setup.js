// The dialog that chooses the game, the opponents, the language and the speed.

import { cardPicture } from "../cards/cards.js";
import { element, find } from "../dom.js";
import { LANGUAGES, agentName, gameName, language, shortAgentName, words } from "../language.js";
import { recallFor, remember, rememberFor } from "../memory.js";
import { SPEEDS, speed } from "../table/motion.js";
import { openDialog } from "./modal.js";

const dialog = find("#setup");
const form = dialog.querySelector("form");
let menu;

/** `onStart({rules, opponents})` is awaited; `onLanguage(code)` must change the language. */
export function listenToSetup(onStart, onLanguage) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    rememberFor(menu.defaults, "choices", choices());
    await onStart(choices()).finally(() => (form.ariaBusy = null));
  });
  form.addEventListener("change", ({ target }) => {
    if (target.name === "speed") remember("speed", target.value);
    if (target.name !== "language") return;
    onLanguage(target.value);
    render(choices());
    form.querySelector("[name=language]:checked").focus();
  });
}

/** Opens on the choices made last, unless `kafa play` has since been given other ones. */
export function showSetup(offer, state) {
  const previous = dialog.open ? choices() : recallFor(offer.defaults, "choices");
  menu = offer;
  render(previous && isOnOffer(previous) ? previous : menu.defaults);
  find("#emblem").replaceChildren(...["AH", "QS", "KH"].map(cardPicture));
  find("#resume").hidden = !state;
  openDialog(dialog);
}

export const chosenRules = () => menu.games.find(({ name }) => name === choices().rules);

function isOnOffer({ rules, opponents }) {
  return menu.games.some(({ name }) => name === rules) && opponents.every((name) => menu.agents.includes(name));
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

function menuName(agent) {
  const namesakes = menu.agents.filter((other) => shortAgentName(other) === shortAgentName(agent));
  return namesakes.length > 1 ? agentName(agent) : shortAgentName(agent);
}

function opponentChoice(current, place) {
  const options = menu.agents.map((name) => new Option(menuName(name), name, false, name === current));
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
