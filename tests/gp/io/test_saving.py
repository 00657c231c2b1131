"""A saved model comes back whole, and predicts the same to the last bit."""

import datetime
import enum
import json
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import probcost as pc
from probcost.gp.solvers.exact import ExactPosterior
from probcost.kernels import RBF, Linear, Matern, Periodic, Radial
from probcost.kernels.log_matern import LogMatern
from probcost.solvers import Inducing, Neighbors
from tests.gp.io.saved.samples import (
    CASES,
    NEW,
    answers,
    baseline,
    fitted,
    frame,
    observations,
    of_version_2,
)
from tests.gp.problems import Cauchy, sine, table

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gp"


@pytest.fixture
def reloaded(path):
    def through_a_file(gp, **code):
        gp.save(path)
        return pc.load(path, **code)

    return through_a_file


def everything(gp, X):
    yield from (gp.theta_, gp.log_marginal_likelihood_value_, gp.jitter_, gp.predict(X))
    yield from gp.log_marginal_likelihood(gp.theta_ + 0.1, eval_gradient=True)
    if isinstance(gp, pc.GPClassifier):
        yield from (gp.classes_, gp.predict_proba(X), *gp.predict_latent(X))
        return
    yield from (gp.noise_, gp.sample_y(X, 2), *gp.predict(X, return_std=True), *gp.loo())
    yield from (*gp.predict(X, return_cov=True), *gp.predict_gradient(X))


def assert_same(loaded, gp, X):
    assert type(loaded) is type(gp)
    assert loaded.summary() == gp.summary()
    assert repr(loaded) == repr(gp)
    for found, expected in zip(everything(loaded, X), everything(gp, X), strict=True):
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("solver", "likelihood"), CASES)
def test_a_loaded_model_is_the_same_to_the_last_bit(solver, likelihood, reloaded):
    gp = fitted(solver, likelihood, rows=70)
    assert_same(loaded := reloaded(gp), gp, NEW)
    if isinstance(gp, pc.GPRegressor):
        for rows in (1, 9):
            more = observations(likelihood, rows, seed=rows)
            assert_same(loaded.update(*more), gp.update(*more), NEW)
            assert_same(loaded := reloaded(loaded), gp, NEW)


@pytest.mark.parametrize(
    ("solver", "likelihood"),
    [("exact", "gaussian"), ("neighbors", "gaussian"), ("state_space", "bernoulli")],
)
def test_an_average_is_the_same_to_the_last_bit(solver, likelihood, reloaded):
    gp = fitted(solver, likelihood, rows=16, average=True)
    assert_same(reloaded(gp), gp, NEW)


def test_a_kernel_that_a_search_found_is_kept(reloaded):
    gp = pc.GPRegressor("auto").fit(*sine(30, cycles=3))
    assert_same(reloaded(gp), gp, NEW)


@pytest.mark.parametrize(
    "solver", ["exact", Inducing(), Inducing(40, False), Neighbors(6)], ids=repr
)
def test_several_columns_and_outputs_with_slopes_and_known_noise(solver, reloaded):
    X, y = table(130)
    X, Y = np.asfortranarray(X[:, :2]), np.column_stack([y - X[:, 2] / 2, X[:, 1] ** 2 / 9 + y])
    gp = pc.GPRegressor(RBF(), mean="linear", solver=solver)
    gp.fit(X[:120], Y[:120], y_var=np.linspace(0, 0.02, 120))
    assert_same(reloaded(gp), gp, X[:5] + 0.1)
    assert_same(reloaded(gp.update(X[120:] / 2, Y[120:])), gp, X[:5] + 0.1)


@pytest.mark.parametrize("solver", ["exact", "inducing", "state_space", "neighbors"])
def test_jitter_that_grew_with_the_rows_is_kept(solver, reloaded):
    x = np.linspace(0, 1, 30)
    gp = pc.GPRegressor(Matern(lengthscale=0.3), pc.Fixed(0), solver=solver, optimize=False)
    gp.fit(x[::2], np.sin(x[::2])).update(x[1::2], np.sin(x[1::2]))
    assert gp.jitter_ > 0
    assert_same(reloaded(gp), gp, NEW)


