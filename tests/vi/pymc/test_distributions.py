"""Every distribution that PyMC exports, against PyMC's own log density.

Parameters and values are unconstrained variables, so that points can leave the support, or make a
parameter invalid. Each continuous distribution is also a prior, with its default transform.
"""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from probcost.vi.pymc import function
from probcost.vi.pymc.model import ModelDensity

pytestmark = [pytest.mark.pymc, pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

COV = [[1.0, 0.3], [0.3, 2.0]]
RING = 1 - np.eye(3, dtype=int)
PATH = [0.3, -0.2, 0.5, 0.1]
ODDS = [0.2, 0.3, 0.5]
normal = pm.Normal.dist


def weights(w):
    return pt.stack([w, 1 - w])


def simplex(p):
    return pt.concatenate([p, 1 - p.sum(keepdims=True)])


def symmetric(a):
    return pt.stack([a[:2], a[1:]])


def drift(x, a, s):
    return a * x, s


# For each name: a value, the valid parameters that are varied, and a function from those to the
# distribution's arguments, unless they are its arguments. A whole number is a discrete value.
SYMMETRIC = [1.0, 0.3, 2.0]
CASES = {
    "AR": (
        PATH,
        {"rho": [0.5, 0.1], "sigma": 1.2},
        lambda **p: p | {"init_dist": normal(shape=2), "steps": 2},
    ),
    "AsymmetricLaplace": (0.4, {"kappa": 1.5, "mu": 0.1, "b": 2.0}),
    "Bernoulli": (1, {"p": 0.3}),
    "Beta": (0.4, {"alpha": 2.0, "beta": 3.0}),
    "BetaBinomial": (3, {"alpha": 2.0, "beta": 3.0, "n": 5}),
    "Binomial": (5, {"n": 5, "p": 0.3}),
    "CAR": (ODDS, {"mu": ODDS, "alpha": 0.5, "tau": 2.0}, lambda **p: p | {"W": RING}),
    "Categorical": (1, {"p": ODDS[:2]}, lambda p: {"p": simplex(p)}),
    "Cauchy": (0.4, {"alpha": 0.1, "beta": 2.0}),
    "Censored": (
        0.4,
        {"s": 1.5, "lower": -1.0, "upper": 1.0},
        lambda s, **p: p | {"dist": normal(0, s)},
    ),
    "ChiSquared": (0.4, {"nu": 3.0}),
    "CustomDist": (
        0.4,
        {"s": 1.5},
        lambda s: {"args": [s], "dist": lambda s, size: pt.exp(normal(0, s, size=size))},
    ),
    "DensityDist": (
        0.4,
        {"s": 1.5},
        lambda s: {"args": [s], "logp": lambda x, s: -abs(x) / s - pt.log(s)},
    ),
    "DiracDelta": (2, {"c": 2}),
    "Dirichlet": (ODDS[:2], {"a": [1.5, 2.0, 3.0]}),
    "DirichletMultinomial": ([1, 2, 2], {"n": 5, "a": [1.5, 2.0, 3.0]}),
    "DiscreteUniform": (2, {"lower": 1, "upper": 4}),
    "DiscreteWeibull": (2, {"q": 0.6, "beta": 1.2}),
    "EulerMaruyama": (
        PATH,
        {"a": -0.5, "s": 1.2},
        lambda a, s: {
            "dt": 0.1,
            "sde_fn": drift,
            "sde_pars": (a, s),
            "init_dist": normal(),
            "steps": 3,
        },
    ),
    "ExGaussian": (0.4, {"mu": 0.1, "sigma": 1.2, "nu": 2.0}),
    "Exponential": (0.4, {"lam": 2.0}),
    "Flat": (0.4, {}),
    "GARCH11": (
        PATH,
        {"omega": 0.5, "alpha_1": 0.2, "beta_1": 0.3, "initial_vol": 1.0},
        lambda **p: p | {"steps": 3},
    ),
    "Gamma": (0.4, {"alpha": 2.0, "beta": 3.0}),
    "GaussianRandomWalk": (
        PATH,
        {"mu": 0.1, "sigma": 1.2},
        lambda **p: p | {"init_dist": normal(), "steps": 3},
    ),
    "Geometric": (2, {"p": 0.3}),
    "Gumbel": (0.4, {"mu": 0.1, "beta": 2.0}),
    "HalfCauchy": (0.4, {"beta": 2.0}),
    "HalfFlat": (0.4, {}),
    "HalfNormal": (0.4, {"sigma": 2.0}),
    "HalfStudentT": (0.4, {"nu": 3.0, "sigma": 2.0}),
    "HurdleGamma": (0.4, {"psi": 0.6, "alpha": 2.0, "beta": 3.0}),
    "HurdleLogNormal": (0.4, {"psi": 0.6, "mu": 0.1, "sigma": 1.2}),
    "HurdleNegativeBinomial": (2, {"psi": 0.6, "mu": 2.0, "alpha": 3.0}),
    "HurdlePoisson": (2, {"psi": 0.6, "mu": 2.0}),
    "HyperGeometric": (2, {"N": 10, "k": 4, "n": 5}),
    "ICAR": (ODDS, {"sigma": 1.2}, lambda **p: p | {"W": RING}),
    "Interpolated": (
        0.4,
        {},
        lambda: {"x_points": np.arange(-1.0, 2), "pdf_points": np.array(ODDS)},
    ),
    "InverseGamma": (0.4, {"alpha": 2.0, "beta": 3.0}),
    "KroneckerNormal": (
        PATH,
        {"a": SYMMETRIC, "sigma": 0.5},
        lambda a, sigma: {"mu": np.zeros(4), "covs": [symmetric(a), np.array(COV)], "sigma": sigma},
    ),
    "Kumaraswamy": (0.4, {"a": 2.0, "b": 3.0}),
    "LKJCholeskyCov": (
        SYMMETRIC,
        {"s": 1.2},
        lambda s: {"n": 2, "eta": 2.0, "sd_dist": pm.HalfNormal.dist(s), "compute_corr": False},
    ),
    "LKJCorr": (None, {}, lambda: {"n": 3, "eta": 2.0}),
    "Laplace": (0.4, {"mu": 0.1, "b": 2.0}),
    "LogNormal": (0.4, {"mu": 0.1, "sigma": 1.2}),
    "Logistic": (0.4, {"mu": 0.1, "s": 1.2}),
    "LogitNormal": (0.4, {"mu": 0.1, "sigma": 1.2}),
    "MatrixNormal": (
        COV,
        {"a": SYMMETRIC},
        lambda a: {"mu": np.zeros((2, 2)), "rowcov": symmetric(a), "colcov": np.array(COV)},
    ),
    "Mixture": (
        0.4,
        {"w": 0.3, "s": 1.2},
        lambda w, s: {"w": weights(w), "comp_dists": [normal(0, s), pm.Laplace.dist(1, 1)]},
    ),
    "Moyal": (0.4, {"mu": 0.1, "sigma": 1.2}),
    "Multinomial": ([1, 2, 2], {"n": 5, "p": ODDS[:2]}, lambda n, p: {"n": n, "p": simplex(p)}),
    "MvGaussianRandomWalk": (
        COV,
        {"a": SYMMETRIC},
        lambda a: {
            "mu": np.zeros(2),
            "cov": symmetric(a),
            "init_dist": pm.MvNormal.dist(0, np.eye(2)),
            "steps": 1,
        },
    ),
    "MvNormal": (
        ODDS[:2],
        {"mu": [0.1, 0.2], "a": SYMMETRIC},
        lambda mu, a: {"mu": mu, "cov": symmetric(a)},
    ),
    "MvStudentT": (
        ODDS[:2],
        {"nu": 3.0, "a": SYMMETRIC},
        lambda nu, a: {"nu": nu, "mu": np.zeros(2), "tau": symmetric(a)},
    ),
    "MvStudentTRandomWalk": (
        COV,
        {"nu": 3.0, "a": SYMMETRIC},
        lambda nu, a: {
            "nu": nu,
            "mu": np.zeros(2),
            "scale": symmetric(a),
            "init_dist": pm.MvNormal.dist(0, np.eye(2)),
            "steps": 1,
        },
    ),
    "NegativeBinomial": (2, {"mu": 2.0, "alpha": 3.0}),
    "Normal": (0.4, {"mu": 0.1, "sigma": 1.2}),
    "NormalMixture": (
        0.4,
        {"w": 0.3, "mu": [0.1, 1.0], "sigma": [1.2, 0.5]},
        lambda w, **p: p | {"w": weights(w)},
    ),
    "OrderedLogistic": (1, {"eta": 0.1, "cutpoints": [-0.5, 0.7]}),
    "OrderedMultinomial": ([1, 2, 2], {"eta": 0.1, "cutpoints": [-0.5, 0.7], "n": 5}),
    "OrderedProbit": (1, {"eta": 0.1, "cutpoints": [-0.5, 0.7], "sigma": 1.2}),
    "Pareto": (1.4, {"alpha": 2.0, "m": 0.8}),
    "Poisson": (2, {"mu": 2.5}),
    "PolyaGamma": (0.4, {"h": 1.5, "z": 0.3}),
    "RandomWalk": (
        PATH,
        {"b": 1.2},
        lambda b: {"innovation_dist": pm.Laplace.dist(0, b), "init_dist": normal(), "steps": 3},
    ),
    "Rice": (0.4, {"nu": 1.5, "sigma": 1.2}),
    "SkewNormal": (0.4, {"mu": 0.1, "sigma": 1.2, "alpha": 2.0}),
    "SkewStudentT": (0.4, {"a": 2.0, "b": 3.0, "mu": 0.1, "sigma": 1.2}),
    "StickBreakingWeights": (ODDS[:2], {"alpha": 2.0}, lambda **p: p | {"K": 2}),
    "StudentT": (0.4, {"nu": 3.0, "mu": 0.1, "sigma": 1.2}),
    "Triangular": (0.4, {"lower": -1.0, "c": 0.1, "upper": 1.5}),
    "Truncated": (
        0.4,
        {"a": 2.0, "lower": 0.1, "upper": 1.5},
        lambda a, **p: p | {"dist": pm.Gamma.dist(a, 1)},
    ),
    "TruncatedNormal": (0.4, {"mu": 0.1, "sigma": 1.2, "lower": -1.0, "upper": 1.5}),
    "Uniform": (0.4, {"lower": -1.0, "upper": 1.5}),
    "VonMises": (0.4, {"mu": 0.1, "kappa": 2.0}),
    "Wald": (0.4, {"mu": 1.5, "lam": 2.0, "alpha": 0.1}),
    "Weibull": (0.4, {"alpha": 2.0, "beta": 3.0}),
    "Wishart": (
        SYMMETRIC,
        {"nu": 4.0, "a": SYMMETRIC},
        lambda nu, a: {"nu": nu, "V": symmetric(a)},
    ),
    "WishartBartlett": (None, {}, lambda: {"S": np.array(COV), "nu": 4}),
    "ZeroInflatedBinomial": (0, {"psi": 0.6, "n": 5, "p": 0.3}),
    "ZeroInflatedNegativeBinomial": (0, {"psi": 0.6, "mu": 2.0, "alpha": 3.0}),
    "ZeroInflatedPoisson": (0, {"psi": 0.6, "mu": 2.0}),
    "ZeroSumNormal": (ODDS[:2], {"sigma": 1.2}, lambda **p: p | {"shape": 3}),
}
# Values that must meet a constraint exactly are built from free entries.
CONSTRAINED = {
    "Dirichlet": simplex,
    "StickBreakingWeights": simplex,
    "Wishart": symmetric,
    "ZeroSumNormal": lambda x: pt.concatenate([x, -x.sum(keepdims=True)]),
}
# Base classes, another name for LogNormal, and one whose density is random and so refused.
NO_CASE = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
NO_CASE |= {"Lognormal", "Simulator"}


@pytest.fixture(autouse=True)
def _nothing_compiles():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def test_every_distribution_has_a_case():
    assert set(pm.distributions.__all__) - NO_CASE <= set(CASES)


def free(name, valid):
    x = pm.Flat(name, shape=np.shape(valid), initval=np.array(valid, float))
    x = pm.modelcontext(None).rvs_to_values[x]  # pm.logp takes no random parameters
    return pt.round(x).astype("int64") if np.asarray(valid).dtype.kind == "i" else x


def build(name):
    """The density at a free value; and, if it is continuous, a variable with its transform."""
    value, valid, arguments = (*CASES[name], dict)[:3]
    distribution = getattr(pm, name)
    with pm.Model() as model:
        options = arguments(**{key: free(key, each) for key, each in valid.items()})
        args = options.pop("args", [])
        if value is not None:
            x = CONSTRAINED.get(name, lambda x: x)(free("value", value))
            pm.Potential("density", pm.logp(distribution.dist(*args, **options), x))
        if name == "Wishart" and pm.__version__ < "6":  # it has no transform
            return model
        if np.asarray(value).dtype.kind != "i" and not name.startswith("Hurdle"):
            fixed = arguments(**{key: pt.constant(np.array(each)) for key, each in valid.items()})
            distribution("prior", *fixed.pop("args", []), **fixed)
    return model


def pymc_density(model, starts):
    """PyMC's own function, on the flat vector."""
    logp = pm.compile(model.value_vars, model.logp(), on_unused_input="ignore")
    shapes = [start.shape for start in starts.values()]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])

    def density(x):
        try:
            return float(logp(*map(np.reshape, np.split(x, ends[:-1]), shapes)))
        except (np.linalg.LinAlgError, pm.logprob.utils.ParameterValueError):
            return -np.inf

    return density


