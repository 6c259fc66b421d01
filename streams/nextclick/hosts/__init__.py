"""The programs that drive an engine: on files, inside the server, and on Kafka."""

# After this long without input a host advances stream time. A shorter pause must change no list.
IDLE_SECONDS = 5.0
