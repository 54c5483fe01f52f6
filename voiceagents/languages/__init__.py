"""What the product says and listens for in each language."""
