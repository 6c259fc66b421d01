"""The site's side: the HTTP API, on an embedded engine or as a gateway to Kafka."""
