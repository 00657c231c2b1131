"""What a variational fit returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.checks import Array, Seed, as_count, as_rng
from .._util.text import Text, as_html
from ..gaussian import Gaussian
from ..sampling.adaptive import WeightedSample
from ..sampling.estimate import Estimate
from ..sampling.hmc import Chains
from ..sampling.weights import resample as resampled_indices
from .arviz_output import in_runs, thinned, to_arviz
from .evaluator import Evaluator
from .summary import table
from .target import LogDensity

_LONGEST = 10  # entries of an array that a summary shows unasked


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VIResult:
    """A fitted approximation, draws that correct it, and a verdict.

    Attributes
    ----------
    q : Gaussian
        The fitted Gaussian on the unconstrained parameters, in ``model.value_vars`` order.
    family : str
        "fullrank", "lowrank" or "meanfield".
    method : str
        The draws' source: "importance", or "hmc" where importance sampling could not correct q.
    elbo : Estimate
        The ELBO of q, on fresh draws.
    log_evidence : Estimate
        The log of the target's integral, by importance sampling or, from chains, by bridge
        sampling. It has its own verdict. With an improper prior it holds an arbitrary constant.
    pareto_k : float
        The tail shape of the importance weights, which cannot be trusted at 0.7 and above. It is
        -inf for equal weights, which an exact fit gives.
    ess : float
        The effective sample size of those weights, or the chains' smallest for any coordinate.
    r_hat : float
        The chains' largest split R-hat; NaN without chains.
    divergences : int
        How many of the chains' paths diverged after warm-up.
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
    r_hat: float = math.nan
    divergences: int = 0
    _target: LogDensity
    _weighted: WeightedSample | None
    _chains: Chains | None = None

    @property
    def reliable(self) -> bool:
        """Whether the draws can be trusted. q itself may be too narrow even so."""
        return not self.reason

    @property
    def method(self) -> str:
        return "hmc" if self._chains else "importance"

    def sample(
        self, n: int, rng: Seed = 0, resample: bool = True, var_names: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """Draws of the named variables, on the model's own scale and in random order.

        Parameters
        ----------
        n : int
            The number of draws.
        rng : int, Generator or None
            The seed.
        resample : bool
            True takes them from the chains, or else by Pareto-smoothed importance resampling if
            the weights are worth 100 draws or more; some may repeat. False gives q's own draws.
        var_names : list of str, optional
            The variables to compute; all by default.

        Returns
        -------
        dict of str to ndarray of shape (n, ...)
            A PyMC model's free variables and deterministics; "x" for a plain `LogDensity`.
        """
        return self._target.select(self._points(as_count(n, "n"), as_rng(rng), resample), var_names)

    def to_arviz(
        self,
        draws: int = 4000,
        rng: Seed = 0,
        resample: bool = True,
        log_likelihood: bool = True,
        var_names: Sequence[str] | None = None,
    ) -> Any:
        """The draws as ArviZ data, in which ArviZ finds no more precision than they have.

        Chains stay chains, with their sample statistics, and are thinned to about `draws` in all.
        Resampled draws are one chain, with the repeats of each next to each other.

        Parameters
        ----------
        draws, rng, resample, var_names
            As for `sample`.
        log_likelihood : bool
            Whether to store a PyMC model's pointwise log likelihood, which ``az.loo`` and
            ``az.compare`` need. It takes 8 bytes for each draw and observation.

        Returns
        -------
        arviz.InferenceData, or xarray.DataTree from ArviZ 1 on
            With a PyMC model's dims, coords and data. The posterior's attrs hold the verdict.
        """
        draws, generator = as_count(draws, "draws"), as_rng(rng)
        if self._chains and resample:
            points, statistics = thinned(self._chains, draws)
        else:
            # q's own draws, when they stand in for poor weights, are worth no more than those.
            n = min(max(round(self.ess), 2), draws) if resample and not self._weighted else draws
            points, statistics = in_runs(self._points(n, generator, resample), draws), {}
        attrs = {
            "inference_library": "probcost",
            "method": self.method,
            "elbo": self.elbo.value,
            "log_evidence": self.log_evidence.value,
            "pareto_k": self.pareto_k,
            "reliable": int(self.reliable),  # netCDF has no booleans
            "reason": self.reason,
        }
        return to_arviz(self._target, points, statistics, var_names, log_likelihood, attrs)

    def summary(
        self,
        draws: int = 4000,
        rng: Seed = 0,
        resample: bool = True,
        var_names: Sequence[str] | None = None,
    ) -> str:
        """The verdict, then each variable's mean, sd and quantiles, labelled by the model's coords.

        The arguments are those of `sample`. Long arrays show their first ten entries, unless
        `var_names` asks for them.
        """
        variables = self.sample(as_count(draws, "draws", minimum=2), rng, resample, var_names)
        longest = _LONGEST if var_names is None else None
        rows = table(variables, self._target.data_and_labels()[1], longest)
        return Text("\n".join([*self._verdict(), "", *rows]))

    def __repr__(self) -> str:
        return (
            f"VIResult(family={self.family!r}, dim={self.q.dim}, elbo={self.elbo}, "
            f"pareto_k={self.pareto_k:.2f}, converged={self.converged}, method={self.method!r}, "
            f"reliable={self.reliable})"
        )

    def _repr_html_(self) -> str:
        """Without the table of `summary`, as showing a result must not run the user's model."""
        return as_html(*self._verdict())

    def _verdict(self) -> list[str]:
        verdict = "reliable" if self.reliable else f"NOT RELIABLE\n{self.reason}"
        worth = f"with {self.ess:.0f} effective draws"
        lines = [
            f"Variational fit ({self.family}, {self.q.dim} parameters): {verdict}",
            f"ELBO          {self.elbo}",
            f"log evidence  {self.log_evidence}",
            f"Pareto k      {self.pareto_k:.2f}, {'so chains were run' if self._chains else worth}",
        ]
        if self._chains:
            lines.append(f"R-hat         {self.r_hat:.3f}, {worth}; {self.divergences} divergences")
        return lines

    def _points(self, n: int, generator: np.random.Generator, resample: bool) -> Array:
        weighted = self._weighted
        if self._chains and resample:
            x = self._chains.points
            picks = np.linspace(0, x[..., 0].size, n, endpoint=False)  # evenly along each chain
            picks += generator.random() * x[..., 0].size / n
            return x[np.divmod(generator.permutation(picks.astype(int)), x.shape[1])]
        if weighted is None or not resample:
            return self.q.sample(n, generator)
        if n > len(weighted.points) and not self._target.costly:
            logp = Evaluator(self._target, errors_are_nan=True).logp
            with np.errstate(all="ignore"):
                weighted = WeightedSample.draw(logp, weighted.proposal, n, generator)
        return weighted.points[resampled_indices(weighted.weights, n, generator)]
