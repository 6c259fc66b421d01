"""Compiled writers of sessions' logs and of JSON. msgspec escapes each value, and they splice the pieces."""
