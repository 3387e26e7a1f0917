"""The policy network, its input features, users' own networks, and policy files."""
