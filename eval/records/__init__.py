"""Records of played hands: writing, reading and replaying them."""
