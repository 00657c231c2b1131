"""Fits to log densities with known answers."""

import warnings

import numpy as np
import pytest
from scipy import special, stats

import probcost as pc
from probcost.vi import time_limit

SEEDS = range(3)


def gaussian_target(gaussian, **options):
    return pc.LogDensity(
        gaussian.logpdf, lambda x: (gaussian.mean - x) @ gaussian.precision, gaussian.dim, **options
    )


def assert_moments(fit, mean, std):
    """The draws meet the promised accuracy, which is over five standard errors for 20,000."""
    x = fit.sample(20_000)["x"]
    assert fit.reliable
    np.testing.assert_allclose((x.mean(axis=0) - mean) / std, 0, atol=0.1)
    np.testing.assert_allclose(x.std(axis=0) / std, 1, atol=0.1)


def assert_evidence(fit, log_evidence):
    slack = 1e-9 * (1 + abs(log_evidence))
    assert fit.elbo.value <= log_evidence + 4 * fit.elbo.stderr + slack
    assert abs(fit.log_evidence.value - log_evidence) <= 4 * fit.log_evidence.stderr + slack


def flagged_fit(match, *arguments, **options):
    with pytest.warns(pc.AccuracyWarning, match=match) as caught:
        fit = pc.fit_vi(*arguments, **options)
    assert [str(warning.message) for warning in caught] == [fit.reason]
    assert not fit.reliable
    assert not fit.log_evidence.reliable
    assert "NOT RELIABLE" in fit.summary(10)
    return fit


def far_mean(x):
    return stats.norm.logpdf(x[:, 0], 0, 1e3) + stats.norm.logpdf(np.arange(248, 253), x).sum(1)


def uncentred(x):
    i = np.arange(10)
    likelihood = stats.norm.logpdf(3 + i / 2, x[:, :1] + x[:, 1:] * (2000 + i))
    return stats.norm.logpdf(x, 0, 1e4).sum(1) + likelihood.sum(1)


@pytest.mark.parametrize("seed", SEEDS)
def test_finds_a_posterior_far_from_the_start(seed):
    fit = pc.fit_vi(far_mean, dim=1, rng=seed)
    assert fit.converged
    assert (*fit.q.mean, *fit.q.std) == pytest.approx((249.99995, 0.4472135508), rel=1e-6)
    assert fit.elbo.value == pytest.approx(-17.33841699497, rel=1e-9)
    assert fit.history[0] < fit.history[-1] == pytest.approx(fit.elbo.value)
    assert_evidence(fit, -17.33841699497)


@pytest.mark.parametrize("family", ["auto", "lowrank"])
@pytest.mark.parametrize("seed", SEEDS)
def test_resolves_an_uncentred_predictor(seed, family):
    fit = pc.fit_vi(uncentred, family, seed, dim=2)
    assert_moments(fit, [-996.5146636, 0.4997578771], [220.6346915, 0.1100695760])
    assert 1 + fit.q.cov[0, 1] / fit.q.std.prod() == pytest.approx(1.0271e-6, rel=0.05)
    assert_evidence(fit, -30.97296885367)


@pytest.mark.parametrize("seed", SEEDS)
def test_flags_a_mean_field_that_is_far_too_narrow(seed):
    fit = flagged_fit("poor fit.*fullrank", uncentred, "meanfield", seed, dim=2, refine=False)
    assert fit.converged
    assert fit.q.mean == pytest.approx([-996.5146636, 0.4997578771], rel=1e-4)
    assert fit.q.std[1] == pytest.approx(0.000157759, rel=0.01)


@pytest.mark.parametrize("unit", [1, 1e9])
@pytest.mark.parametrize("seed", SEEDS)
def test_survives_overflow_near_the_start(seed, unit):
    def logp(b):
        rates = np.exp(b * unit * np.array([500, 1000, 1500, 2000]))
        prior = stats.norm.logpdf(b[:, 0], 0, 1 / unit)
        return prior + stats.poisson.logpmf([2, 3, 4, 7], rates).sum(1)

    fit = pc.fit_vi(logp, dim=1, rng=seed)
    assert fit.q.mean * unit == pytest.approx(0.00095304, abs=0.1 * 0.00015628)
    assert fit.q.std * unit == pytest.approx(0.00015628, rel=0.1)
    assert fit.elbo.value == pytest.approx(-15.17648, abs=0.02)
    assert_moments(fit, 0.000952774 / unit, 0.000159421 / unit)
    assert_evidence(fit, -15.16987695)


@pytest.mark.parametrize("with_gradient", [False, True])
def test_units_and_offsets_do_not_matter(with_gradient):
    truth = pc.Gaussian([1e12, 1e-9, 1.7e9], np.square([1e9, 1e-12, 1]))
    fit = pc.fit_vi(gaussian_target(truth) if with_gradient else truth.logpdf, dim=3)
    assert pc.divergences.kl(fit.q, truth) < 1e-6


