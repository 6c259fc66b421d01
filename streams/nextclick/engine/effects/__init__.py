"""What answering a partition's events changed, recorded so that other engines can follow at little cost."""
