// The chosen language, and the page's fixed labels in it.

import { recall, remember } from "./memory.js";
import enLessons from "./words/en/lessons.js";
import enTable from "./words/en/table.js";
import trLessons from "./words/tr/lessons.js";
import trTable from "./words/tr/table.js";

export const LANGUAGES = { en: { ...enTable, ...enLessons }, tr: { ...trTable, ...trLessons } };

const LONGEST_NAME = 24;

/** The words of the chosen language. Importers see it change. */
export let words;
export let language;

export function setLanguage(code) {
  language = code;
  words = LANGUAGES[code];
  remember("language", code);
  document.documentElement.lang = code;
  for (const node of document.querySelectorAll("[data-text]")) {
    node.textContent = words[node.dataset.text];
  }
  for (const node of document.querySelectorAll("[data-label]")) {
    node.setAttribute("aria-label", words[node.dataset.label]);
  }
}

export function preferredLanguage() {
  const wishes = [recall("language"), ...navigator.languages.map((tag) => tag.slice(0, 2))];
  return wishes.find((code) => Object.hasOwn(LANGUAGES, code)) ?? "en";
}

export const gameName = (rules) => words.games[rules.name]?.name ?? rules.name;

/** A built-in agent's plain name, with its setting as in "Expert (8)". Others keep their own. */
export function agentName(agent) {
  const [, base, setting] = agent.match(/^(.*?)(?:@([\w.=]+))?$/s);
  const key = base.trim().toLowerCase();
  if (!Object.hasOwn(words.agents, key)) return agent;
  return setting ? `${words.agents[key]} (${setting})` : words.agents[key];
}

/** For a plate or a column. Of a path, it keeps the part that tells one agent from another. */
export function shortAgentName(agent) {
  const parts = agentName(agent).replace(/\.(safetensors|onnx)\b/i, "").split(/[/\\]/);
  const name = parts.findLast((part) => part && part !== "policy") ?? agent;
  const letters = [...(name.length > LONGEST_NAME ? name.replace(/^.*:(?=.)/, "") : name)];
  if (letters.length > LONGEST_NAME) letters.splice(LONGEST_NAME / 2, letters.length - LONGEST_NAME + 1, "…");
  return letters.join("");
}
