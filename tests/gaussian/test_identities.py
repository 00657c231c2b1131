"""Marginals, conditionals, the linear-Gaussian pair and products."""

from itertools import product

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from probcost import Gaussian

THREE = Gaussian([1, 2, 3], [[4, 2, 1], [2, 3, 1], [1, 1, 2]])
REGULAR = ["diagonal", "matrix", "precision", "low rank"]
KINDS = [*REGULAR, "fixed coordinates", "singular matrix", "singular factor", "point"]


def random_gaussian(kind, dim, rng, units=1.0):
    units = np.broadcast_to(units, dim)
    mean, variances = units * rng.normal(size=dim), units**2 * rng.uniform(0.5, 2, dim)
    wide = units[:, None] * rng.normal(size=(dim, dim + 2))
    tall = wide[:, : dim - 2]
    return {
        "diagonal": lambda: Gaussian(mean, variances),
        "matrix": lambda: Gaussian(mean, wide @ wide.T),
        "precision": lambda: Gaussian.from_precision(
            mean, wide @ wide.T / np.outer(units, units) ** 2
        ),
        "low rank": lambda: Gaussian.from_factor(mean, wide[:, :1], variances),
        "fixed coordinates": lambda: Gaussian(mean, variances * (np.arange(dim) % 2)),
        "singular matrix": lambda: Gaussian(mean, tall @ tall.T),
        "singular factor": lambda: Gaussian.from_factor(mean, tall),
        "point": lambda: Gaussian(mean, 0),
    }[kind]()


def assert_moments(g, mean, cov, units=1.0):
    units = np.broadcast_to(units, g.dim)
    assert_allclose(g.mean / units, mean, atol=1e-8)
    assert_allclose(g.cov / np.outer(units, units), cov, atol=1e-8)
    assert g.rank == np.linalg.matrix_rank(np.atleast_2d(cov), tol=1e-9)


def textbook_posterior(prior, y, A, b, noise):
    gain = prior.cov @ A.T @ np.linalg.pinv(A @ prior.cov @ A.T + noise, rtol=1e-11)
    return prior.mean + gain @ (y - b - A @ prior.mean), prior.cov - gain @ A @ prior.cov


@pytest.mark.parametrize(("kind", "seed"), list(product(KINDS, range(6))))
def test_marginal_and_conditional_in_any_units(kind, seed):
    rng = np.random.default_rng(seed)
    units, order = 10 ** rng.uniform(-9, 9, 7), rng.permutation(7)
    given, rest = order[: seed + 1], np.sort(order[seed + 1 :])
    g, scaled = (random_gaussian(kind, 7, np.random.default_rng(seed), u) for u in (1.0, units))
    x = g.sample(1, rng)[0]
    marginal = g.mean[given], g.cov[np.ix_(given, given)]
    assert_moments(scaled.marginal(given), *marginal, units[given])
    mean, cov = textbook_posterior(g, x[given], np.eye(7)[given], 0, 0)
    conditional = scaled.condition(given, (units * x)[given])
    assert_moments(conditional, mean[rest], cov[np.ix_(rest, rest)], units[rest])
    assert np.isfinite(conditional.logpdf((units * x)[rest]))


@pytest.mark.parametrize(("prior_kind", "noise_kind", "size"), list(product(KINDS, KINDS, [3, 7])))
def test_linear_gaussian_pair_in_any_units(prior_kind, noise_kind, size):
    rng = np.random.default_rng(size)
    x_units, y_units = 10 ** rng.uniform(-9, 9, 5), 10 ** rng.uniform(-9, 9, size)
    prior, scaled = (
        random_gaussian(prior_kind, 5, np.random.default_rng(1), u) for u in (1.0, x_units)
    )
    A, noise = rng.normal(size=(size, 5)), random_gaussian(noise_kind, size, rng)
    x = prior.sample(1, rng)[0]
    y = A @ x + noise.sample(1, rng)[0]
    link = (
        y_units[:, None] * A / x_units,
        y_units * noise.mean,
        np.outer(y_units, y_units) * noise.cov,
    )
    p_y = A @ prior.mean + noise.mean, A @ prior.cov @ A.T + noise.cov
    assert_moments(scaled.affine(*link), *p_y, y_units)
    posterior, evidence = scaled.observe(y_units * y, *link)
    assert_moments(posterior, *textbook_posterior(prior, y, A, noise.mean, noise.cov), x_units)
    assert np.isfinite(posterior.logpdf(x_units * x))
    assert evidence == pytest.approx(scaled.affine(*link).logpdf(y_units * y), abs=1e-7)
    if p_y[1].any():
        expected = stats.multivariate_normal(*p_y, allow_singular=True).logpdf(y)
        assert prior.observe(y, A, noise.mean, noise.cov)[1] == pytest.approx(expected)


