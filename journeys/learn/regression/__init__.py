"""A sparse regression that finds its own terms, and knows how sure it is."""