@pytest.mark.parametrize("name", CASES)
def test_matches_pymc(name, monkeypatch):
    if name == "PolyaGamma":
        pytest.importorskip("polyagamma")
    monkeypatch.delattr(function, "compile_graph")  # falling back would hide a fault
    model, rng = build(name), np.random.default_rng(0)
    starts = model.initial_point(0)  # each call builds a function anew
    monkeypatch.setattr(model, "initial_point", lambda random_seed: starts)
    target, density = ModelDensity(model), pymc_density(model, starts)
    start, moves = target.guess, np.eye(target.dim)
    inside = start + 0.03 * rng.uniform(-1, 1, (3, target.dim))
    # Each coordinate in turn is mirrored, put at 0 and at 1, and moved far; then all move at once.
    outside = [
        inside[0] + moves * shift for shift in (-2 * start, -inside[0], 1 - inside[0], 4, -4)
    ]
    x = np.vstack([inside, *outside, start + rng.standard_normal((10, target.dim))])
    found = target.logp(x) - target._log_window(x)[0]
    expected = np.array([density(point) for point in x])
    assert np.isfinite(expected[:3]).all()
    np.testing.assert_allclose(
        np.nan_to_num(found, nan=-np.inf, neginf=-np.inf),
        np.nan_to_num(expected, nan=-np.inf, neginf=-np.inf),
        rtol=1e-6,
        atol=1e-6,
    )

    if name != "Interpolated" or target.has_grad:
        values, gradients = target.value_and_grad(x)
        np.testing.assert_allclose(values, target.logp(x), rtol=1e-9)
        for point, gradient in zip(inside, gradients, strict=False):
            step = 1e-5 * rng.standard_normal(target.dim)
            rise = (density(point + step) - density(point - step)) / 2
            assert gradient @ step == pytest.approx(rise, rel=1e-4, abs=1e-10)
        # The fit's own check has something to compare with.
        assert target._value_and_grad._interpreted(inside[0])[0] == pytest.approx(
            expected[0], abs=1e-5
        )
    target.to_variables(inside)
