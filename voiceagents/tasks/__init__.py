"""Ready-made tasks that collect one value from the caller."""
