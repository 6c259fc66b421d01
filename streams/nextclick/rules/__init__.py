"""Scenarios, rules and experiments, and what they ask of a list."""
