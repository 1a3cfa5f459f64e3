"""Judges a policy on a log that it did not learn from."""
