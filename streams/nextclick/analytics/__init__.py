"""What sessions add up to: their facts, the credit due to lists, and experiments' statistics."""
