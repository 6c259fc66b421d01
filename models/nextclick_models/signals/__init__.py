"""What is learned from clicks and the catalog. Each module owns one `Signal`."""
