"""The HTTP API and the page script, on an embedded engine or on a gateway."""
