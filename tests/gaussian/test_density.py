"""Construction, densities and draws."""

import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from probcost import Gaussian

COV = np.array([[4.0, 2, 1], [2, 3, 1], [1, 1, 2]])
LOADINGS = np.array([[1.0, -2, 0.5, 3, 1]]).T
SINGULAR = np.array([[1.0, 2, 3], [2, 5, 7], [3, 7, 10]])

FORMS = {
    "scalar": (Gaussian([1, 2], 3), 3 * np.eye(2)),
    "variances": (Gaussian(1, [1, 4]), np.diag([1.0, 4])),
    "fixed coordinate": (Gaussian([1, 2, 3], [1, 0, 4]), np.diag([1.0, 0, 4])),
    "matrix": (Gaussian([1, 2, 3], COV), COV),
    "singular": (Gaussian([1, 2, 3], SINGULAR), SINGULAR),
    "precision": (Gaussian.from_precision([1, 2, 3], np.linalg.inv(COV)), COV),
    "cholesky": (Gaussian.from_factor(1, np.linalg.cholesky(COV)), COV),
    "wide factor": (Gaussian.from_factor(1, COV[:2]), COV[:2] @ COV[:2].T),
    "tall factor": (Gaussian.from_factor(1, LOADINGS), LOADINGS @ LOADINGS.T),
    "low rank": (Gaussian.from_factor(1, LOADINGS, 2), LOADINGS @ LOADINGS.T + 2 * np.eye(5)),
    "rounded": (Gaussian.from_rounded(1, COV, 10), COV),
}
every_form = pytest.mark.parametrize(("g", "cov"), FORMS.values(), ids=FORMS)


@every_form
def test_agrees_with_scipy(g, cov):
    reference = stats.multivariate_normal(g.mean, cov, allow_singular=True)
    x = g.sample(5)
    assert_allclose(g.cov, cov, atol=1e-13)
    assert_allclose(g.factor @ g.factor.T, cov, atol=1e-13)
    assert_allclose(g.std**2, cov.diagonal())
    assert_allclose(g.logpdf(x), reference.logpdf(x), rtol=1e-11)
    assert g.pdf(x[0]) == pytest.approx(reference.pdf(x[0]))
    assert g.entropy() == pytest.approx(reference.entropy())
    assert g.rank == np.linalg.matrix_rank(cov)
    if g.rank == g.dim:
        assert_allclose(g.precision @ cov, np.eye(g.dim), atol=1e-13)


@every_form
def test_draws_have_the_mean_and_covariance(g, cov):
    n = 20_000
    x, variances = g.sample(n, rng=1) - g.mean, cov.diagonal()
    assert np.all(np.abs(x.mean(axis=0)) <= 4.5 * np.sqrt(variances / n))
    stderr = np.sqrt((np.outer(variances, variances) + cov**2) / n)
    assert np.all(np.abs(x.T @ x / n - cov) <= 4.5 * stderr)


@every_form
def test_whiten_undoes_unwhiten(g, cov):
    z = np.random.default_rng(0).normal(size=(4, g.dim))
    x = g.unwhiten(z)
    assert_allclose(x, g.mean + z[:, : g.rank] @ g.factor.T)
    assert_allclose(g.whiten(x), z[:, : g.rank])
    assert_allclose(g.unwhiten(g.whiten(x[0])), x[0])


