"""The programs that drive an engine: on files, inside the server, and on Kafka."""
