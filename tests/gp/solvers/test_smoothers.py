"""Repeated solves with one kernel, which other likelihoods rest on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from probcost._data.table import Schema
from probcost.gp.solvers.inducing import basis, smoothing
from probcost.gp.solvers.state_space import chain, system
from probcost.kernels import Linear, Matern
from probcost.solvers import Exact, Inducing, StateSpace
from tests.gp.problems import plain

RNG = np.random.default_rng(0)
SCHEMA, X = Schema.read(RNG.uniform(0, 10, 90))
KERNEL = (Matern(lengthscale=2.0) + Linear(variance=0.1)).bind(SCHEMA).with_defaults()
TARGETS = np.column_stack([np.ones(90), X, np.sin(X)])


@pytest.fixture(params=["kept", "streamed"])
def keeps(request, monkeypatch):
    """Several chunks of rows, whose intermediates are kept or computed again."""
    monkeypatch.setattr(basis, "_CHUNK_PAIRS", 1)
    monkeypatch.setattr(chain, "_STRETCH_ROWS", 25)
    if request.param == "streamed":
        monkeypatch.setattr(smoothing, "_KEPT_NUMBERS", 0)
        monkeypatch.setattr(chain, "_KEPT", 0)
    return request.param == "kept"


@pytest.mark.parametrize("solver", [Exact(), StateSpace(), Inducing(X[:15])], ids=lambda x: x.name)
def test_marginals_against_dense_algebra(solver, keeps):
    rng, K = np.random.default_rng(1), KERNEL.matrix(X, X)
    Q = K[:, :15] @ np.linalg.solve(K[:15, :15], K[:15]) if solver.name == "inducing" else K
    smooth = solver.prepare(X, TARGETS, KERNEL, np.ones(90)).smoother(KERNEL)
    for columns in (0, 1, 2):
        H, y, noise = TARGETS[:, :columns], rng.normal(size=90), rng.uniform(0.1, 3, 90)
        P = np.linalg.inv(Q + np.diag(noise))
        residual = y - H @ np.linalg.solve(H.T @ P @ H, H.T @ P @ y)
        evidence = multivariate_normal(cov=Q + np.diag(noise)).logpdf(residual)
        found = smooth(np.column_stack([H, y]), noise)
        assert_allclose(found.evidence, evidence - np.sum((K - Q).diagonal() / noise) / 2)
        assert_allclose(found.errors, noise * (P @ residual), atol=1e-6)
        assert_allclose(found.variance, (K - Q @ P @ Q).diagonal(), atol=1e-6)


@pytest.mark.parametrize(
    ("solver", "owner", "name"),
    [(Inducing(X[:15]), basis.Basis, "cross"), (StateSpace(), system.System, "loadings")],
    ids=["inducing", "state_space"],
)
def test_later_solves_do_not_evaluate_the_kernel(solver, owner, name, keeps, monkeypatch):
    smooth = solver.prepare(X, TARGETS, KERNEL, np.ones(90)).smoother(KERNEL)
    smooth(TARGETS, np.ones(90))
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or method(*given))
    smooth(TARGETS, np.full(90, 2.0))
    assert bool(calls) != keeps


@pytest.mark.parametrize("solver", ["inducing", "state_space"])
def test_counts_as_on_the_exact_solver(solver):
    counts = np.random.default_rng(2).poisson(np.exp(1 + np.sin(X[:, 0])))
    exact, other = (
        plain(likelihood="poisson", solver=each).fit(X, counts) for each in ("exact", solver)
    )
    assert_allclose(other.log_marginal_likelihood(), exact.log_marginal_likelihood(), atol=0.01)
    assert_allclose(other.predict(X + 0.1, True), exact.predict(X + 0.1, True), rtol=0.01)
