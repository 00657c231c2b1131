"""Divergences of tables and logits, against mpmath and SciPy."""

import inspect
import math
import tracemalloc

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.spatial import distance

from probcost import divergences as div
from probcost.divergences.dispatch import divergence


def kl_term(p, q):
    return 0 if p == 0 else p * mp.log(p / q) if q else mp.inf


TERMS = {
    div.cross_entropy: lambda p, q: 0 if p == 0 else -p * mp.log(q),
    div.kl: kl_term,
    div.l1: lambda p, q: abs(p - q),
    div.squared_l2: lambda p, q: (p - q) ** 2,
    div.squared_hellinger: lambda p, q: 2 * (mp.sqrt(p) - mp.sqrt(q)) ** 2,
    div.jeffreys: lambda p, q: (kl_term(p, q) + kl_term(q, p)) / 2,
    div.jensen_shannon: lambda p, q: (kl_term(p, (p + q) / 2) + kl_term(q, (p + q) / 2)) / 2,
}
every_function = pytest.mark.parametrize("function", TERMS)


@mp.workdps(120)
def exact(function, p, q, link=mp.mpf):
    p, q = ([link(float(entry)) for entry in table] for table in (p, q))
    terms = (TERMS[function](a / sum(p), b / sum(q)) for a, b in zip(p, q, strict=True))
    return float(sum(terms))


def random_tables(shape, axis=None):
    tables = np.random.default_rng(0).gamma(1.0, size=(2, *shape))
    return [table / table.sum(axis, keepdims=True) for table in tables]


@every_function
@pytest.mark.parametrize("bits", [4, 7, 9, 12, 16, 20, 30, 45])
def test_digits_are_kept_at_every_distance(function, bits):
    p = np.array([1, 3, 5, 7]) / 16
    q = p + np.array([1, -2, 3, -2]) * 2.0**-bits
    assert_allclose(function(p, q), exact(function, p, q), rtol=1e-10)


@every_function
@pytest.mark.parametrize(
    ("p", "q"),
    [
        ([0.5, 0.5, 0], [0.25, 0.75, 0]),
        ([0.5, 0.5], [1, 0]),
        ([1, 0], [0.5, 0.5]),
        ([1, 0], [0, 1]),
        ([1, 0], [1, 0]),
        ([0.5, 0.5], [1, 1e-320]),
        ([1, 1e-320], [1, 0]),
    ],
)
def test_zeros_and_subnormals(function, p, q):
    p, q = np.array([p, q], dtype=float)
    assert_allclose(function(p, q), exact(function, p, q), rtol=1e-12, atol=1e-300)


def test_nearly_equal_tables_that_are_rounded():
    p = np.array([0.1, 0.2, 0.7])
    for k in range(1, 101):
        q = p + k * 1e-10 * np.array([1, 1, -2])
        assert_allclose(div.kl(p, q), 1.035714e-19 * k**2, rtol=1e-3)
        assert all(function(p, q) > 0 for function in TERMS)


def test_factors():
    p, q = [0.5, 0.5], [0.5 + 2**-30, 0.5 - 2**-30]
    assert_allclose(div.kl(p, q), 1.734723476e-18, rtol=1e-9)
    assert_allclose(div.jeffreys(p, q, factor=1), 3.469446952e-18, rtol=1e-9)
    assert_allclose(div.squared_hellinger(p, q, factor=0.5) ** 0.5, 6.585445080e-10, rtol=1e-9)
    with pytest.raises(ValueError, match="factor must be a positive"):
        div.jeffreys(p, q, factor=-1)


@every_function
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1, 1, -np.inf], [0, 2, -np.inf]),
        ([1, 1, -np.inf], [0, 2, 1]),
        ([0, -5000], [0, -np.inf]),
        ([0, -5000], [-5000, 0]),
        ([50, 0], [60, 0]),
        ([1e17, 1e17], [3, 4]),
        ([0, 1e-20, -np.inf], [0, 0, -np.inf]),
        ([1000, 1001 + 1e-12, 990], [0, 1, -10]),
    ],
)
def test_extreme_logits(function, a, b):
    assert_allclose(function(a, b, logits=True), exact(function, a, b, mp.exp), rtol=1e-11)


def test_entropy_at_the_edges():
    assert_allclose(div.entropy([0.5, 0.5, 0]), math.log(2))
    assert_allclose(div.entropy([1, 1, -np.inf], logits=True), math.log(2))
    assert_allclose(div.entropy([50, 0], logits=True), 51 * math.exp(-50), rtol=1e-12)
    assert str(div.entropy([1, 0])) == str(div.entropy([0, -np.inf], logits=True)) == "0.0"


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((30_000,), None),
        ((200, 150), None),
        ((9000, 3), 1),
        ((9000, 3), 0),
        ((3, 9000), 0),
        ((2, 20_000), -1),
        ((8193, 1), 1),
        ((20, 30, 40), 1),
        ((20, 30, 40), (2, 0)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_any_axis_and_layout_agrees_with_scipy(shape, axis, order):
    p, q = random_tables(shape, axis)
    p = np.asarray(p, order=order)
    kl = special.rel_entr(p, q).sum(axis)
    assert_allclose(div.kl(p, q, axis=axis), kl, rtol=1e-9, strict=True)
    assert_allclose(div.kl(3 * p, 5 * q, axis=axis, normalize=True), kl, rtol=1e-9)
    assert_allclose(div.kl(np.log(p) + 9, np.log(q), axis=axis, logits=True), kl, rtol=1e-9)
    assert_allclose(div.entropy(p, axis=axis), special.entr(p).sum(axis), rtol=1e-12)


def test_jensen_shannon_is_the_square_of_scipys():
    p, q = random_tables((100,))
    assert_allclose(div.jensen_shannon(p, q), distance.jensenshannon(p, q) ** 2, rtol=1e-12)


@every_function
def test_rows_do_not_affect_each_other(function):
    p = np.array([[0.5, 0.5], [0.5, 0.5], [0.5, 0.5], [1, 0]])
    q = np.array([[0.25, 0.75], [0.5 + 2**-30, 0.5 - 2**-30], [1, 0], [1, 0]])
    alone = [function(*pair) for pair in zip(p, q, strict=True)]
    assert_allclose(function(p, q, axis=1), alone, rtol=1e-13)
    assert_allclose(function(p * [[1], [2], [4], [8]], q, axis=1, normalize=True), alone, 1e-13)


@every_function
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32, object])
def test_counts_of_any_type(function, dtype):
    p, q = np.array([[200, 100, 0, 250], [20, 255, 7, 130]], dtype=dtype)
    assert_allclose(function(p, q, normalize=True), exact(function, p, q), rtol=1e-12)


