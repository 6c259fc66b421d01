"""Reading and sorting files, of events or of catalog rows."""
