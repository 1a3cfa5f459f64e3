"""Pure NumPy mathematics."""
