"""Events in; recommendations, closed sessions and rejects out. No I/O, clock or chance."""
