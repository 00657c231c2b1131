"""Optimising the hyperparameters, and averaging over their posterior."""
