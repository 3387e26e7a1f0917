"""Plays the training hands on the device that learns from them: `tables_on_device`."""
