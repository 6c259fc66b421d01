"""The public records, and the readers that make them from outside data."""
