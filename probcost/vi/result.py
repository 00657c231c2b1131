"""What a variational fit returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.checks import Array, Seed, as_count, as_rng
from .._util.text import Text, as_html
from ..gaussian import Gaussian
from ..sampling.adaptive import WeightedSample
from ..sampling.estimate import Estimate
from ..sampling.weights import resample as resampled_indices
from .arviz_output import to_arviz
from .evaluator import Evaluator
from .target import LogDensity


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VIResult:
    """A fitted approximation, its correction by importance sampling, and a verdict.

    Attributes
    ----------
    q : Gaussian
        The fitted Gaussian on the unconstrained parameters, in ``model.value_vars`` order.
    family : str
        "fullrank", "lowrank" or "meanfield".
    elbo : Estimate
        The ELBO of q, on fresh draws.
    log_evidence : Estimate
        The log of the target's integral, by importance sampling. With an improper prior it holds
        an arbitrary constant.
    pareto_k : float
        The tail shape of the importance weights behind `log_evidence` and `sample`. They cannot be
        trusted at 0.7 and above. It is -inf for equal weights, which an exact fit gives.
    ess : float
        The effective sample size of those weights.
    converged : bool
        Whether q is an optimum of the ELBO.
    reason : str
        Why the fit is not `reliable`, and what to try. Empty otherwise.
    history : ndarray of shape (steps,)
        The ELBO after each step, on the search's own draws. It jumps where those are renewed.
    n_values, n_gradients : int
        At how many points the log density was evaluated, without and with its gradient.

    Examples
    --------
    >>> import probcost as pc
    >>> fit = pc.fit_vi(lambda x: -0.5 * ((x - [1, 2]) ** 2).sum(axis=1), dim=2)
    >>> print(fit.summary())
    Variational fit (fullrank, 2 parameters): reliable
    ELBO          1.8378...
    ...
    x[1]  ...
    """

    q: Gaussian
    family: str
    elbo: Estimate
    log_evidence: Estimate
    pareto_k: float
    ess: float
    converged: bool
    reason: str
    history: Array
    n_values: int
    n_gradients: int
    _target: LogDensity
    _weighted: WeightedSample | None

    @property
    def reliable(self) -> bool:
        """Whether the search converged, found one mode, and importance sampling bears it out."""
        return not self.reason

    def sample(self, n: int, rng: Seed = 0, resample: bool = True) -> dict[str, Any]:
        """Draws of every named variable, on the model's own scale.

        Parameters
        ----------
        n : int
            The number of draws.
        rng : int, Generator or None
            The seed.
        resample : bool
            True corrects q by Pareto-smoothed importance resampling, if the weights are worth 100
            draws or more; some draws then repeat. False gives q's own draws.

        Returns
        -------
        dict of str to ndarray of shape (n, ...)
            A PyMC model's free variables and deterministics; "x" for a plain `LogDensity`.
        """
        return self._target.to_variables(self._points(as_count(n, "n"), rng, resample))

    def to_arviz(
        self, draws: int = 4000, rng: Seed = 0, resample: bool = True, log_likelihood: bool = True
    ) -> Any:
        """The draws as one chain of ArviZ data.

        Parameters
        ----------
        draws, rng, resample
            As for `sample`.
        log_likelihood : bool
            Whether to store a PyMC model's pointwise log likelihood, which ``az.loo`` and
            ``az.compare`` need. It takes 8 bytes for each draw and observation.

        Returns
        -------
        arviz.InferenceData, or xarray.DataTree from ArviZ 1 on
            With a PyMC model's dims, coords and data. The posterior's attrs hold the verdict.
        """
        points = self._points(as_count(draws, "draws"), rng, resample)
        attrs = {
            "inference_library": "probcost",
            "elbo": self.elbo.value,
            "log_evidence": self.log_evidence.value,
            "pareto_k": self.pareto_k,
            "reliable": int(self.reliable),  # netCDF has no booleans
        }
        return to_arviz(self._target, points, log_likelihood, attrs)

    def summary(self, draws: int = 4000, rng: Seed = 0, resample: bool = True) -> str:
        """The verdict, then each variable's mean, sd and quantiles, as text.

        The arguments are those of `sample`. Long arrays show their first ten entries.
        """
        variables = self.sample(as_count(draws, "draws", minimum=2), rng, resample)
        return Text("\n".join([*self._verdict(), "", *_table(variables)]))

    def __repr__(self) -> str:
        return (
            f"VIResult(family={self.family!r}, dim={self.q.dim}, elbo={self.elbo}, "
            f"pareto_k={self.pareto_k:.2f}, converged={self.converged}, reliable={self.reliable})"
        )

    def _repr_html_(self) -> str:
        """Without the table of `summary`, as showing a result must not run the user's model."""
        return as_html(*self._verdict())

    def _verdict(self) -> list[str]:
        verdict = "reliable" if self.reliable else f"NOT RELIABLE\n{self.reason}"
        return [
            f"Variational fit ({self.family}, {self.q.dim} parameters): {verdict}",
            f"ELBO          {self.elbo}",
            f"log evidence  {self.log_evidence}",
            f"Pareto k      {self.pareto_k:.2f}, with {self.ess:.0f} effective draws",
        ]

    def _points(self, n: int, rng: Seed, resample: bool) -> Array:
        generator, weighted = as_rng(rng), self._weighted
        if weighted is None or not resample:
            return self.q.sample(n, generator)
        if n > len(weighted.points) and not self._target.costly:
            logp = Evaluator(self._target, errors_are_nan=True).logp
            with np.errstate(all="ignore"):
                weighted = WeightedSample.draw(logp, weighted.proposal, n, generator)
        return weighted.points[resampled_indices(weighted.weights, n, generator)]


def _table(variables: dict[str, Any], longest: int = 10) -> list[str]:
    rows = [["", "mean", "sd", "2.5%", "50%", "97.5%"]]
    for name, draws in variables.items():
        shape = draws.shape[1:]
        for index, _ in zip(np.ndindex(shape), range(longest), strict=False):
            label = f"{name}[{', '.join(map(str, index))}]" if index else name
            rows.append([label, *_statistics(draws[(slice(None), *index)].astype(float))])
        if np.prod(shape) > longest:
            rows.append([f"({np.prod(shape) - longest} more)", *[""] * 5])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows
    ]


def _statistics(values: Array) -> list[str]:
    """Each with enough digits to resolve a tenth of the sd, or better."""
    with np.errstate(all="ignore"):
        mean, std = values.mean(), values.std(ddof=1)
        digits = int(np.clip(np.nan_to_num(np.log10(abs(mean) / std)), 0, 12)) + 3
        quantiles = np.quantile(values, [0.025, 0.5, 0.975])
    return [f"{mean:.{digits}g}", f"{std:.3g}", *(f"{value:.{digits}g}" for value in quantiles)]
