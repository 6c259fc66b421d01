"""The engine inside the server, on one SQLite file."""
