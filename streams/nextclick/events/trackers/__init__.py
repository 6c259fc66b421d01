"""Events of trackers and web servers, translated into the fields of the contract."""
