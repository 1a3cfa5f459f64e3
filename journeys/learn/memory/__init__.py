"""The dynamics model for customers who are known by fading counts of their events."""
