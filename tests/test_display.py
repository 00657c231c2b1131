"""Results read well at a prompt and in a notebook, where users' names stay text."""

from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import probcost as pc
from probcost.kernels import RBF, Categorical, Matern

NAMES = ["<blink>x</blink>", '"><marquee a="&amp;', "<video>"]
THEIR_TAGS = {"blink", "marquee", "video"}


class Page(HTMLParser):
    """The tags and the text that a browser would find."""

    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = rng.random(40), rng.random(40), rng.choice(NAMES, 40)
    return pd.DataFrame(dict(zip(NAMES, columns, strict=True)))


@pytest.fixture(scope="module")
def counted_fit():
    """A fit, and a list that grows whenever its model runs."""
    calls = []

    def to_variables(x):
        calls.append(len(x))
        return {NAMES[0]: x[:, 0], NAMES[1]: x[:, 1]}

    target = pc.LogDensity(lambda x: -0.5 * (x**2).sum(axis=1), dim=2, to_variables=to_variables)
    return pc.fit_vi(target), calls


@pytest.mark.parametrize("estimator", [pc.GPRegressor, pc.GPClassifier])
def test_estimators_and_their_summaries_escape_names(estimator, table):
    kernel = Matern(columns=NAMES[:2]) + RBF(columns=NAMES[:1]) * Categorical(columns=NAMES[2:])
    gp = estimator(kernel, optimize=False)
    unfitted = Page(gp)
    gp.fit(table, table[NAMES[2]] if estimator is pc.GPClassifier else table[NAMES[:2]])
    for page in (unfitted, Page(gp), Page(gp.summary())):
        assert not page.tags & THEIR_TAGS
        assert NAMES[0] in page.text
    assert Page(gp.summary()).text == repr(gp.summary()) == str(gp.summary())


def test_a_variational_summary_keeps_names_as_text(counted_fit):
    page = Page(counted_fit[0].summary())
    assert page.tags == {"pre"}
    assert [line.split("  ")[0] for line in page.text.splitlines()[-2:]] == NAMES[:2]


def test_a_variational_fit_shows_its_verdict_without_running_the_model(counted_fit):
    fit, calls = counted_fit
    before = len(calls)
    good, bad = Page(fit), Page(replace(fit, reason=NAMES[0]))
    assert len(calls) == before
    assert fit.summary().startswith(good.text)
    assert str(fit.log_evidence) in good.text
    assert f"NOT RELIABLE\n{NAMES[0]}" in bad.text


def test_an_estimate_shows_why_it_is_unreliable():
    assert Page(pc.Estimate(1.5, 0.25, 8)).text == "Estimate(1.50 ± 0.25, n=8)"
    page = Page(pc.Estimate(1.5, 0.25, 8, reliable=False, reason=NAMES[0]))
    assert page.text.splitlines() == ["Estimate(1.50 ± 0.25, n=8, reliable=False)", NAMES[0]]


def random_gaussian(dim):
    rng = np.random.default_rng(dim)
    factor = rng.normal(size=(dim, 2 * dim))
    return pc.Gaussian(rng.normal(size=dim), factor @ factor.T)


@pytest.mark.parametrize("dim", [1, 2, 3, 6])
def test_a_small_gaussian_reads_as_the_code_that_makes_it(dim):
    gaussian = random_gaussian(dim)
    copy = eval(repr(gaussian), {"Gaussian": pc.Gaussian})
    np.testing.assert_allclose(copy.cov, gaussian.cov, atol=1e-7)
    np.testing.assert_allclose(copy.mean, gaussian.mean, atol=1e-7)
    assert max(map(len, repr(gaussian).splitlines())) <= 120


def test_a_large_gaussian_is_cut_short():
    assert repr(pc.Gaussian(np.arange(30), 4.0)) == (
        "<Gaussian: dim=30, mean=[ 0.,  1.,  2., ..., 27., 28., 29.], "
        "std=[2., 2., 2., ..., 2., 2., 2.]>"
    )
