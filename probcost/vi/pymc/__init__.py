"""Reading PyMC models."""
