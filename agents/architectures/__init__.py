"""The kinds of network that a policy can have, one folder each."""
