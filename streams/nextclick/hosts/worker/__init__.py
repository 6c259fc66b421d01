"""The Kafka worker, and the commands that feed and examine it."""
