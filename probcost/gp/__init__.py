"""Gaussian process estimators, their hyperparameter search and their solvers."""
