"""A table as arrays for networks: the observation, the state and their spaces."""
