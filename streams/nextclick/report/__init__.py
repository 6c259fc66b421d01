"""What visitors do, in tables and charts: as one page about a log, and as parts of the console."""
