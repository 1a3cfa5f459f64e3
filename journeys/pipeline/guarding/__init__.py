"""Guardrails in training: each metric gets the least price at which its bound holds."""
