"""Real Kafka, Redis and PostgreSQL on loopback, for trials and tests."""
