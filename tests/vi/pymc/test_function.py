"""Graphs on which a batched evaluation could differ from PyTensor's, and the check for that."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Op
from pytensor.tensor.extra_ops import CumOp

import probcost as pc
from probcost.vi.pymc import function
from probcost.vi.pymc.batching import elementwise
from probcost.vi.pymc.function import GraphFunction

pytestmark = pytest.mark.pymc

DATA = pt.as_tensor(np.linspace(-2, 2, 300))


@pytest.fixture(autouse=True)
def _python_backend():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


class Solve(Op):
    itypes = otypes = (pt.dvector,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = 2 * inputs[0]


class Backwards(CumOp):
    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.cumsum(inputs[0][::-1])


class Softplus(ps.UnaryScalarOp):
    def output_types(self, types):
        return types

    def impl(self, x):
        return 3 * x


def count_above(x):
    return DATA[x < DATA].shape[0]


def in_an_inner_graph(x):
    t = pt.dscalar()
    return OpFromGraph([t], [DATA[t < DATA]])(x[0]).shape[0]


FIXED_SHAPES = {
    "stacked booleans": lambda x: pt.stack([x[0] > 0, x[1] > 0, x[2] > 0]),
    "joined booleans": lambda x: pt.concatenate([x > 0, x < 0.5]),
    "joined bytes": lambda x: pt.concatenate([(x[0] > DATA).astype("int8"), x.astype("int8")]),
    "repeated booleans": lambda x: pt.repeat(x > 0, 2),
    "tiled booleans": lambda x: pt.alloc(x > 0, 2, 3),
    "set booleans": lambda x: (x > 0)[1:].set(x[:2] < 0),
    "set from another type": lambda x: pt.zeros(4)[:3].set(x > 0),
    "incremented bytes": lambda x: (x > 0).astype("int8")[[0, 0]].inc((x[1:] > 0).astype("int8")),
    "running count": lambda x: pt.cumsum((x > 0).astype("int8")) + np.int64(1),
    "sum of booleans": lambda x: (x > 0).sum(),
    "truncation": lambda x: (3 * x).astype("int32") // 2,
    "varying index": lambda x: DATA[pt.argmax(x)] + x[pt.argsort(x)],
    "modulus": lambda x: abs(x[0] + 1j * x[1]),
    "phase": lambda x: pt.angle(x[0] + 1j * x[1]) + pt.imag(pt.exp(1j * x[2])),
    "many terms": lambda x: pt.add(*[x[0] ** k for k in range(30)]),
    "a familiar name": lambda x: Solve()(x),
    "a subclass": lambda x: Backwards(axis=0)(x),
    "a familiar scalar name": lambda x: pt.elemwise.Elemwise(Softplus())(x),
}
VARYING_SHAPES = {
    "a mask's length": lambda x: count_above(x[0]),
    "a mask's mean": lambda x: pt.ones_like(DATA[x[0] < DATA]).sum(),
    "a range": lambda x: pt.arange(pt.ceil(3 * abs(x[0]))).size,
    "distinct values": lambda x: pt.unique(pt.round(x)).size,
    "an inner graph": in_an_inner_graph,
}


def assert_matches_pytensor(graph):
    x, points = pt.vector(shape=(3,)), np.random.default_rng(0).normal(size=(20, 3))
    points[0] = 0  # the example, so that the check has nothing to find
    expected = np.array([*map(pytensor.function([x], graph(x)), points)])
    (found,) = GraphFunction(x, [graph(x)], points[0])(points)
    np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("name", FIXED_SHAPES)
def test_rules_match_pytensor(name, monkeypatch):
    monkeypatch.delattr(function, "compile_graph")
    assert_matches_pytensor(FIXED_SHAPES[name])


@pytest.mark.parametrize("name", VARYING_SHAPES)
def test_shapes_that_depend_on_values_are_noticed(name):
    assert_matches_pytensor(VARYING_SHAPES[name])


@pytest.mark.parametrize(
    "wrong",
    [lambda x: 0 * x, lambda x: np.minimum(np.logaddexp(0, x), 3)],
    ids=["everywhere", "only at the posterior"],
)
def test_a_wrong_rule_does_not_reach_the_fit(wrong, monkeypatch):
    with pm.Model() as model:
        mean = pm.Deterministic("mean", pt.softplus(pm.Normal("a", 0, 5)))
        pm.Normal("y", mean, 0.1, observed=20.0)
    monkeypatch.setitem(elementwise._SCALAR_FUNCTIONS, "Softplus", wrong)
    fit = pc.fit_vi(model)
    assert fit.q.mean == pytest.approx(20 / (1 + 0.01 / 25), abs=1e-3)
    draws = fit.sample(10)
    np.testing.assert_allclose(draws["mean"], np.logaddexp(0, draws["a"]))


def test_a_wrong_rule_does_not_reach_the_gradient(monkeypatch):
    with pm.Model() as model:
        pm.Potential("gamma", -pt.gammaln(pt.exp(pm.Normal("a"))))
    right = pc.fit_vi(model)
    monkeypatch.setitem(elementwise._SCALAR_FUNCTIONS, "Psi", np.log)
    assert pc.fit_vi(model).q.mean == pytest.approx(right.q.mean, abs=0.02)


def test_single_precision_is_no_reason_to_compile(monkeypatch):
    monkeypatch.delattr(function, "compile_graph")
    x = np.linspace(70, 130, 400)
    y = 25 + 0.6 * x + np.random.default_rng(0).normal(0, 18, 400)
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x.astype("float32"), 18, observed=y)
        fit = pc.fit_vi(model)
    assert fit.q.mean == pytest.approx(np.polyfit(x, y, 1)[::-1], rel=1e-3)
