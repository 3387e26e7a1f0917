// Asks before a new match takes the place of one that is under way.

import { find } from "../dom.js";
import { gameName, words } from "../language.js";
import { closing, openDialog } from "./modal.js";

const dialog = find("#abandon");

/** Whether the match in `state`, if there is one, may go. */
export async function mayAbandon(state) {
  if (!state || state.step === 0 || state.phase === "match_over") return true;
  find("#abandon-note").textContent = words.abandonNote(gameName(state.rules), state.hand_number + 1);
  dialog.returnValue = "";
  openDialog(dialog);
  await closing(dialog);
  return dialog.returnValue === "abandon";
}
