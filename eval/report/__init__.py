"""Results as people and programs read them: in the terminal, as HTML, JSON and CSV."""
