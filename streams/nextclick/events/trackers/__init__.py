"""Other makers' events, translated into the fields of the contract."""
