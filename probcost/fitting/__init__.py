"""Fitting functions to data under a cost, and densities under a divergence."""
