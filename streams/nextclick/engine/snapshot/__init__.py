"""The one snapshot format, for every host."""
