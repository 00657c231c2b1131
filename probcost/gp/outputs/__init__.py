"""Correlated outputs: one joint model, with a row for each observed value."""
