"""Kafka's clients, our topics and their records, and transactions."""
