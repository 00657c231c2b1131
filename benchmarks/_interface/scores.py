"""Costs and divergences, and fitting by them."""

from functools import cache, partial

import costs as cost_cases
import divergences as divergence_cases
import numpy as np
import torch
from scipy import integrate, optimize, special, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import probcost as pc
from probcost import costs, divergences

from .case import Area, frame, seeded
from .gaussians import in_torch, parts

SIZES = 100, 1_000_000


def reuse(area, cases):
    """Add those of another benchmark, which gives a name, our call and the peers for a size."""
    at = cache(lambda n: {name: (ours, peers) for name, ours, peers, *_ in cases(n)})
    for name in at(SIZES[0]):
        area.case(name, SIZES, atol=1e-6)(lambda n, name=name: at(n)[name])


def with_autograd(loss, prediction):
    tensor = torch.from_numpy(prediction).requires_grad_()
    return torch.autograd.grad(loss(tensor), tensor)[0]


area = Area("Costs")
reuse(area, lambda n: cost_cases.regression_cases(n, seeded()))
reuse(area, lambda n: cost_cases.classification_cases(n, seeded()))


@area.case("mse, frames", SIZES, atol=1e-9)
def _(n):
    y, guess = map(frame, seeded().normal(size=(2, n)))
    peers = {"scikit-learn": lambda: metrics.mean_squared_error(y, guess)}
    return lambda: costs.mse(y, guess), peers


@area.case("log_loss of text labels, frames", (100, 100_000), atol=1e-9)
def _(n):
    labels = frame(seeded().choice(["a", "b", "c"], n))
    chances = frame(seeded().dirichlet(np.ones(3), n)).set_axis(["a", "b", "c"], axis=1)
    peers = {"scikit-learn": lambda: metrics.log_loss(labels, chances)}
    return lambda: costs.log_loss(labels, chances), peers


@area.tables("coverage", SIZES)
def _(n, form):
    y, mean = seeded().normal(size=(2, n))
    return partial(costs.coverage, *map(form, (y, mean - 1, mean + 1)))


@area.case("half_mse and its gradient", SIZES, atol=1e-9)
def _(n):
    y, guess = seeded().normal(size=(2, n))
    loss = partial(torch.nn.functional.mse_loss, target=torch.from_numpy(y))
    peers = {"PyTorch": lambda: with_autograd(lambda x: loss(x) / 2, guess)}
    return lambda: costs.half_mse(y, guess, grad=True)[1], peers


