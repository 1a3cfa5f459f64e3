"""Trains a ranker, reports on it, and updates it from the ledger."""
