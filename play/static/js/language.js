// The chosen language, and the page's fixed labels in it.

import en from "./words/en.js";
import tr from "./words/tr.js";
import { recall, remember } from "./memory.js";

export const LANGUAGES = { en, tr };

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
