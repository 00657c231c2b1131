"""The posterior of the hyperparameters, by variational inference."""

import numpy as np

from ..._data.checks import Array, Seed
from ..._util.progress import Progress
from ...gaussian import Gaussian
from ...vi import LogDensity, VIResult, fit_vi
from ..inference.fit import Fit
from .density import Density
from .priors import Prior


class _Target(LogDensity):
    def __init__(self, density: Density) -> None:
        self._density = density
        start = density.modes()[0].theta
        super().__init__(density.values_and_gradients, True, start=start, costly=True)

    def logp(self, x: Array) -> Array:  # type: ignore[override]
        return self._density.values(x)

    def to_variables(self, x: Array) -> dict[str, Array]:  # type: ignore[override]
        prior = self._density.prior
        return dict(zip(prior.variable_names, np.exp(prior.theta(x)).T, strict=True))

    def coordinate_names(self) -> list[str]:
        return self._density.prior.names

    @property
    def guides(self) -> list[Gaussian]:
        """Few rows leave the evidence level in places, and there the prior rules."""
        return [self._density.prior.outline] if self._density.has_few_rows else []

    @property
    def patience(self) -> int:
        return 3 if self._density.has_few_rows else 0

    @property
    def checks_grad(self) -> bool:
        return False


def fit_hyperposterior(fit: Fit, prior: Prior, rng: Seed, progress: Progress) -> VIResult:
    return fit_vi(_Target(Density(fit, prior)), rng=rng, progress=progress)
