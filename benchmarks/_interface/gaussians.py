"""The Gaussian's methods, in n dimensions with a dense covariance."""

from functools import cache, partial

import gaussian
import numpy as np
import torch
from scipy import stats

from probcost import Gaussian

from .case import Area, seeded

area = Area("Gaussians")

SIZES, POINTS = (3, 500), 1000


@cache
def reused(n):
    return {name: calls for name, *calls in gaussian.cases(n, POINTS, seeded())}


for name in reused(1):
    area.case(name, SIZES, 3 if "build" in name else 2)(
        lambda n, name=name: (reused(n)[name][0], {"SciPy": reused(n)[name][1]})
    )


@cache
def parts(n):
    """A mean, a covariance, a Gaussian with them, and points."""
    factor = seeded().normal(size=(n, 2 * n))
    mean, cov = seeded(1).normal(size=n), factor @ factor.T / n
    return mean, cov, Gaussian(mean, cov), Gaussian(mean, cov).sample(POINTS)


def in_torch(mean, **matrix):
    tensors = {name: torch.from_numpy(value) for name, value in matrix.items()}
    return torch.distributions.MultivariateNormal(torch.from_numpy(mean), **tensors)


@area.tables("pdf of 1,000 points", SIZES, 2, atol=1e-9)
def _(n, form):
    mean, cov, g, points = parts(n)
    points, theirs = form(points), stats.multivariate_normal(mean, cov)
    return lambda: g.pdf(points), {"SciPy": lambda: theirs.pdf(points)}


@area.case("logpdf of n points in 20 dimensions", (1500, 150_000), atol=1e-9)
def _(n):
    mean, cov, g, _ = parts(20)
    points, theirs = g.sample(n), stats.multivariate_normal(mean, cov)
    return lambda: g.logpdf(points), {"SciPy": lambda: theirs.logpdf(points)}


@area.case("build, then entropy", SIZES, 3, atol=1e-9)
def _(n):
    mean, cov, *_ = parts(n)
    return lambda: Gaussian(mean, cov).entropy(), {
        "SciPy": lambda: stats.multivariate_normal.entropy(mean, cov),
        "PyTorch": lambda: in_torch(mean, covariance_matrix=cov).entropy(),
    }


@area.case("build, then every attribute", SIZES, 3)
def _(n):
    mean, cov, *_ = parts(n)

    def read():
        g = Gaussian(mean, cov)
        small = g.dim, g.rank, g.is_diagonal, g.log_det, g.mean, g.variance, g.std
        return small, g.cov, g.precision, g.factor

    return read


@area.case("from_precision, then one log density", SIZES, 3, atol=1e-9)
def _(n):
    mean, matrix, _, (x, *_) = parts(n)
    peers = {"PyTorch": lambda: in_torch(mean, precision_matrix=matrix).log_prob(torch.tensor(x))}
    return lambda: Gaussian.from_precision(mean, matrix).logpdf(x), peers


@area.case("from_factor of rank 5, then one log density", (10, 100_000), atol=1e-9)
def _(n):
    mean, factor, diagonal = np.zeros(n), seeded().normal(size=(n, 5)), np.ones(n)
    tensors = [torch.from_numpy(part) for part in (mean, factor, diagonal)]
    low_rank = torch.distributions.LowRankMultivariateNormal
    peers = {"PyTorch": lambda: low_rank(*tensors).log_prob(tensors[2])}
    return lambda: Gaussian.from_factor(mean, factor, diagonal).logpdf(diagonal), peers


@area.case("from_rounded, then one draw", SIZES, 3)
def _(n):
    mean, cov, *_ = parts(n)
    peers = {"NumPy": partial(seeded().multivariate_normal, mean, cov, method="eigh")}
    return lambda: Gaussian.from_rounded(mean, cov, 4.0).sample(1), peers


@area.case("whiten and unwhiten 1,000 points", SIZES, 2, atol=1e-9)
def _(n):
    mean, cov, g, x = parts(n)
    theirs = stats.Covariance.from_cholesky(np.linalg.cholesky(cov))
    peers = {"SciPy": lambda: theirs.colorize(theirs.whiten(x - mean)) + mean}
    return lambda: g.unwhiten(g.whiten(x)), peers


@area.case("marginal of half, then its entropy", SIZES, 3, atol=1e-9)
def _(n):
    (mean, cov, g, _), half = parts(n), np.arange(0, n, 2)
    peers = {"SciPy": lambda: stats.multivariate_normal.entropy(mean[half], cov[half][:, half])}
    return lambda: g.marginal(half).entropy(), peers


for name, call in {
    "condition on half": lambda g, A, y: g.condition(np.arange(len(y)), y),
    "affine": lambda g, A, y: g.affine(A, y, noise=0.1),
    "observe": lambda g, A, y: g.observe(y, A, noise=0.1)[0],
    "product": lambda g, A, y: g.product(g)[0],
}.items():

    @area.case(f"{name}, then cov", SIZES, 3)
    def _(n, call=call):
        g, A, y = parts(n)[2], seeded().normal(size=(n // 2, n)), np.ones(n // 2)
        return lambda: call(g, A, y).cov
