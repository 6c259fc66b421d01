"""The sources beside the compiled core, and the ways to combine them. docs/methods.md describes each."""