def test_loading_repeats_only_the_latest_of_many_updates(reloaded, monkeypatch):
    x, y = sine(90)
    gp = pc.GPRegressor(optimize=False).fit(x[:5], y[:5])
    for row in range(5, 90):
        gp.update(x[[row]], y[[row]])
    whole = pc.GPRegressor(gp.kernel_, gp.noise_, optimize=False).fit(x, y)
    assert_allclose(gp.predict(NEW, True), whole.predict(NEW, True), rtol=1e-9)
    calls, extended = [], ExactPosterior.extended
    monkeypatch.setattr(ExactPosterior, "extended", lambda *x: calls.append(1) or extended(*x))
    assert_same(reloaded(gp), gp, NEW)
    assert 0 < len(calls) <= 32


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(("solver", "likelihood"), CASES)
def test_files_of_every_format_open(solver, likelihood, version):
    name = f"{solver}-{likelihood}"
    gp = pc.load(SAVED / version / f"{name}.gp")
    expected = json.loads((SAVED / version / "expected.json").read_text())[name]
    assert gp.solver_ == solver
    for found, stored in zip(answers(gp), expected, strict=True):
        assert_allclose(found, stored, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_table_of_every_format_opens(version):
    gp = pc.load(SAVED / version / "table.gp", [Cauchy], mean=baseline)
    expected = json.loads((SAVED / version / "expected.json").read_text())["table"]
    assert_allclose(gp.predict(frame(NEW), return_std=True), expected, rtol=1e-5, atol=1e-6)
    assert gp.kernel.left.lengthscale == pc.Fixed(datetime.timedelta(300))
    assert isinstance(gp.random_state, np.random.Generator)
    assert "Output 'down'" in gp.summary()
    assert "counted once: 2." in gp.summary()


def test_a_file_grows_linearly_and_loading_repeats_no_choice(path, monkeypatch):
    x, y = sine(300)
    for solver in ("exact", Inducing(12), Neighbors(5)):
        pc.GPRegressor(RBF(lengthscale=0.3), 0.01, solver=solver, optimize=False).fit(x, y).save(
            path
        )
        assert path.stat().st_size < 6 * 8 * len(x) + 5000  # six numbers a row, and the description
        with monkeypatch.context() as patch:
            for name in ("fitting.Optimiser", "solvers.inducing.solver.choose"):
                patch.delattr(f"probcost.gp.{name}")
            patch.delattr("probcost.gp.solvers.inducing.solver.move")
            patch.delattr("probcost.gp.solvers.neighbors.predictor.Predictor.log_scores")
            assert_allclose(pc.load(path).predict([0.25]), 1, atol=0.1)


def test_a_table_with_dates_labels_and_repeats(reloaded):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "day": pd.date_range("2020-01-01", periods=40, tz="Europe/Paris"),
            "site": rng.choice(["Zürich", '<b>"'], 40),
            "open": rng.random(40) < 0.5,
            "band": pd.cut(rng.random(40), 3),
        }
    )
    y = pd.Series(np.sin(np.arange(40) * 2 * np.pi / 7) + rng.normal(0, 0.1, 40), name="sales")
    week = Periodic(period=pc.Fixed(pd.Timedelta(days=7)), columns=["day"])
    line = Linear(center=datetime.date(2020, 1, 9))
    kernel = week + line + Matern(nu=1.5, lengthscale=[datetime.timedelta(30)], columns="day")
    gp = pc.GPRegressor(kernel).fit(pd.concat([X, X[:3]]), pd.concat([y, y[:3]]))
    assert "counted once: 3." in gp.summary()
    loaded = reloaded(gp.update(X[:1].assign(site="new"), y[:1]))
    assert loaded.feature_names_in_.tolist() == [*X.columns]
    assert loaded.summary() == gp.summary()
    shuffled = X.iloc[::-3, ::-1].assign(site=["new", "Zürich"] * 7)
    assert_array_equal(loaded.predict(shuffled, True), gp.predict(shuffled, True))
    assert_array_equal(loaded.fit(X, y).theta_, gp.fit(X, y).theta_)


