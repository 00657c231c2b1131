"""Hyperparameter tuning: a Gaussian process sampler for Optuna, and a model of a finished study."""

import lazy_loader

# Loaded on first use, since all but `log_expected_improvement` need Optuna.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
