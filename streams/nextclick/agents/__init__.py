"""Faust agents on the topics that workers write: ours, which fill the SQL store, and your own."""