@area.case("softmax_loss and its gradient", SIZES, atol=1e-9)
def _(n):
    logits, labels = seeded().normal(size=(n // 10, 10)), seeded().integers(10, size=n // 10)
    loss = partial(torch.nn.functional.cross_entropy, target=torch.from_numpy(labels))
    peers = {"PyTorch": lambda: with_autograd(loss, logits)}
    return lambda: costs.softmax_loss(labels, logits, grad=True)[1], peers


@area.case("l2_error between functions", atol=1e-8)
def _(n):
    peers = {"SciPy quad": lambda: integrate.quad(lambda x: (np.sin(x) - np.tanh(x)) ** 2, 0, 9)[0]}
    return lambda: costs.l2_error(np.sin, np.tanh, domain=(0, 9)), peers


@area.case("sup_error between functions", atol=1e-6)
def _(n):
    search = partial(optimize.direct, lambda x: -abs(np.sin(x[0]) - np.tanh(x[0])), [(0, 9)])
    return lambda: costs.sup_error(np.sin, np.tanh, domain=(0, 9)), {
        "SciPy direct": lambda: -search().fun
    }


def decay(w, x):
    return w[0] * np.exp(-w[1] * x) + w[2]


@area.tables("fit_function, least squares", (100, 100_000), atol=1e-4)
def _(n, form):
    x, start = np.linspace(0, 5, n), np.ones(3)
    z = decay([2, 1.5, 0.5], x) + seeded().normal(0, 0.1, n)
    peers = {
        "SciPy curve_fit": lambda: optimize.curve_fit(lambda x, *w: decay(w, x), x, z, start)[0]
    }
    fit = partial(pc.fit_function, decay, form(x), form(z), start)
    return lambda: fit().params, peers


@area.case("fit_function, minimax", (100, 5000), atol=1e-6)
def _(n):
    x = np.linspace(-1, 1, n)
    basis, z = np.vander(x, 6), np.abs(x - 0.3)
    A = np.column_stack([np.vstack([basis, -basis]), -np.ones(2 * n)])
    solve = partial(optimize.linprog, np.eye(7)[-1], A, np.r_[z, -z], bounds=(None, None))
    fit = partial(pc.fit_function, lambda w, x: x @ w, basis, z, np.zeros(6), "sup")
    return lambda: fit().cost, {"SciPy linprog": lambda: solve().fun}


@area.case("fit_function, softmax", (200, 20_000), atol=1e-7)
def _(n):
    X = seeded().normal(size=(n, 5))
    labels = (X[:, :3] + seeded(1).gumbel(size=(n, 3))).argmax(axis=1)
    fit = partial(pc.fit_function, lambda w, x: x @ w, X, labels, np.zeros((5, 3)), "softmax")
    # At its default tolerance, the probabilities have only four digits.
    theirs = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    peers = {"scikit-learn": lambda: special.softmax(X[:9] @ theirs.fit(X, labels).coef_.T, axis=1)}
    return lambda: special.softmax(X[:9] @ fit().params, axis=1), peers


area = Area("Divergences")
reuse(area, divergence_cases.cases)


@area.case("KL, frames", SIZES, atol=1e-9)
def _(n):
    p, q = map(frame, seeded().dirichlet(np.ones(n), 2))
    return lambda: divergences.kl(p, q), {"stats.entropy": lambda: stats.entropy(p, q)}


def joint(n, seed):
    return seeded(seed).dirichlet(np.ones(n)).reshape(-1, 10)


@area.tables("conditional_entropy", SIZES, atol=1e-9)
def _(n, form):
    p = joint(n, 0)
    peers = {
        "stats.entropy, twice": lambda: stats.entropy(p.ravel()) - stats.entropy(p.sum(axis=1))
    }
    return partial(divergences.conditional_entropy, form(p)), peers


@area.tables("conditional_cross_entropy", SIZES)
def _(n, form):
    return partial(divergences.conditional_cross_entropy, form(joint(n, 0)), form(joint(n, 1)))


@area.tables("empirical_cross_entropy", SIZES, atol=1e-9)
def _(n, form):
    x, q = form(seeded().gamma(3, size=n)), stats.gamma(2.5)
    peers = {"SciPy": lambda: -q.logpdf(x).mean()}
    return lambda: divergences.empirical_cross_entropy(x, q), peers


@area.case("KL of Gaussians in n dimensions", (3, 500), 3, atol=1e-9)
def _(n):
    mean, cov, p, _ = parts(n)
    q = pc.Gaussian(-mean, cov + np.eye(n))
    pair = in_torch(mean, covariance_matrix=cov), in_torch(-mean, covariance_matrix=cov + np.eye(n))
    return lambda: divergences.kl(p, q), {
        "PyTorch": lambda: torch.distributions.kl_divergence(*pair)
    }


@area.case("Jensen-Shannon of Gaussians in n dimensions, sampled", (2, 20), 2)
def _(n):
    mean, cov, p, _ = parts(n)
    return partial(divergences.jensen_shannon, p, pc.Gaussian(0.9 * mean, cov + np.eye(n)))


@area.case("KL of SciPy densities", atol=1e-7)
def _(n):
    p, q = stats.gamma(3), stats.lognorm(0.7, scale=2)
    peers = {"SciPy expect": lambda: p.expect(lambda x: p.logpdf(x) - q.logpdf(x))}
    return lambda: divergences.kl(p, q), peers


@area.case("KL of SciPy counts", atol=1e-7)
def _(n):
    p, q = stats.poisson(20), stats.nbinom(10, 0.3)
    peers = {"SciPy expect": lambda: p.expect(lambda x: p.logpmf(x) - q.logpmf(x))}
    return lambda: divergences.kl(p, q), peers


def weibull_fit(x):
    """SciPy's, to the seven digits that ours has. By default it stops at four."""
    return stats.weibull_min.fit(x, floc=0, optimizer=partial(optimize.fmin, xtol=1e-7))[::2]


@area.tables("fit_density to n samples", (100, 20_000), atol=1e-6)
def _(n, form):
    x = form(3 * seeded().weibull(2, n))
    fit = partial(pc.fit_density, lambda t: stats.weibull_min(t[0], scale=t[1]), x, [1.0, 1.0])
    return lambda: fit().params, {"SciPy fit": partial(weibull_fit, x)}


@area.case("fit_density to n samples, of a log density", (100, 20_000), atol=1e-6)
def _(n):
    def family(t):
        return lambda x: stats.weibull_min.logpdf(x, t[0], scale=t[1])

    x = 3 * seeded().weibull(2, n)
    fit = partial(pc.fit_density, family, x, [1.0, 1.0], logits=True)
    return lambda: fit().params, {"SciPy fit": partial(weibull_fit, x)}
