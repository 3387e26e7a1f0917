"""A run of many updates: its folder, processes, validation and progress."""
