"""Feeds as shops and sites publish them: reading them, and keeping the catalog in step with one."""
