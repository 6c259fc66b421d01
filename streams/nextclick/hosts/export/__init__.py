"""Lists and counts in bulk, from a private copy of the live model."""
