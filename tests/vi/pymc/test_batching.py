"""Batched graphs against PyMC's own functions, on models that use most kinds of operation."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.linalg
import scipy.sparse
from pytensor.compile.ops import wrap_py

import probcost as pc
from probcost.vi.pymc import function
from probcost.vi.pymc import model as pymc_model
from probcost.vi.pymc.batching import batched_function

pytestmark = [pytest.mark.pymc, pytest.mark.filterwarnings("ignore::UserWarning:pymc")]

_rng = np.random.default_rng(0)
X = _rng.normal(size=(40, 3))
Y = X @ [1.0, -0.5, 0.2] + _rng.normal(size=40)
GROUP = _rng.integers(5, size=40)
COUNTS = _rng.poisson(np.exp(0.5 * X[:, 0] + 1))
CLASSES = np.digitize(Y, [-0.5, 0.5])


def linear():
    return X @ pm.Normal("beta", 0, 2, shape=3)


def logistic():
    pm.Bernoulli("y", pm.math.sigmoid(linear()), observed=Y > 0)


def probit():
    pm.Bernoulli("y", pm.math.invprobit(linear()), observed=Y > 0)


def softmax():
    logits = pt.concatenate([pt.zeros((40, 1)), X @ pm.Normal("W", shape=(3, 2))], axis=1)
    pm.Categorical("y", pm.math.softmax(logits, axis=1), observed=CLASSES)


def ordinal():
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", [-1, 1], 1, transform=ordered)
    pm.OrderedLogistic("y", linear(), cuts, observed=CLASSES, compute_p=False)


def overdispersed():
    pm.NegativeBinomial("y", pt.exp(linear() + 1), pm.Gamma("alpha", 4, 1), observed=COUNTS)


def zero_inflated():
    pm.ZeroInflatedPoisson("y", pm.Beta("psi", 2, 2), pt.exp(linear() + 1), observed=COUNTS)


def robust():
    pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=linear(), sigma=pm.HalfNormal("s"), observed=Y)


def censored():
    latent = pm.Normal.dist(linear(), pm.HalfNormal("s"))
    pm.Censored("y", latent, lower=-1, upper=1.5, observed=Y.clip(-1, 1.5))


def incomplete_functions():
    a, b = pm.HalfNormal("a"), pm.HalfNormal("b")
    pm.Censored("t", pm.StudentT.dist(a + 1), lower=None, upper=1, observed=[0.5, 1])
    pm.Potential("gamma", pt.log(pt.gammainc(a, b)) + pt.gammaincc(b, 2.0))
    pm.Potential("hypergeometric", pt.log(pt.hyp2f1(a, 2.0, a + b, 1 / (2 + b))))


def truncated():
    pm.TruncatedNormal("y", pm.Normal("mu"), pm.HalfNormal("s"), lower=-1, observed=Y[Y > -1])


def varying_slopes():
    chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=3, sd_dist=pm.Gamma.dist(5, 10))
    effects = pm.Normal("z", shape=(5, 2)) @ chol.T
    pm.Normal("y", effects[GROUP, 0] + effects[GROUP, 1] * X[:, 0], 1, observed=Y)


def multivariate():
    chol, _, _ = pm.LKJCholeskyCov("L", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", pm.Normal("mu", shape=3), chol=chol, observed=X)


def simplex():
    pm.Multinomial("y", 30, pm.Dirichlet("p", np.ones(4)), observed=[[3, 7, 15, 5], [5, 5, 16, 4]])


def zero_sum():
    pm.Normal("y", pm.ZeroSumNormal("a", shape=5)[GROUP], pm.Uniform("s", 0.1, 5), observed=Y)


def time_series():
    walk = pm.GaussianRandomWalk("walk", 0, 0.3, init_dist=pm.Normal.dist(), steps=9)
    pm.Normal("y", walk, 1, observed=Y[:10])
    pm.AR("ar", pm.Normal("rho", 0, 0.5, shape=2), init_dist=pm.Normal.dist(), observed=Y[10:])


def garch():
    alpha, beta = pm.Uniform("alpha", 0, 0.5), pm.Uniform("beta", 0, 0.5)
    pm.GARCH11("y", pm.HalfNormal("omega"), alpha, beta, 1.0, observed=Y)


def scan_with_taps():
    a = pm.Normal("a", 0, 0.3, shape=2)

    def step(x, older, newer, a):
        state = a[0] * newer + a[1] * pt.tanh(older) + x
        return state, state**2

    states, squares = pytensor.scan(
        step,
        sequences=[pt.as_tensor(X[:, 0])],
        outputs_info=[{"initial": pm.Normal("first", shape=2), "taps": [-2, -1]}, None],
        non_sequences=[a],
        return_updates=False,
    )
    pm.Normal("y", states, pt.sqrt(1 + 0.1 * squares), observed=Y)


def gaussian_process():
    cov = pm.HalfNormal("a") ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("l", 4, 4))
    pm.gp.Marginal(cov_func=cov).marginal_likelihood("y", X[:, :1], Y, pm.HalfNormal("s"))


def general_algebra():
    matrix = pt.eye(3) * 3 + pt.diag(pm.HalfNormal("d", shape=3)) + 0.5
    pm.Potential("volume", -pt.log(pt.linalg.det(matrix)))
    pm.Normal("y", X @ pt.linalg.solve(matrix, pm.Normal("b", shape=3)), 1, observed=Y)


def sparse_design():
    design = pytensor.sparse.as_sparse_variable(scipy.sparse.csr_matrix(np.eye(5)[GROUP]))
    mean = pytensor.sparse.structured_dot(design, pm.Normal("a", shape=(5, 1)))
    pm.Normal("y", mean[:, 0], 1, observed=Y)


def imputed():
    pm.Normal("y", pm.Normal("mu"), 1, observed=np.where(GROUP == 0, np.nan, Y))


def untaken_branch():
    x = pm.Normal("x")
    pm.Normal("y", pt.switch(x > 0, x * pt.sqrt(x), 0), 1, observed=Y[:3])


def shape_from_values():
    x = pm.Normal("x", 1, 1, shape=3)
    pm.Potential("penalty", -(x[x < 0] ** 2).sum())


def black_box():
    @wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])
    def predict(beta):
        return X @ beta

    pm.Normal("y", predict(pt.specify_shape(pm.Normal("beta", shape=3), 3)), 1, observed=Y)


def build(define):
    with pm.Model() as model:
        define()
    return model


BATCHED = [
    logistic,
    probit,
    softmax,
    ordinal,
    overdispersed,
    zero_inflated,
    robust,
    censored,
    incomplete_functions,
    truncated,
    varying_slopes,
    multivariate,
    simplex,
    zero_sum,
    time_series,
    garch,
    scan_with_taps,
    gaussian_process,
    general_algebra,
    sparse_design,
    imputed,
    untaken_branch,
]


def assert_matches_pymc(model):
    """Values against PyMC's Python backend, and gradients against differences of those values."""
    target = pymc_model.ModelDensity(model)
    logp = model.compile_fn(model.logp(), mode="FAST_COMPILE")
    start = model.initial_point()
    shapes = {v.name: start[v.name].shape for v in model.value_vars}
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])

    def expected(x):
        parts = zip(shapes.items(), np.split(x, ends[:-1]), strict=True)
        return logp({name: part.reshape(shape) for (name, shape), part in parts})

    x, directions = np.random.default_rng(1).normal(0, 0.5, size=(2, 50, target.dim))
    values, gradients = target.value_and_grad(x)
    np.testing.assert_allclose(target.logp(x), values, rtol=1e-12)
    np.testing.assert_allclose(target.value_and_grad(x[:1])[1], gradients[:1], rtol=1e-9)
    for i in (0, 49):
        step = 1e-6 * directions[i]
        assert values[i] == pytest.approx(expected(x[i]), rel=1e-7)
        rise = (expected(x[i] + step) - expected(x[i] - step)) / 2
        assert gradients[i] @ step == pytest.approx(rise, rel=1e-4)
    assert np.isfinite(gradients).all()
    # The fit's own check has something to compare with.
    np.testing.assert_allclose(target._value_and_grad._interpreted(x[0])[0], values[0], rtol=1e-6)


