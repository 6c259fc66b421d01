"""An engine kept current from a snapshot and Kafka's topics."""