@every_function
def test_single_precision_rounding_does_not_swamp_a_small_divergence(function):
    p, noise = random_tables((200,))
    p, q = p.astype("f4"), (0.999 * p + 0.001 * noise).astype("f4")
    assert_allclose(function(p, q), exact(function, p, q), rtol=1e-9)
    assert_allclose(function(p.tolist(), q.tolist()), function(p, q), rtol=1e-12)


def test_pandas_is_matched_by_label():
    p, q = pd.Series({"a": 0.2, "b": 0.8}), pd.Series({"b": 0.7, "a": 0.3})
    assert div.kl(p, q) == div.kl([0.2, 0.8], [0.3, 0.7])
    with pytest.raises(ValueError, match=r"label 'a'.*align"):
        div.kl(p, q.rename({"a": "c"}))


@every_function
@pytest.mark.parametrize("options", [{}, {"normalize": True}, {"logits": True}, {"axis": 0}])
def test_inputs_are_not_modified(function, options):
    p, q = random_tables((50,))
    function(p, q, **options)
    function(p, p, **options)
    assert_array_equal([p, q], random_tables((50,)))


def test_memory_does_not_grow_with_the_table():
    p, q = (table.astype("f4") for table in random_tables((1_000_000,)))
    tracemalloc.start()
    div.kl(p, q), div.kl(p, p)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p.nbytes / 2


@pytest.mark.parametrize(
    ("p", "q", "options", "message"),
    [
        ([-0.2, -0.8], [0.5, 0.5], {}, "p has a negative probability, -0.2 at index 0"),
        ([-0.2, -0.8], [0.5, 0.5], {"normalize": True}, "p has a negative"),
        ([0.5, 0.5], [-0.1, 1.1], {}, "q has a negative"),
        ([0.2, 0.8], [0.1, 0.4], {}, "q sums to 0.5, not 1.*normalize=True"),
        ([0.5, np.nan], [0.5, 0.5], {}, "p contains NaN at index 1"),
        ([0.5, np.inf], [0.5, 0.5], {"normalize": True}, "p contains infinity"),
        ([0.0, 0.0], [0.5, 0.5], {"normalize": True}, "cannot be normalized"),
        ([0.5, 0.5], [[0.5], [0.5]], {}, "same shape"),
        ([0.5, 0.5], [1.0], {}, "same shape"),
        ([[0.1, 0.9]] * 3, [[0.1, 0.9]] * 3, {}, "along axis=1"),
        ([[0.1, 0.9], [0.2, 0.9]], [[0.1, 0.9]] * 2, {"axis": 1}, "sums to 1.1 at index 1"),
        ([], [], {}, "empty"),
        (1.0, 1.0, {}, "single number"),
        (["a"], ["b"], {}, "real numbers"),
        ([0, np.nan], [0, 0], {"logits": True}, "p contains NaN"),
        ([0, 0], [0, np.inf], {"logits": True}, r"q contains \+infinity"),
        ([-np.inf] * 2, [0, 0], {"logits": True}, "p is -infinity for every class"),
        ([1.0], [1.0], {"domain": (0, 1)}, "domain is for density callables"),
    ],
)
def test_bad_tables_are_refused(p, q, options, message):
    with pytest.raises(ValueError, match=message):
        div.kl(np.array(p), np.array(q), **options)


def test_a_fault_deep_in_a_large_table_is_found():
    p, q = random_tables((50_000,))
    q[40_000:40_002] += [-0.1, 0.1]
    with pytest.raises(ValueError, match=r"negative.*index 40000"):
        div.l1(p, q)
    with pytest.raises(ValueError, match="NaN at index 0"):
        div.entropy(np.ma.masked_array(p, np.arange(len(p)) == 0))


@given(st.lists(st.tuples(st.integers(1, 1000), st.integers(1, 1000)), min_size=2, max_size=8))
def test_cross_entropy_exceeds_entropy_unless_the_tables_are_equal(counts):
    a, b = np.transpose(counts)
    p, q = a / a.sum(), b / b.sum()
    excess = div.cross_entropy(p, q) - div.entropy(p)
    assert_allclose(excess, stats.entropy(p, q), atol=1e-14)
    assert_allclose(excess, div.kl(p, q), atol=1e-14)
    assert (div.kl(p, q) > 0) == (a * b.sum() != b * a.sum()).any()
    assert div.cross_entropy(p, p) == div.entropy(p)


@pytest.mark.parametrize("name", ["entropy", "cross_entropy", "squared_hellinger"])
def test_signatures_spell_out_the_shared_keywords_and_their_defaults(name):
    shown = inspect.signature(getattr(div, name)).parameters
    used = list(inspect.signature(divergence).parameters.values())[2:]
    assert [shown[each.name].default for each in used] == [each.default for each in used]