class Grade(enum.IntEnum):
    LOW, HIGH = 1, 2


LABELS = {
    "text": ["a", "é\n"],
    "objects": np.array(["a", "b"], dtype=object),
    "bytes": np.array([b"\xff", b"b"]),
    "booleans": [False, True],
    "small integers": np.array([3, 7], dtype=np.int8),
    "huge integers": [10**30, 10**31],
    "floats": np.array([0.1, 2], dtype=np.float32),
    "dates": [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    "numpy dates": np.array(["2020-01", "2021-01"], dtype="datetime64[M]"),
    "zoned times": pd.date_range("2020", periods=2, tz="Asia/Tokyo"),
    "times": [datetime.time(1), datetime.time(2, 30)],
    "periods": pd.period_range("2020Q1", periods=2, freq="Q"),
    "intervals": pd.cut([1.0, 2.0], 2),
    "decimals": [Decimal("1.10"), Decimal(2)],
    "uuids": [UUID(int=1), UUID(int=2)],
    "enums": np.array([*Grade], dtype=object),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_of_any_ordinary_type(labels, reloaded):
    y = np.asarray(labels).repeat(4)
    X = pd.DataFrame({"x": np.arange(8.0), ("a", 1): pd.Series([*y]).astype("category")})
    gp = pc.GPClassifier(optimize=False).fit(X, y)
    loaded = reloaded(gp)
    assert_array_equal(loaded.predict(X), y, strict=True)
    assert_array_equal(loaded.predict_proba(X[::-1]), gp.predict_proba(X[::-1]))


@pytest.mark.parametrize(
    "make",
    [np.random.default_rng, lambda seed: np.random.Generator(np.random.Philox(seed))],
    ids=["PCG64", "Philox"],
)
def test_a_generator_carries_on_where_it_was(make, reloaded):
    gp = pc.GPRegressor(random_state=make(5)).fit(*sine(20))
    ours, theirs = gp.random_state, reloaded(gp).random_state
    assert (theirs.random(), theirs.spawn(1)[0].random()) == (
        ours.random(),
        ours.spawn(1)[0].random(),
    )


def test_settings_come_back_as_they_were_given(reloaded):
    points, seed = np.linspace(0, 1, 12), np.random.RandomState(3)
    kernel = 2.0 * RBF(lengthscale=pc.Fixed((0.3,)), variance=np.float32(0.5), columns=range(1))
    gp = pc.GPRegressor(kernel, pc.Fixed(0.01), 1, solver=Inducing(points, False), n_jobs=1)
    loaded = reloaded(gp.fit(*sine(20)).set_params(random_state=seed, progress=False))
    assert loaded.random_state.randn() == seed.randn()
    for model in (gp, loaded):
        model.set_params(random_state=None)
    assert repr(clone(loaded).get_params()) == repr(gp.get_params())


def test_the_fit_is_saved_even_if_its_kernel_was_changed_since(reloaded):
    gp = pc.GPRegressor(Matern()).fit(*sine(20)).set_params(kernel__nu=0.5)
    assert_array_equal(reloaded(gp).predict(NEW, True), gp.predict(NEW, True))


@dataclass(kw_only=True, eq=False, repr=False)
class Power(Radial):
    tail: Any = None
    root: int = 1

    shapes = ("tail",)

    def profile(self, r2):
        return (1 + r2 ** (1 / self.root)) ** -self.tail


class OwnLeaf(LogMatern):
    pass


def test_own_kernels_are_passed_to_load(path):
    x, y = sine(20)
    gp = pc.GPRegressor(Power(root=2) + Cauchy() * OwnLeaf(), optimize=False).fit(x + 1, y)
    gp.save(path)
    assert_same(pc.load(path, [Cauchy, OwnLeaf, Power]), gp, NEW + 1)
    with pytest.raises(ValueError, match=r"kernels=\[Cauchy\]"):
        pc.load(path, [Power, OwnLeaf])
    with pytest.raises(TypeError, match="list of kernel classes"):
        pc.load(path, [Cauchy()])
    with pytest.raises(ValueError, match="other values than it did"):
        pc.load(path, [Power, OwnLeaf, type("Cauchy", (RBF,), {})])
    with pytest.raises(ValueError, match=r"kernel fails.*ZeroDivision"):
        pc.load(path, [Power, OwnLeaf, type("Cauchy", (RBF,), {"profile": lambda *_: 1 / 0})])
    with pytest.raises(ValueError, match="Power does not take"):
        pc.load(path, [Cauchy, OwnLeaf, type("Power", (RBF,), {})])


def test_an_own_kernel_is_not_mistaken_for_ours_of_the_same_name(path):
    own = type("RBF", (Cauchy,), {})
    gp = pc.GPRegressor(own()).fit(*sine(20))
    gp.save(path)
    assert_same(pc.load(path, [own]), gp, NEW)
    with pytest.raises(ValueError, match="kernel class 'RBF'"):
        pc.load(path)


def test_the_surrogates_kernel_loads_with_no_help_and_no_optuna(path):
    x, y = sine(20)
    pc.GPRegressor(LogMatern()).fit(np.exp(x), y).save(path)
    code = "import sys, probcost; print(probcost.load(sys.argv[1]), 'optuna' in sys.modules)"
    root = Path(__file__).parents[3]
    run = subprocess.run(
        [sys.executable, "-c", code, path], cwd=root, capture_output=True, text=True
    )
    assert run.stdout.split() == ["GPRegressor(kernel=LogMatern())", "False"]


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_a_callable_mean_is_passed_to_load_and_checked(likelihood, path):
    def slope(X):
        return X[:, 0] / 2

    gp = pc.GPRegressor(mean=slope, likelihood=likelihood).fit(*observations(likelihood, 20))
    gp.save(path)
    assert_same(pc.load(path, mean=slope), gp, NEW)
    with pytest.raises(ValueError, match=r"'slope'.*mean=function"):
        pc.load(path)
    with pytest.raises(ValueError, match=r"mean differs by up to 0\.001"):
        pc.load(path, mean=lambda X: slope(X) + 1e-3)
    with pytest.raises(ValueError, match="mean fails"):
        pc.load(path, mean=lambda X: X[:, 5])
    with pytest.raises(ValueError, match="takes no mean"):
        pc.load(SAVED / "v1" / "exact-gaussian.gp", mean=slope)


def test_what_cannot_be_saved_is_refused(path):
    class Scaled(Radial):
        size = 1.0

        def profile(self, r2):
            return np.exp(-r2 * self.size)

    hidden, colour = Scaled(), enum.Enum("Colour", "RED BLUE")
    hidden.size = 2.0
    with pytest.raises(NotFittedError):
        pc.GPRegressor().save(path)
    with pytest.raises(TypeError, match="do not determine it"):
        pc.GPRegressor(hidden).fit(*sine(20)).save(path)
    with pytest.raises(TypeError, match="subclass"):
        type("Mine", (pc.GPRegressor,), {})().fit(*sine(20)).save(path)
    with pytest.raises(TypeError, match=r"Colour\.RED"):
        pc.GPRegressor().fit([*colour] * 10, sine(20)[1]).save(path)
    assert not any(path.parent.iterdir())


@pytest.mark.parametrize("name", of_version_2())
def test_what_version_2_added_opens_from_its_files(name):
    expected = json.loads((SAVED / "v2" / "expected.json").read_text())[name]
    gp, new = pc.load(SAVED / "v2" / f"{name}.gp"), of_version_2()[name][1]
    assert_allclose(gp.predict_quantiles(new, [0.05, 0.5, 0.95]), expected, rtol=1e-5, atol=1e-6)
