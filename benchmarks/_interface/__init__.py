"""The cases of interface.py. Importing a module adds its own to `CASES`."""

from importlib import import_module

from .case import CASES

for module in (
    "startup", "gp_fitting", "gp_prediction", "gp_solvers", "gp_likelihoods", "gp_workflow",
    "gp_default", "kernel_matrices", "gaussians", "scores", "inference", "tuning",
):  # fmt: skip
    import_module(f".{module}", __name__)

__all__ = ["CASES"]
