"""Behaviour policies and the built-in datasets that they produce."""
