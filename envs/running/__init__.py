"""What runs tables for every front end: dealing, checking moves, asking agents for them."""
