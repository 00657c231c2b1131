"""Conditioning on data at given hyperparameters: the evidence and the posterior."""
