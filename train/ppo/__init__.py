"""One update: play episodes, work out rewards, and improve the network."""
