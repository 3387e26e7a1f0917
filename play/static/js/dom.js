// Small helpers for finding and building elements. Text is only ever set as text.

export const find = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Set CSS custom properties, from which the style sheets work out positions. */
export function setVariables(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  return node;
}

/** Screen readers repeat a live region whenever it is written, so write only real changes. */
export function setChildren(node, children) {
  const draft = element("div", {}, ...children);
  if (node.innerHTML !== draft.innerHTML) node.replaceChildren(...draft.childNodes);
}

export const signed = (points) => (points < 0 ? `−${-points}` : `+${points}`);

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  // A browser may read the file only once the person has chosen a folder.
  setTimeout(() => URL.revokeObjectURL(href), 600_000);
}
