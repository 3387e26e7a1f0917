// What survives a reload: the table's id, the language and the speed.

// Where a browser forbids storage, settings still last until the page closes.
const session = new Map();

export function recall(name) {
  try {
    return session.get(name) ?? localStorage.getItem(`kafa.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  session.set(name, value);
  try {
    localStorage.setItem(`kafa.${name}`, value);
  } catch {
    // The session's copy will do.
  }
}
