"""The hidden-card model: which deals are likely, given how the rivals have passed and played."""