@pytest.mark.parametrize(("first", "second"), list(product(KINDS, REGULAR)))
def test_product_is_the_pointwise_product_in_either_order(first, second):
    rng = np.random.default_rng(0)
    units = 10 ** rng.uniform(-9, 9, 5)
    p, q = (random_gaussian(kind, 5, rng, units) for kind in (first, second))
    x = p.sample(4, rng)
    for density, log_scale in (p.product(q), q.product(p)):
        assert_allclose(density.logpdf(x) + log_scale, p.logpdf(x) + q.logpdf(x), atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("A", [-2, np.diag([1, 0, -2, 3]), sparse.diags_array([1.0, 0, -2, 3])])
def test_diagonal_maps(kind, A):
    g = random_gaussian(kind, 4, np.random.default_rng(0))
    noise = [1, 0, 0, 2]
    p_y, dense = g.affine(A, 1, noise), A * np.eye(4) if np.isscalar(A) else A @ np.eye(4)
    assert_moments(p_y, dense @ g.mean + 1, dense @ g.cov @ dense + np.diag(noise))
    y = p_y.sample(1)[0]
    posterior, evidence = g.observe(y, A, 1, noise)
    assert_moments(posterior, *textbook_posterior(g, y, dense, 1, np.diag(noise)))
    assert p_y.is_diagonal == posterior.is_diagonal == g.is_diagonal
    assert evidence == pytest.approx(p_y.logpdf(y))


@pytest.mark.parametrize("kind", KINDS)
def test_observing_rows_one_by_one_equals_observing_them_together(kind):
    rng = np.random.default_rng(0)
    g, A, y = random_gaussian(kind, 4, rng), rng.normal(size=(30, 4)), rng.normal(size=30)
    together, evidence = g.observe(y, A, noise_precision=4)
    for row, value in zip(A, y, strict=True):
        g, step = g.observe(value, row, noise=0.25)
        evidence -= step
    assert_moments(g, together.mean, together.cov)
    assert evidence == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("variance", "noise"), [(1e8, 1), (1e20, 1), (1, 1e-20), (1e-20, 1)])
@pytest.mark.parametrize("rows", [1, 10])
def test_vague_priors_and_tiny_noise_keep_their_digits(variance, noise, rows):
    A = np.column_stack([np.ones(rows), 2000 + np.arange(rows)])
    y = 3 + np.arange(rows) / 2
    with mpmath.workdps(100):
        a, v = mpmath.matrix(A.tolist()), mpmath.matrix(y.tolist())
        cov = (mpmath.eye(2) / variance + a.T * a / noise) ** -1
        total = variance * (a * a.T) + noise * mpmath.eye(rows)
        expected = -((v.T * total**-1 * v)[0] + mpmath.log(mpmath.det(2 * mpmath.pi * total))) / 2
        mean, log_det = cov * a.T * v / noise, float(mpmath.log(mpmath.det(cov)))
    posterior, evidence = Gaussian([0, 0], variance).observe(y, A, noise=noise)
    assert_allclose(posterior.mean, np.array(mean, dtype=float).ravel(), rtol=1e-9)
    cov = np.array(cov.tolist(), dtype=float)
    scales = np.sqrt(np.outer(cov.diagonal(), cov.diagonal()))
    assert_allclose(posterior.cov / scales, cov / scales, atol=1e-9, rtol=0)
    assert posterior.log_det == pytest.approx(log_det, abs=1e-4)
    assert evidence == pytest.approx(float(expected), rel=1e-9)


