"""Reviews of recorded play: what each decision cost, and where each player loses points."""
