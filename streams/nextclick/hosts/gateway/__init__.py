"""The server's backend on Kafka and Redis."""
