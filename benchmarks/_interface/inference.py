"""Monte Carlo integration and variational inference."""

from functools import cache, partial

import arviz as az
import integration
import numpy as np
import pymc as pm
from _genz import product_peak, random_problem
from posteriors import hierarchy
from scipy import stats

import probcost as pc

from .case import Area, seeded

area = Area("Integration")


@area.case("integrate in n dimensions, adapting, to the error of vegas", (2, 20))
def _(n):
    """Ours gets the first budget, of 1,024, 2,048 and so on, with which it errs no more."""
    problem, theirs = random_problem(product_peak, n, 0), integration.PEERS["vegas"][-1]

    def error(method):
        return integration.relative_rmse(method, [problem] * integration.SEEDS, n)

    budget, wanted = 1024, error(theirs)
    while error(partial(integration.ours, n=budget)) > wanted:
        budget *= 2
    peers = {"vegas": partial(theirs, problem.f, n, 0)}
    return partial(integration.ours, problem.f, n, 0, budget), peers


@area.case('integrate in n dimensions, method="sobol"', (2, 20))
def _(n):
    f = random_problem(product_peak, n, 0).f
    peers = {"SciPy qmc_quad": partial(integration.PEERS["qmc_quad"][0], f, n, 0)}
    return partial(pc.integrate, f, [(0, 1)] * n, integration.N, method="sobol"), peers


@area.case("integrate a log density over all space, with n evaluations", (5120, 512_000))
def _(n):
    return partial(pc.integrate, quartic, [(-np.inf, np.inf)] * 5, n, log=True)


MEAN, COV = np.zeros(5), np.eye(5) + 0.5


def cosines(x):
    return np.cos(x).prod(axis=1)


def scipy_mean(n, seed=0):
    return cosines(stats.qmc.MultivariateNormalQMC(MEAN, COV, rng=seed).random(n)).mean()


@area.case("expectation under a Gaussian, with n evaluations", (4096, 327_680), atol=0.02)
def _(n):
    peers = {"SciPy qmc": partial(scipy_mean, n)}
    return lambda: pc.expectation(cosines, pc.Gaussian(MEAN, COV), n).value, peers


@area.case('expectation under a Gaussian, method="sobol"', (4096, 327_680), atol=0.02)
def _(n):
    """The same job as SciPy's: no search for hidden mass, and replicates for an error bar."""
    peers = {"SciPy qmc": lambda: np.mean([scipy_mean(n // 8, seed) for seed in range(8)])}
    return lambda: pc.expectation(cosines, pc.Gaussian(MEAN, COV), n, method="sobol").value, peers


@area.case("expectation under a SciPy distribution, with n evaluations", (4096, 81_920))
def _(n):
    return partial(pc.expectation, np.cos, stats.gamma(3), n)


@area.case("an Estimate: build, interval, warn_if_unreliable and repr")
def _(n):
    def use():
        estimate = pc.Estimate(1.2, 0.03, 100, dof=7).warn_if_unreliable()
        return estimate.interval(), repr(estimate)

    return use


area = Area("Variational inference")


def quartic(x):
    return -((x - 3) ** 4).sum(axis=1)


@cache
def quartic_fit():
    return pc.fit_vi(quartic, dim=3)


def logistic_regression(n, with_gradient=True):
    """The posterior of n coefficients, given 300 rows."""
    X = seeded().normal(size=(300, n)) / np.sqrt(n)
    X *= np.sign(X.sum(axis=1) + seeded(1).logistic(size=300))[:, None]

    def logp(w):
        return -np.logaddexp(0, -w @ X.T).sum(axis=1) - (w**2).sum(axis=1) / 2

    def grad(w):
        return 1 / (1 + np.exp(np.minimum(w @ X.T, 700))) @ X - w

    return pc.LogDensity(logp, grad if with_gradient else None, dim=n)


for family, power in (("fullrank", 3), ("lowrank", 1), ("meanfield", 1)):
    area.case(f"fit_vi, {family}, n parameters", (5, 50), power)(
        lambda n, family=family: partial(pc.fit_vi, logistic_regression(n), family)
    )


@area.case("fit_vi without a gradient, n parameters", (1, 10), 3)
def _(n):
    return partial(pc.fit_vi, logistic_regression(n, with_gradient=False))


@area.case("fit_vi of a PyMC model with n groups, compilation included", (10, 100), 3)
def _(n):
    peers = {"pm.fit": lambda: pm.fit(model=hierarchy(n), random_seed=0, progressbar=False)}
    return lambda: pc.fit_vi(hierarchy(n)), peers


@area.case("elbo with n draws", (512, 20_480))
def _(n):
    return partial(pc.elbo, logistic_regression(10), pc.Gaussian(np.zeros(10), 0.1), n)


@area.case("a LogDensity's methods at n points", (10, 10_000))
def _(n):
    target, x = pc.LogDensity(quartic, lambda x: -4 * (x - 3) ** 3, dim=5), np.ones((n, 5))
    properties = [name for name, x in vars(pc.LogDensity).items() if isinstance(x, property)]

    def use():
        facts = [getattr(target, name) for name in properties], target.data_and_labels()
        faults = target.describe_nonfinite(x[0]), target.log_likelihood(x), target.revise(x)
        naming = target.coordinate_names(), target.name_worst(x[0])
        variables = target.select(x, None), target.transformed(x)
        return (
            facts,
            faults,
            naming,
            variables,
            target.logp(x),
            target.value_and_grad(x),
            target.to_variables(x),
        )

    return use


@cache
def both_fits():
    """PyMC's is barely trained, which its draws do not mind."""
    model = hierarchy(20)
    return pc.fit_vi(model), pm.fit(10, model=model, progressbar=False), model


DRAWS = 400, 4000


@area.case("sample n draws", DRAWS)
def _(n):
    ours, theirs, _ = both_fits()
    peers = {"PyMC": partial(theirs.sample, n, return_inferencedata=False)}
    return lambda: (ours.sample(n), ours.reliable), peers


@area.case("to_arviz with n draws and their log likelihood", DRAWS)
def _(n):
    ours, theirs, model = both_fits()
    add = partial(pm.compute_log_likelihood, model=model, progressbar=False)
    return partial(ours.to_arviz, n), {"PyMC": lambda: add(theirs.sample(n))}


@area.case("summary of n draws", DRAWS)
def _(n):
    ours = both_fits()[0]
    peers = {"ArviZ": partial(az.summary, ours.to_arviz(n, log_likelihood=False), kind="stats")}
    return lambda: (ours.method, ours.summary(n)), peers
