"""Structured logs, metrics, health and readiness, for every long-running command."""
