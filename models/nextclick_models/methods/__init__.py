"""The methods beside `learned`. Each `run` takes a batch, and learns and proposes step by step."""
