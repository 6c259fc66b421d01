"""The optional strategies. pyproject.toml registers them, and docs/methods.md describes each."""