@every_form
def test_is_immutable_even_after_pickling(g, cov):
    copy = pickle.loads(pickle.dumps(g))
    assert_array_equal(copy.sample(2), g.sample(2))
    for name in ("mean", "cov", "std", "variance", "factor"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(copy, name)[0] = 1
        with pytest.raises(AttributeError, match="immutable"):
            setattr(g, name, 1)


@pytest.mark.parametrize("build", [Gaussian, Gaussian.from_precision, Gaussian.from_factor])
@pytest.mark.parametrize("order", "CF")
def test_neither_changes_nor_keeps_its_inputs(build, order):
    mean, matrix, x = np.ones(3), COV.copy(order), np.ones((4, 3), order=order)
    g = build(mean, matrix)
    g.logpdf(x), g.whiten(x), g.unwhiten(x), g.observe(mean, matrix, mean, matrix)
    assert (x == 1).all()
    assert (mean == 1).all()
    assert_array_equal(matrix, COV)
    mean[:], matrix[:] = 0, 0
    assert_array_equal(g.cov, build(1, COV).cov)
    assert_array_equal(g.mean, 1)


@pytest.mark.parametrize("convert", [np.float32, np.uint8, np.ndarray.tolist, pd.DataFrame])
def test_types_do_not_matter(convert):
    assert_array_equal(Gaussian(1, convert(COV)).logpdf(convert(COV)), Gaussian(1, COV).logpdf(COV))


def test_one_dimension_takes_scalars_and_vectors():
    g, reference = Gaussian(1, 4), stats.norm(1, 2)
    assert g.logpdf(3) == g.logpdf([3]) == pytest.approx(reference.logpdf(3))
    assert_allclose(g.logpdf([1, 2, 3]), reference.logpdf([1, 2, 3]))


@pytest.mark.parametrize("dim", [1, 3, 40])
def test_many_points_match_one_at_a_time(dim):
    g = Gaussian(1, np.eye(dim) + 1)
    x = g.sample(10_001)
    assert_allclose(g.logpdf(x)[::1000], [g.logpdf(point) for point in x[::1000]])
    assert g.logpdf(g.sample(0)).shape == (0,)


def test_mixed_units():
    g = Gaussian(0, [[1e-6, 0.5], [0.5, 1e6]])
    assert g.logpdf([1e-3, 1e3]) == pytest.approx(-2.36070269685, rel=1e-10)


def test_singular_density_lives_on_the_support():
    g = Gaussian(0, [[1, 1], [1, 1]])
    assert g.logpdf([1, 1]) == pytest.approx(-1.765512123485, rel=1e-11)
    assert g.logpdf([1, 0]) == g.logpdf([1, 1 + 1e-5]) == -np.inf
    with pytest.raises(ValueError, match="singular"):
        _ = g.precision


def test_a_point_mass():
    g = Gaussian([1, 2], 0)
    assert_array_equal(g.sample(2), [[1, 2], [1, 2]])
    assert_array_equal(g.logpdf([[1, 2], [1, 2.001]]), [0, -np.inf])


def test_a_correlation_near_one_is_not_singular():
    gap = 2.0**-40
    g = Gaussian(0, [[1, 1 - gap], [1 - gap, 1]])
    assert g.log_det == pytest.approx(np.log(gap * (2 - gap)))


@pytest.mark.parametrize("seed", range(40))
def test_rank_support_and_volume_in_any_units(seed):
    rng = np.random.default_rng(seed)
    dim = rng.integers(2, 12)
    rank, units = rng.integers(1, dim + 1), 10 ** rng.uniform(-12, 12, dim)
    factor = units[:, None] * rng.normal(size=(dim, rank))
    mean = 1e4 * units
    with mpmath.workdps(400):
        exact = mpmath.matrix(factor.tolist())
        log_det = float(mpmath.log(mpmath.det(exact.T * exact)))
    z = rng.normal(size=rank)
    for g in (Gaussian(mean, factor @ factor.T), Gaussian.from_factor(mean, factor)):
        assert g.rank == rank
        expected = stats.norm.logpdf(z).sum() - log_det / 2
        assert g.logpdf(mean + factor @ z) == pytest.approx(expected, abs=1e-6)
        assert np.isfinite(g.logpdf(mean + units * rng.normal(size=dim))) == (rank == dim)


def test_a_singular_float32_covariance_is_accepted():
    factor = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    assert Gaussian(0, factor @ factor.T).rank == 3


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("noise", [1e-14, 1e-10, 1e-2])
def test_a_posterior_spoilt_by_rounding_still_samples(scale, noise):
    t = np.linspace(0, 1, 81)
    prior = scale * np.exp(-8 * np.subtract.outer(t, t) ** 2)
    seen = prior[::4, ::4] + scale * noise * np.eye(21)
    cov = prior - prior[:, ::4] @ np.linalg.solve(seen, prior[::4])
    g = Gaussian.from_rounded(np.sqrt(scale) * t, cov, scale)
    assert_allclose(g.factor @ g.factor.T, cov, atol=1e-11 * scale, rtol=0)
    assert np.isfinite(g.logpdf(g.sample(20))).all()


def test_from_rounded_clips_negative_eigenvalues():
    g = Gaussian.from_rounded(0, [[1, 1.001], [1.001, 1]], 1)
    assert_allclose(g.factor @ g.factor.T, np.full((2, 2), 1.0005))
    assert_array_equal(Gaussian.from_rounded(3, [[-1e-17]], 1).sample(1), [[3]])


def test_structured_covariances_never_build_a_matrix():
    dim = 5000
    loadings = np.random.default_rng(0).normal(size=(dim, 4))
    tracemalloc.start()
    diagonal, low_rank = Gaussian(0, np.ones(dim)), Gaussian.from_factor(0, loadings, 1)
    for g in (diagonal, low_rank):
        g.logpdf(g.sample(2)), g.entropy(), g.whiten(g.std), repr(g)
        g.marginal(slice(1, None)).entropy(), g.condition([0], [1]).entropy()
        g.affine(loadings.T, noise=1).entropy()
    diagonal.product(diagonal), diagonal.affine(2, 1, 1), diagonal.observe(np.ones(dim), 2, noise=1)
    Gaussian(np.zeros(4), 1).observe(np.ones(dim), loadings, noise=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * dim * 8


def test_asymmetry_of_one_rounding_unit_is_accepted():
    g = Gaussian(0, [[2, 1.5], [np.nextafter(1.5, 2), 2]])
    assert_array_equal(g.cov, g.cov.T)


@every_form
def test_infinite_points_have_no_density_and_nan_is_refused(g, cov):
    assert g.logpdf(np.full(g.dim, np.inf)) == g.logpdf(np.full(g.dim, 1e300)) == -np.inf
    for column in range(g.dim):
        x = g.sample(3)
        x[1, column] = np.nan
        with pytest.raises(ValueError, match=f"NaN at row 1, column {column}"):
            g.logpdf(x)


@pytest.mark.parametrize(
    ("mean", "cov", "cause"),
    [
        (0, [[2, 1.5], [0, 2]], "not symmetric"),
        (0, [[2, 0], [1.5, 2]], "not symmetric"),
        (0, [[1e-20, 1e-21], [0, 1e-20]], "not symmetric"),
        (0, [[1, 2], [2, 1]], "not positive semidefinite"),
        (0, [[1e-12, 1.001], [1.001, 1e12]], "not positive semidefinite"),
        (0, [[0, 1e-9], [1e-9, 1]], "not positive semidefinite"),
        (0, [[1, 1, 1], [1, 1, -1], [1, -1, 1]], "not positive semidefinite"),
        (0, [1, -1e-30], "negative.*coordinate 1"),
        (0, [[1, 0], [0, -1]], "negative.*coordinate 1"),
        (0, [[1, np.nan], [np.nan, 1]], "cov contains NaN"),
        (0, [[np.inf, 1], [1, 1]], "cov contains infinity"),
        (0, [[1, np.inf], [np.inf, 1]], "cov contains infinity"),
        (0, 1j, "real numbers"),
        ([0, np.inf], 1, "mean contains infinity"),
        ([0, 0], COV, "2 x 2"),
        ([0], [1, 1], "length 1"),
        ([[0, 0]], 1, "mean must be"),
        ([], 1, "non-empty"),
        (0, np.ones((2, 3)), "square"),
    ],
)
def test_bad_parameters_are_refused(mean, cov, cause):
    with pytest.raises(ValueError, match=cause):
        Gaussian(mean, cov)


@pytest.mark.parametrize("precision", [0, [1, 0], [[1, 1], [1, 1]]])
def test_a_singular_precision_is_refused(precision):
    with pytest.raises(ValueError, match="infinite variance"):
        Gaussian.from_precision(0, precision)


@pytest.mark.parametrize("x", [1.0, np.ones((3, 1)), np.ones(2), np.ones((2, 2, 3))])
def test_points_are_not_broadcast(x):
    with pytest.raises(ValueError, match="must have shape"):
        Gaussian(0, COV).logpdf(x)


@pytest.mark.parametrize("lengths", [[1, 2], [1e3, 2e3], [1e-3, 1e3], [1, 0], [1e-170, 1e-170]])
def test_loadings_of_any_condition(lengths):
    rng = np.random.default_rng(0)
    loadings, x = rng.normal(size=(9, 2)) * lengths, rng.normal(size=(4, 9))
    dense = Gaussian.from_factor(0, np.hstack([loadings, np.eye(9)]))
    assert_allclose(Gaussian.from_factor(0, loadings, 1).logpdf(x), dense.logpdf(x), rtol=1e-11)
