"""Two agents in the same seats of the same deals: their difference, and where they part."""
