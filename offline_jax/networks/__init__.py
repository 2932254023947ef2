"""Flax modules that the algorithms share."""
