"""The hosts and clients that speak Kafka."""
