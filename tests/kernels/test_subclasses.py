"""A subclass of a built-in kernel is honoured or refused, and never taken for its parent."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probcost as pc
from probcost._data.table import Schema
from probcost.kernels import RBF, Linear, Matern, Periodic, Radial, RationalQuadratic, Sum
from probcost.kernels.base import Leaf

RNG = np.random.default_rng(0)
X = RNG.random((60, 2))
Y = np.sin(6 * X[:, 0]) + RNG.normal(0, 0.1, 60)


class Rough:
    def profile(self, r2):
        return 1 / (1 + np.sqrt(r2))


class WithSlope(Radial):
    def profile(self, r2):
        return 1 / (1 + r2)

    def slope(self, r2, profile):
        return -(profile**2)


def results(kernel, solver="exact", X=X):
    gp = pc.GPRegressor(kernel, noise=0.1, solver=solver, optimize=False).fit(X, Y)
    evidence = gp.log_marginal_likelihood(gp.theta_, eval_gradient=True)
    return np.hstack([*evidence, *gp.predict(X[:5] + 0.01, return_std=True)])


@pytest.mark.parametrize("solver", ["exact", "neighbors", "inducing"])
@pytest.mark.parametrize("parent", [RBF, Matern, RationalQuadratic, WithSlope])
@pytest.mark.parametrize("by_mixin", [False, True])
def test_a_new_profile_is_honoured(parent, solver, by_mixin):
    bases, body = ((Rough, parent), {}) if by_mixin else ((parent,), {"profile": Rough.profile})
    shapes = dict.fromkeys(parent.shapes, pc.Fixed(1.0))
    ours = type("Ours", bases, body)(lengthscale=0.5, variance=1.0, **shapes)
    plain = type("Plain", (Rough, Radial), {})(lengthscale=0.5, variance=1.0)
    assert_allclose(results(ours, solver), results(plain, solver), rtol=1e-6)


@pytest.mark.parametrize("parent", [RBF, Matern, RationalQuadratic])
def test_a_profile_may_build_on_its_parents(parent):
    @dataclass(kw_only=True, eq=False, repr=False)
    class Powered(parent):
        power: object = 2.0
        shapes = (*parent.shapes, "power")

        def profile(self, r2):
            return super().profile(r2) ** self.power

    assert_allclose(Powered()(X), parent()(X) ** 2)
    gp = pc.GPRegressor(Powered(lengthscale=0.5), noise=0.1, optimize=False).fit(X, Y)
    value, steps = gp.log_marginal_likelihood, 1e-5 * np.eye(len(gp.theta_))
    differences = [(value(gp.theta_ + h) - value(gp.theta_ - h)) / 2e-5 for h in steps]
    assert_allclose(value(gp.theta_, eval_gradient=True)[1], differences, rtol=1e-5, atol=1e-6)


def test_a_subclass_that_keeps_the_formula_keeps_the_state_space_form():
    kernel = type("Renamed", (Matern,), {})(lengthscale=0.5, variance=1.0)
    assert_allclose(results(kernel, "state_space", X[:, 0]), results(kernel, X=X[:, 0]), rtol=1e-6)


@pytest.mark.parametrize("parent", [Matern, Periodic, Linear])
def test_a_new_formula_inherits_no_capability(parent):
    child = type("Child", (parent,), {"formula": lambda self, pairs: parent.formula(self, pairs)})
    assert (child.metric, child.state_space, child.level) == (
        Leaf.metric,
        Leaf.state_space,
        Leaf.level,
    )


@pytest.mark.parametrize(
    ("parent", "method"), [(RBF, "__call__"), (Linear, "diagonal"), (Sum, "evaluate")]
)
def test_what_a_fit_would_ignore_is_refused(parent, method):
    with pytest.raises(TypeError, match=f"Ours redefines .*{method}.*profile"):
        type("Ours", (parent,), {method: lambda *arguments: 0})


class Unknown(Matern):
    """A Matern that does not say so."""

    def formula(self, pairs):
        return super().formula(pairs)


@pytest.mark.parametrize("lengthscale", [[0.001, 0.3], [50.0, 0.05]])
def test_an_unknown_kernels_metric_is_measured(lengthscale):
    kernel = Unknown(lengthscale=lengthscale, variance=3.0).bind(Schema.read(X)[0])
    ratios = kernel.metric(X, 1.0).rates * np.square(lengthscale) / 3
    assert ((ratios > 0.3) & (ratios < 3)).all()


def test_neighbours_follow_a_term_of_unknown_formula():
    rng = np.random.default_rng(1)
    X = rng.random((600, 2))
    y = np.sin(40 * X[:, 1]) + X[:, 0] + rng.normal(0, 0.05, 600)

    def evidence(kind, solver):
        kernel = Linear(variance=1.0, columns=0) + kind(lengthscale=0.06, variance=1.0, columns=1)
        gp = pc.GPRegressor(kernel, noise=0.0025, solver=solver, optimize=False)
        return gp.fit(X, y).log_marginal_likelihood()

    exact = evidence(Matern, "exact")
    unknown, known = (exact - evidence(k, pc.solvers.Neighbors(15)) for k in (Unknown, Matern))
    assert abs(unknown) < 1.5 * abs(known) + 5
