"""Hearts from one seat, for Gymnasium."""