@pytest.mark.parametrize("define", BATCHED)
def test_matches_pymc_without_compiling(define, monkeypatch):
    monkeypatch.delattr(function, "compile_graph")
    assert_matches_pymc(build(define))


def test_compiles_when_shapes_depend_on_values():
    assert_matches_pymc(build(shape_from_values))


def test_a_black_box_is_differenced():
    fit = pc.fit_vi(build(black_box))
    posterior, _ = pc.Gaussian(np.zeros(3), 1.0).observe(Y, X, noise=1.0)
    assert fit.n_gradients == 0
    assert pc.divergences.kl(fit.q, posterior) < 1e-8


def test_an_invalid_parameter_spoils_only_its_own_point():
    with pm.Model() as model:
        rho = pm.Normal("rho")
        pm.MvNormal("y", [0, 0], pt.eye(2) + rho * (1 - np.eye(2)), observed=X[:3, :2])
    values = pymc_model.ModelDensity(model).logp([[0.5], [2], [-0.5], [0], [-3]])
    assert np.isfinite(values).tolist() == [True, False, True, True, False]


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("structure", ["gen", "sym", "pos", "tridiagonal"])
def test_a_solve_reads_only_the_entries_that_its_structure_names(structure, lower):
    a, b, options = pt.matrix(), X[0], {"assume_a": structure, "lower": lower}
    matrices = np.random.default_rng(0).random((4, 3, 3)) + 3 * np.eye(3)
    solve = batched_function([a], [pt.linalg.solve(a, b, **options)], matrices[:1])
    expected = [scipy.linalg.solve(matrix, b, **options) for matrix in matrices]
    np.testing.assert_allclose(solve(matrices)[0], expected)
