"""Ways to do a Gaussian process's linear algebra. Pass one as ``GPRegressor(solver=...)``."""

import lazy_loader

# Loaded on first use, since some need Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
