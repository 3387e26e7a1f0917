// What survives a reload, and is shared by every tab: the table's id, the picks and the settings.

// Where a browser forbids storage, values still last until the page closes.
const unstored = new Map();

export function recall(name) {
  try {
    return unstored.get(name) ?? localStorage.getItem(`kafa.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(`kafa.${name}`, value);
    unstored.delete(name);
  } catch {
    unstored.set(name, value);
  }
}

/** For a value that holds only as long as its `occasion` does. Both must suit JSON. */
export function rememberFor(occasion, name, value) {
  remember(name, JSON.stringify([JSON.stringify(occasion), value]));
}

export function recallFor(occasion, name) {
  try {
    const [then, value] = JSON.parse(recall(name));
    return then === JSON.stringify(occasion) ? value : null;
  } catch {
    return null;
  }
}

const MOST_KNOWN_TABLES = 1000;

/** The matches that this browser has played. A guest on the network is shown no others. */
export const knownTables = () => recall("tables")?.split(",") ?? [];

/** Makes a match the one on the table, in every tab. */
export function rememberTable(id) {
  const known = new Set([id, recall("table"), ...knownTables()].filter(Boolean));
  remember("tables", [...known].slice(0, MOST_KNOWN_TABLES).join());
  remember("table", id);
}
