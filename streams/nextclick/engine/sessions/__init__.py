"""Sessions, their profiles, and what is kept of a visitor between them."""
