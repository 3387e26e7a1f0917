"""`heuristic` and `shooter`: the game's usual advice as named rules, by subject."""
