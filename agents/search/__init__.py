"""Looking ahead: the hidden-card model, rollouts, win chances and the expert."""
