"""The file host: drives one engine over a log, and writes what comes out."""
