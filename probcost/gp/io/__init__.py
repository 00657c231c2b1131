"""Fits in files, and as PyMC models."""
