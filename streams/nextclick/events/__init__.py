"""What goes in and comes out: the contracts, and the readers that enforce them."""
