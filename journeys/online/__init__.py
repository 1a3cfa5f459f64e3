"""Bandits that run inside a Python program, and learn as outcomes arrive."""
