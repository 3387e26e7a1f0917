"""What each outcome of the hand is worth at these totals."""
