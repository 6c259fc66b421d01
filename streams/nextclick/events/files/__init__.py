"""Files as they come, for events and catalogs alike."""
