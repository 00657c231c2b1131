"""Choosing the model that the user left open."""
