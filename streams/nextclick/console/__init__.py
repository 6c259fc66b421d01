"""The console: live figures, and an editor for rules, under /console."""

from nextclick.console.app import console_routes

__all__ = ["console_routes"]
