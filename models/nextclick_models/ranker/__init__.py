"""The learned ranking: its features, its network, and the examples that wait for a label."""
