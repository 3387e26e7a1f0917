"""The compiled rules of the game, and the card sets, tables and randomness under them."""