def test_a_single_precision_target_needs_no_gradient():
    fit = pc.fit_vi(lambda x: np.float32(-1000 - 50 * ((x - 5) ** 2).sum(1)), dim=3)
    assert_moments(fit, 5, 0.1)


@pytest.mark.parametrize("dim", [1, 2, 3, 30, 120])
def test_is_exact_on_a_conjugate_model(dim):
    rng = np.random.default_rng(dim)
    A, y = rng.normal(size=(dim, dim)) + 1, rng.normal(size=dim)
    posterior, log_evidence = pc.Gaussian(np.zeros(dim), 9.0).observe(y, A, noise=1.0)

    def value_and_grad(x):
        residuals = y - x @ A.T
        value = stats.norm.logpdf(x, 0, 3).sum(1) + stats.norm.logpdf(residuals).sum(1)
        return value, residuals @ A - x / 9

    fit = pc.fit_vi(pc.LogDensity(value_and_grad, grad=True, dim=dim))
    assert pc.divergences.kl(fit.q, posterior) < 1e-6
    assert_evidence(fit, log_evidence)
    assert fit.n_gradients < 2000 + 30 * dim


def test_the_mean_field_takes_its_variances_from_the_precision():
    truth = pc.Gaussian([1, -2, 3], [[1, 0.3, 0], [0.3, 2, 0.4], [0, 0.4, 1]])
    fit = pc.fit_vi(gaussian_target(truth), "meanfield")
    np.testing.assert_allclose(fit.q.cov, np.diag(1 / np.diag(truth.precision)), rtol=1e-6)
    own, corrected = (fit.sample(20_000, resample=flag)["x"] for flag in (False, True))
    np.testing.assert_allclose(np.cov(own.T), fit.q.cov, atol=0.1)
    np.testing.assert_allclose(np.cov(corrected.T), truth.cov, atol=0.1)


@pytest.mark.filterwarnings("ignore::probcost.AccuracyWarning")
@pytest.mark.parametrize(("dim", "options"), [(20, {"rank": 2}), (600, {})])
def test_low_rank_recovers_a_factor_model(dim, options):
    rng = np.random.default_rng(0)
    std = np.exp(rng.normal(size=dim))
    loadings = 0.5 * std[:, None] * rng.normal(size=(dim, 2))
    truth = pc.Gaussian.from_factor(10 * rng.normal(size=dim), loadings, diagonal=std**2)
    fit = pc.fit_vi(gaussian_target(truth), **options)
    assert (fit.family, fit.converged) == ("lowrank", True)
    assert pc.divergences.kl(fit.q, truth) < 0.005 * dim
    np.testing.assert_allclose(fit.q.std, truth.std, rtol=0.15)


