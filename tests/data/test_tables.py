"""Data as people hold it gives the same result as clean arrays, or an error naming the cause."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import probcost as pc
from probcost._data.table import Schema
from probcost.kernels import RBF, Categorical, Matern
from tests.gp.problems import GRID, rmse, sine, table

X = np.round(table(30)[0] * 8) + 100
Y = np.round(table(30)[1] * 8)
NAMES = ["a", "b", "c"]


def predictions(X, y, new=None, **options):
    gp = pc.GPRegressor(**options).fit(X, y)
    return np.array(gp.predict(X if new is None else new, return_std=True))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int16),
        lambda a: a.astype(object),
        lambda a: np.vectorize(Decimal)(a),
        lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a, index=np.arange(30)[::-1]),
        lambda a: (pd.DataFrame(a) if a.ndim == 2 else pd.Series(a)).astype("Int64"),
        lambda a: pl.DataFrame(a, schema=NAMES) if a.ndim == 2 else pl.Series(a),
    ],
)
def test_containers_and_dtypes_change_nothing(convert):
    assert_allclose(predictions(convert(X), convert(Y)), predictions(X, Y), rtol=1e-9)


def test_inputs_are_neither_modified_nor_kept():
    x, y, y_var = X.copy(), Y.copy(), np.ones(30)
    gp = pc.GPRegressor(mean="linear").fit(x, y, y_var)
    before = gp.predict(x), gp.log_marginal_likelihood(gp.theta_)
    assert_allclose(np.column_stack([x, y, y_var]), np.column_stack([X, Y, np.ones(30)]), rtol=0)
    x[:], y[:], y_var[:] = 0, 0, 0
    assert_allclose(gp.predict(X), before[0], rtol=0)
    assert gp.log_marginal_likelihood(gp.theta_) == before[1]


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_are_matched_by_name(library):
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    gp = pc.GPRegressor().fit(frame, Y)
    assert list(gp.feature_names_in_) == NAMES
    assert gp.theta_names_[0] == "Matern.lengthscale[a]"
    assert_allclose(gp.predict(frame[["c", "a", "b"]]), gp.predict(X))
    with pytest.raises(ValueError, match=r"Missing: \['c'\]. Unknown: \['d'\]"):
        gp.predict(library.DataFrame(dict(zip("abd", X.T, strict=True))))


DAYS = np.datetime64("2024-01-01") + np.arange(40)


@pytest.mark.parametrize(
    "day",
    [
        *(np.array(["2024-01-11"], dtype=f"datetime64[{unit}]") for unit in ("D", "s", "ns")),
        [pd.Timestamp("2024-01-11")],
        [datetime.date(2024, 1, 11)],
        [pd.Timestamp("2024-01-11 09:00", tz="Asia/Tokyo")],
        pd.Series([pd.Timestamp("2024-01-11 09:00", tz="Asia/Tokyo")]),
        pl.Series([datetime.datetime(2024, 1, 11)]).dt.replace_time_zone("UTC"),
        pl.DataFrame({"day": [datetime.date(2024, 1, 11)]}),
        pa.table({"day": [datetime.date(2024, 1, 11)]}),
        pd.DatetimeIndex(["2024-01-11"]),
        pd.period_range("2024-01-11", periods=1, freq="D"),
        ["2024-01-11"],
    ],
)
def test_every_form_of_a_date_is_the_same_day(day):
    y, plain = sine()[1], {"kernel": pc.kernels.Matern()}
    expected = predictions(np.arange(40), y, [10], **plain)
    assert_allclose(predictions(DAYS, y, day, **plain), expected, rtol=1e-7)


def test_durations_and_text_from_files():
    y = sine()[1]
    expected = predictions(np.arange(40), y)
    for column in (DAYS - DAYS[0], pd.Series(np.arange(40) / 2).astype(str)):
        assert_allclose(predictions(column, y), expected, rtol=1e-7)
    assert_allclose(predictions(DAYS.astype(str), y), predictions(DAYS, y), rtol=1e-7)


def grouped(labels):
    rng = np.random.default_rng(0)
    x, group = rng.random(90), np.arange(90) % len(labels)
    return x, np.array(labels, dtype=object)[group], np.sin(6 * x) + 2 * (group == 1)


@pytest.mark.parametrize(
    "build",
    [
        lambda x, g: pd.DataFrame({"x": x, "g": g}),
        lambda x, g: pd.DataFrame({"g": pd.Categorical(g, categories=list("zcba")), "x": x}),
        lambda x, g: pd.DataFrame({"x": x, "g": pd.Categorical([ord(c) ** 3 for c in g])}),
        lambda x, g: pl.DataFrame({"x": x, "g": list(g)}),
        lambda x, g: pl.DataFrame({"x": x, "g": pl.Series(list(g), dtype=pl.Categorical)}),
        lambda x, g: [[a, b] for a, b in zip(x, g, strict=True)],
    ],
)
@pytest.mark.parametrize("kernel", [None, Matern()], ids=repr)
def test_labels_get_the_categorical_kernel(build, kernel):
    x, g, f = grouped(["a", "b", "c"])
    y = f + np.random.default_rng(1).normal(0, 0.1, 90)
    gp = pc.GPRegressor(kernel).fit(build(x, g), y)
    assert isinstance(gp.kernel_.leaves()[1], Categorical)
    assert rmse(gp.predict(build(x[::-1], g[::-1])), f[::-1]) < 0.06


def test_booleans_and_tables_of_labels_alone():
    x, g, f = grouped([False, True])
    frame = pd.DataFrame({"x": x, "g": g.astype(bool)})
    gp = pc.GPRegressor().fit(frame, f)
    assert isinstance(gp.kernel_.leaves()[1], Categorical)
    assert_allclose(gp.predict(frame.to_numpy(dtype=float)), f, atol=1e-3)
    gp = pc.GPRegressor().fit(list("ababab"), [1, 5, 1.1, 5.1, 0.9, 4.9])
    assert_allclose(gp.predict(["b", "a"]), [5, 1], atol=0.02)


def test_new_labels_are_uncertain_distinct_and_can_be_learned():
    x, g, f = grouped(["a", "b", "c"])
    gp = pc.GPRegressor().fit(pd.DataFrame({"x": x, "g": g}), f + 0.05 * np.cos(1000 * x))
    new = pd.DataFrame({"x": 0.5, "g": ["a", "d", "e"]})
    posterior = gp.posterior(new)
    assert posterior.std[1] == pytest.approx(posterior.std[2])
    assert posterior.std[1] > 5 * posterior.std[0]
    assert posterior.cov[1, 2] < 0.9 * posterior.cov[1, 1]
    _, d, e = gp.update(new[1:2], [5.0]).predict(new)
    assert d == pytest.approx(5, abs=0.1)
    assert e < 4


def test_constant_columns_are_ignored():
    u, y = sine()
    almost = np.where(np.arange(40) % 2, 0.3, 0.1 + 0.2)
    new = np.column_stack([np.zeros(100), GRID, np.full(100, 0.3)])
    for mean in ("constant", "linear"):
        padded = predictions(np.column_stack([np.zeros(40), u, almost]), y, new, mean=mean)
        assert_allclose(padded, predictions(u, y, GRID, mean=mean), atol=1e-4)


def with_cell(value, dtype=None):
    frame = pd.DataFrame(X, columns=NAMES).astype(dtype or float)
    frame.loc[4, "b"] = value
    return frame


@pytest.mark.parametrize(
    ("inputs", "y", "message"),
    [
        (with_cell(np.inf).to_numpy(), Y, "infinity in column 1 of X, at row 4"),
        (with_cell("?", object), Y, "mixed in column 'b' of X.*'\\?' at row 4"),
        (X, with_cell(np.nan)["b"], "NaN.* of y, at row 4"),
        (pl.DataFrame({"v": np.ones((2, 3))}), [1, 2], "column 'v' of X hold vectors"),
        (pl.DataFrame({"v": [{"a": 1}, {"a": 2}]}), [1, 2], "column 'v' of X hold vectors"),
        (pa.table({"v": [[1.0], [2.0, 3.0]]}), [1, 2], "column 'v' of X hold vectors"),
        (pd.DataFrame({"v": list(np.ones((2, 3)))}), [1, 2], "column 'v' of X hold vectors"),
        (np.ones(2, dtype=[("v", float, 3)]), [1, 2], "column 'v' of X hold vectors"),
        (pd.DataFrame({"a": [1, 2], "b": np.nan}), [1, 2], "Every value in column 'b'"),
        (X, Y[:-1], "X has 30 rows, but y has 29"),
        (X, ["a", "b"] * 15, "y must hold numbers"),
        (X * 1e130, Y, "over 1e.120 in column 0 of X, at row 0"),
        (X * 1e-170, Y, "varies by less than"),
        ([], [], "X is empty"),
        ([[1, 2], [3]], [1, 2], "differ in length"),
        (np.ones((2, 2, 2)), [1, 2], "one or two dimensions"),
        (pd.DataFrame(X, columns=["a", "a", "b"]), Y, "several columns named 'a'"),
    ],
)
def test_bad_tables_are_named(inputs, y, message):
    with pytest.raises(ValueError, match=message):
        pc.GPRegressor().fit(inputs, y)


@pytest.mark.parametrize(
    ("inputs", "row"),
    [
        *((with_cell(None, dtype), 4) for dtype in (float, "Int64", object, str, "category")),
        (np.ma.masked_invalid(with_cell(np.nan).to_numpy()), 4),
        (pl.DataFrame({"g": ["a", None, "b"]}), 1),
        (np.array(["2024-01-01", "NaT", "2024-01-05"], dtype="datetime64[D]"), 1),
        (pa.table({"g": pa.array(["a", None, "b"]).dictionary_encode()}), 1),
        (pa.table({"n": [1, None, 3]}), 1),
        (pd.DataFrame({"day": ["2024-01-01", None, "2024-01-05"]}), 1),
    ],
)
def test_every_kind_of_missing_value_is_read_as_one(inputs, row):
    gp = pc.GPRegressor().fit(inputs, Y[: len(inputs)])
    assert np.flatnonzero(np.isnan(gp._fits[0].inputs.X).any(axis=1)).tolist() == [row]
    assert "is missing in 1 row" in gp.summary()
    assert np.isfinite(gp.predict(inputs, return_std=True)).all()


def test_mismatched_tables_are_named():
    with pytest.raises(ValueError, match="Reshape your data"):
        pc.GPRegressor().fit(X, Y).predict(X[0])
    with pytest.raises(ValueError, match="Expected dates in column 0 of X, but it holds numbers"):
        pc.GPRegressor().fit(DAYS, sine()[1]).predict([3.0])
    with pytest.raises(ValueError, match="Expected labels like 'a'"):
        pc.GPRegressor().fit(list("abab"), [1, 2, 1.1, 2.2]).predict([0])
    with pytest.raises(ValueError, match="column 0 holds labels"):
        pc.GPRegressor(RBF()).fit(list("abab"), [1, 2, 1.1, 2.2])
    with pytest.raises(TypeError, match="sparse"):
        pc.GPRegressor().fit(sparse.csr_array(X), Y)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.to_period("M"),
        lambda t: t.strftime("%Y-%m"),
        lambda t: t.to_period("M").tolist(),
    ],
    ids=["periods", "text", "list"],
)
def test_months_are_dates_however_they_are_held(form):
    months, y = pd.date_range("2020-01-01", periods=44, freq="MS"), sine()[1]
    expected = pc.GPRegressor().fit(months[:40], y).predict(months[40:])
    assert_allclose(pc.GPRegressor().fit(form(months[:40]), y).predict(form(months[40:])), expected)


@pytest.mark.parametrize(
    ("texts", "culprit"),
    [
        ([f"{day:02}/01/2024" for day in range(1, 21)], "01/01/2024"),
        ([*map(str, range(19)), "?"], r"\?"),
        ([f"€{price}" for price in range(20)], "€0"),
        ([f"{weight} kg" for weight in range(20)], "0 kg"),
        (list("abcdefghijklmnopqrst"), "a"),
        ([*DAYS[:4].astype(str), "n/a"] * 4, "n/a"),
    ],
)
def test_unreadable_numbers_or_dates_are_not_silently_labels(texts, culprit):
    with pytest.warns(pc.AccuracyWarning, match=f"column 'when' of X.*'{culprit}' cannot be read"):
        pc.GPRegressor().fit(pd.DataFrame({"when": texts}), sine(20)[1])


def test_an_index_keeps_its_name_and_a_period_its_unit():
    months, y = pd.date_range("2020-01-01", periods=40, freq="MS", name="month"), sine()[1]
    with pytest.warns(pc.AccuracyWarning, match="a period of 12 days is shorter"):
        pc.GPRegressor(pc.kernels.Periodic(period=12)).fit(months, y)
    gp = pc.GPRegressor(pc.kernels.Periodic(period=np.timedelta64(1, "Y")), optimize=False)
    assert gp.fit(months, y).kernel_.period == pytest.approx(365.2425)
    assert gp.feature_names_in_.tolist() == ["month"]
    with pytest.raises(ValueError, match="such as 'March'"):
        gp.predict(["March"])


MIXED = pd.DataFrame(
    {
        "x": np.arange(40) / 4,
        "day": np.repeat(DAYS[:10], 4).astype("datetime64[s]"),
        "shop": pd.Categorical(list("abcd") * 10),
        "id": ["308", "309"] * 20,
        "open": [True, False] * 20,
    }
)


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        pl.from_pandas,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.assign(day=frame.day.astype(str)),
        lambda frame: frame.assign(day=frame.day.dt.strftime(" %Y-%m-%dT%H:%MZ")),
    ],
)
def test_every_kind_of_column_survives_other_containers(convert):
    (expected, values), (schema, found) = Schema.read(MIXED), Schema.read(convert(MIXED))
    assert [c.kind for c in schema.columns] == ["numbers", "dates", "labels", "labels", "booleans"]
    assert schema == expected
    assert_allclose(found, values, rtol=0)
    assert_allclose(schema.encode(convert(MIXED.iloc[:, ::-1]), "")[1], values, rtol=0)


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        Schema.read(pl.LazyFrame({"x": [1, 2]}))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d %b %Y", "%b %Y", "€%m", "%m kg"])
def test_figures_that_repeat_are_named_when_a_new_one_comes(form):
    *known, new = pd.date_range("2024-01-01", periods=12, freq="MS").strftime(form)
    schema = Schema.read(pd.DataFrame({"when": known * 3}))[0]
    with pytest.warns(pc.AccuracyWarning, match=f"column 'when' of X.*{new}.*convert"):
        schema.encode(pd.DataFrame({"when": [new]}), "")
    schema.encode(pd.DataFrame({"when": pd.Categorical([new])}), "")


@pytest.mark.parametrize("form", ["3{:02}", "S{}", "shop {}", "2024{:02}01"])
def test_repeating_ids_are_labels_and_a_new_one_is_no_surprise(form):
    *known, new = map(form.format, range(1, 13))
    assert Schema.read(known * 3)[0].encode([new], "")[1].item() == len(known)


@pytest.mark.parametrize("typed", ["são paulo", " São Paulo", "SãoPaulo", "Sa\u0303o\xa0Paulo"])
def test_a_label_typed_another_way_is_named(typed):
    cities = ["São Paulo", "Lima"] * 3
    with pytest.warns(pc.AccuracyWarning, match="'São Paulo' in column 'city' .*case or spaces"):
        Schema.read(pd.DataFrame({"city": [*cities, typed]}))
    schema = Schema.read(pd.DataFrame({"city": cities}))[0]
    with pytest.warns(pc.AccuracyWarning, match="'São Paulo' in column 'city' .*case or spaces"):
        schema.encode([typed], "")


def test_outputs_are_matched_by_name_in_every_method():
    x, wave = sine()
    y = pd.DataFrame({"a": wave, "b": wave[::-1] * 3})
    var = pd.DataFrame({"a": np.full(40, 1e-2), "b": 1.0})

    def results(y_later, var):
        gp = pc.GPRegressor(optimize=False).fit(x, y, var).update(x + 0.01, y_later, var)
        density = gp.log_predictive_density(x, y_later, var)
        return np.append([density, *gp.predict(x, True, y_var=var)], gp.score(x, y_later))

    expected = results(y.to_numpy(), var.to_numpy())
    assert_allclose(results(y[["b", "a"]], var[["b", "a"]]), expected)
    assert_allclose(results(pl.from_pandas(y[["b", "a"]]), var.add_suffix("_var")), expected)
    with pytest.raises(ValueError, match=r"y_var differ.*Missing: \['a'\]"):
        results(y, var.set_axis(["b", "c"], axis=1))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_series_is_matched_by_its_name(library):
    x, y = sine()
    price, age = (library.Series(x).rename(name) for name in ("price", "age"))
    gp = pc.GPRegressor(optimize=False).fit(price, y)
    assert_allclose(gp.predict(price.to_frame()), gp.predict(library.Series(x)))
    for other in (age, age.to_frame()):
        with pytest.raises(ValueError, match=r"Missing: \['price'\]"):
            gp.predict(other)


def test_whole_numbers_are_positions_and_then_names():
    years = Schema.read(pd.DataFrame(X, columns=[2020, 2021, 2022]))[0]
    assert [years.position(key) for key in (2021, np.int64(2022), 0, -1)] == [1, 2, 0, 2]
    shifted = Schema.read(pd.DataFrame(X, columns=[1, 2, 3]))[0]
    assert [shifted.position(shifted.key(i)) for i in range(3)] == [0, 1, 2]
    with pytest.warns(pc.AccuracyWarning, match="position, which is the column named 2"):
        assert shifted.position(1) == 1
