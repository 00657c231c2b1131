"""Gaussian processes, variational inference, Monte Carlo integration and divergences.

Names load on first use, so importing the package is cheap. ``__init__.pyi`` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