@pytest.mark.parametrize(
    "truth", [stats.loggamma(0.3), stats.t(5), stats.laplace(3), stats.skewnorm(8)]
)
def test_resampling_mends_skew_and_heavy_tails(truth):
    fit = pc.fit_vi(lambda x: truth.logpdf(x).sum(1), dim=2)
    assert_moments(fit, truth.mean(), truth.std())
    assert_evidence(fit, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_flags_a_funnel(seed):
    def logp(x):
        return -(x[:, 0] ** 2) / 18 + stats.norm.logpdf(x[:, 1:], 0, np.exp(x[:, :1] / 2)).sum(1)

    flagged_fit("poor fit", logp, dim=6, rng=seed, refine=False)


def test_flags_a_posterior_without_moments():
    flagged_fit("poor fit", lambda x: -np.log1p(x[:, 0] ** 2), dim=1)


@pytest.mark.parametrize("centres", [(-20, 20), (0, 10), (25, 35)])
@pytest.mark.parametrize("seed", SEEDS)
def test_finds_and_flags_a_second_mode(seed, centres):
    def logp(x):
        parts = [stats.norm.logpdf(x, centre).sum(1) for centre in centres]
        return special.logsumexp(parts, axis=0, b=[[0.3], [0.7]])

    fit = flagged_fit("2 separate modes", logp, dim=2, rng=seed)
    assert fit.q.mean == pytest.approx(centres[1], abs=0.01)
    assert np.mean(fit.sample(4000)["x"] > np.mean(centres)) == pytest.approx(0.7, abs=0.03)
    assert_evidence(fit, 0)


@pytest.mark.parametrize("dim", [1, 2, 5])
@pytest.mark.parametrize("seed", SEEDS)
def test_counts_no_more_modes_than_there_are(seed, dim):
    def logp(x):  # close enough for a q that straddles both to be an optimum too
        return np.logaddexp(-((x - 3) ** 2).sum(1) / 2, -((x + 3) ** 2).sum(1) / 2)

    with warnings.catch_warnings(action="ignore", category=pc.AccuracyWarning):
        fit = pc.fit_vi(logp, dim=dim, rng=seed)
    assert fit.reliable or "at least 2 separate modes" in fit.reason
    assert fit.sample(4000)["x"].std(axis=0) == pytest.approx(np.sqrt(10), rel=0.1)


def test_leaves_a_negligible_mode_at_the_start():
    fit = pc.fit_vi(lambda x: np.logaddexp(-(x**2) / 2 - 30, -((x - 15) ** 2) / 2)[:, 0], dim=1)
    assert_moments(fit, 15, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_reports_draws_outside_the_support(seed):
    def logp(x):  # a Pareto prior on the upper end of a uniform, on the log scale
        return np.where(x[:, 0] >= np.log(3), np.log(2) - 5 * x[:, 0], -np.inf)

    fit = flagged_fit(r"\d+ of 4096 draws from q fall outside", logp, dim=1, rng=seed)
    assert (fit.elbo.value, fit.converged) == (-np.inf, False)
    assert fit.elbo.n_nonfinite > 0
    assert np.exp(fit.sample(4000)["x"]).mean() == pytest.approx(3.75, abs=0.1)
    assert_evidence(fit, -6.409352175)


def test_reports_draws_at_which_the_density_is_nan():
    fit = flagged_fit("NaN", lambda x: 2 * np.log(x[:, 0]) - x[:, 0], dim=1)
    assert np.isnan(fit.elbo.value)
    assert fit.elbo.n_nonfinite > 0


def test_errors_raised_at_far_points_do_not_end_the_fit():
    def logp(x):
        np.linalg.cholesky(2500 - x[:, :, None] ** 2)
        return -(x[:, 0] ** 2) / 2

    assert_moments(pc.fit_vi(logp, dim=1), 0, 1)


def test_a_density_that_never_returns_at_far_points_cannot_hang_the_fit(monkeypatch):
    def logp(x):
        while np.abs(x).max() > 60:
            pass
        return np.logaddexp(-(x**2) / 2, -((x - 12) ** 2) / 2)[:, 0]

    monkeypatch.setattr(time_limit, "_SPARE_SECONDS", 0.5)
    flagged_fit("2 separate modes", logp, dim=1)


def test_nor_can_a_trial_step_that_reaches_such_points(monkeypatch):
    def logp(x):  # nearly straight at the start, so that Newton's step is far too long
        while x.max() > 100:
            pass
        return 3 * (x[:, 0] - 5) - np.exp(x[:, 0] - 5)

    monkeypatch.setattr(time_limit, "_SPARE_SECONDS", 0.2)
    truth = stats.loggamma(3, loc=5)
    assert_moments(pc.fit_vi(logp, dim=1), truth.mean(), truth.std())


@pytest.mark.parametrize(
    ("logp", "dim"),
    [
        (lambda x: 0 * x[:, 0], 2),
        (lambda x: -(x[:, 0] ** 2), 2),
        (lambda x: -((x.sum(1) - 1) ** 2), 2),
        (lambda x: x[:, 0], 1),
        (lambda x: x[:, 0] ** 2, 1),
        (lambda x: special.log_expit(x[:, 0]), 1),
        (lambda x: -np.log1p(x[:, 0] ** 2) / 4, 1),
    ],
)
@pytest.mark.parametrize("family", ["auto", "meanfield"])
def test_an_improper_target_ends_promptly_and_flagged(logp, dim, family):
    fit = flagged_fit("improper", logp, family, dim=dim)
    assert not fit.converged
    assert fit.n_values < 1e6


def test_a_seed_fixes_everything_and_global_state_is_untouched():
    def logp(x):
        return (2 * x - np.exp(x)).sum(1)

    before = np.random.get_state()[1].copy(), np.geterr()  # noqa: NPY002
    first, second, other = (pc.fit_vi(logp, dim=2, rng=seed) for seed in (1, 1, 2))
    assert first.elbo.value == second.elbo.value != other.elbo.value
    np.testing.assert_array_equal(first.sample(50)["x"], second.sample(50)["x"])
    assert not np.array_equal(first.sample(50)["x"], first.sample(50, rng=1)["x"])
    np.testing.assert_equal((np.random.get_state()[1], np.geterr()), before)  # noqa: NPY002


def test_a_costly_target_gets_few_evaluations_and_its_own_names():
    target = pc.LogDensity(
        lambda x: ((20 * x - np.exp(x)).sum(1), 20 - np.exp(x)),
        grad=True,
        start=[3, 3, 3],
        to_variables=lambda x: {"rate": np.exp(x)},
        costly=True,
    )
    fit = pc.fit_vi(target)
    assert fit.n_values + fit.n_gradients < 2000
    assert fit.sample(1000)["rate"].mean(axis=0) == pytest.approx(20, abs=4 * np.sqrt(20 / fit.ess))
    assert "rate[2]" in fit.summary()


def test_shows_progress_only_on_request(capsys):
    pc.fit_vi(far_mean, dim=1)
    assert capsys.readouterr() == ("", "")
    pc.fit_vi(far_mean, dim=1, progress=True)
    assert "fit_vi" in capsys.readouterr().err
