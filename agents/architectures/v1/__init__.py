"""The first architecture. Stored policies depend on its inputs and layers, so it is frozen."""
