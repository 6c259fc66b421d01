"""Statistics of sessions: their facts, attribution to lists, and experiments."""