def test_conditioning_in_mixed_units():
    g = Gaussian(0, [[1e-6, 0.5], [0.5, 1e6]]).condition([0], [1e-3])
    assert_allclose([g.mean[0], g.cov[0, 0]], [500, 750_000], rtol=1e-12)


def test_a_determined_coordinate_has_exactly_no_variance():
    g = Gaussian(0, [[1, 1], [1, 1]]).condition([0], [2])
    assert_allclose(g.mean, [2], rtol=1e-14)
    assert_array_equal(g.cov, [[0]])
    assert THREE.observe(5, [0, 1, 0], noise=0)[0].std[1] == 0


def test_indices_keep_their_order():
    assert_moments(THREE.condition([2, 0], [5, 0]), [15 / 7], [[13 / 7]])
    assert_moments(THREE.marginal([2, 0]), [3, 1], [[2, 1], [1, 4]])


@pytest.mark.parametrize("indices", [[-3, -1], [True, False, True], slice(0, 3, 2), range(0, 3, 2)])
def test_indices_as_numpy_takes_them(indices):
    assert_moments(THREE.marginal(indices), [1, 3], [[4, 1], [1, 2]])


def test_an_exact_observation_can_be_repeated_but_not_contradicted():
    g = Gaussian(1.7e9 + THREE.mean, THREE.cov).observe(0.1, [1, -1, 0], noise=0)[0]
    again, evidence = g.observe(0.1, [1, -1, 0], noise=0)
    assert_moments(again, g.mean, g.cov)
    assert evidence == 0
    with pytest.raises(ValueError, match="impossible"):
        g.observe(0.2, [1, -1, 0], noise=0)


def test_what_was_observed_exactly_stays_possible_despite_distant_means():
    assert Gaussian(1e9, 3).product(Gaussian(0.1, 0))[0].logpdf(0.1) == 0
    x, A = np.array([1e9 + 0.1, 0.3]), np.array([[0.7, 0.1], [0.3, -0.9]])
    assert Gaussian([1e9, 0], 1).observe(A @ x, A)[0].logpdf(x) == 0


def test_singular_densities_multiply_where_their_supports_cross():
    line, other = Gaussian(0, [[1, 1], [1, 1]]), Gaussian([2, 0], [[1, -1], [-1, 1]])
    density, log_scale = line.product(other)
    assert_moments(density, [1, 1], np.zeros((2, 2)))
    assert log_scale == pytest.approx(stats.norm(0, np.sqrt(2)).logpdf([2, 0]).sum())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Gaussian(0, np.ones((3, 3))).condition([0, 1], [1, 1.001]), "impossible"),
        (lambda: Gaussian(0, [0, 1]).condition(0, 1e-20), "impossible"),
        (lambda: THREE.observe([1, 2], [[1, 0, 0], [1, 0, 0]], noise=0), "impossible"),
        (lambda: Gaussian(0, 0).product(Gaussian(1, 0)), "supports do not meet"),
        (lambda: THREE.product(Gaussian(0, 1)), "differ in dimension"),
        (lambda: THREE.marginal([0, -3]), "more than once"),
        (lambda: THREE.marginal(3), "out of range"),
        (lambda: THREE.marginal([0.5]), "integers"),
        (lambda: THREE.marginal([]), "empty"),
        (lambda: THREE.condition([0, 1, 2], [0, 0, 0]), "every coordinate"),
        (lambda: THREE.condition([0, 1], [1]), "length 2"),
        (lambda: THREE.condition([0], [np.nan]), "values contains NaN"),
        (lambda: THREE.affine(np.ones((3, 2))), r"shape \(m, 3\)"),
        (lambda: THREE.affine(1, noise=1, noise_precision=1), "not both"),
        (lambda: THREE.affine(1, noise=-1), "noise is negative"),
        (lambda: THREE.observe(1, np.eye(3), noise=1), "y must be"),
    ],
)
def test_bad_requests_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_in_one_dimension_a_vector_maps_to_several_observations():
    posterior, _ = Gaussian(0, 1).observe([3, 3, 6], [1, 1, 1], noise=1)
    assert_allclose([posterior.mean[0], posterior.variance[0]], [3, 0.25])
