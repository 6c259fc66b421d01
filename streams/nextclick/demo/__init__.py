"""The demo: a small travel shop, and simulated visitors."""
