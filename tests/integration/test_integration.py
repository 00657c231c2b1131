import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from scipy.stats import qmc

import probcost as pc
from benchmarks._genz import FAMILIES, random_problem

UNIT, HALF_LINE, LINE = [(0, 1)], [(0, np.inf)], [(-np.inf, np.inf)]


def log_bump(x, centre, width):
    return (-0.5 * ((x - centre) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))).sum(axis=1)


def bump(x, centre, width):
    return np.exp(log_bump(x, centre, width))


def ridge(dim, correlation, centre, width):
    cov = width**2 * (correlation + (1 - correlation) * np.eye(dim))
    return stats.multivariate_normal(np.full(dim, centre), cov).pdf


def standard(dim):
    return pc.Gaussian(np.zeros(dim), 1.0)


def assert_right(estimate, truth, precision):
    """Within 4 standard errors, which are within `precision` of the truth's size."""
    assert estimate.reliable
    assert np.all(np.abs(estimate.value - np.asarray(truth)) <= 4 * estimate.stderr)
    assert np.all(estimate.stderr <= precision * np.abs(truth))


def flagged(match, function, *args, **options):
    with pytest.warns(pc.AccuracyWarning, match=match):
        estimate = function(*args, **options)
    assert not estimate.reliable
    return estimate


# The integrand, its bounds, its integral, and the relative error that 8192 points must reach.
INTEGRALS = {
    "narrow peak": (lambda x: bump(x, 0.5, 0.01), UNIT * 5, 1, 3e-3),
    "peak in many dimensions": (lambda x: bump(x, 0.4, 0.04), UNIT * 20, 1, 1e-2),
    "correlated peak": (ridge(2, 0.999, 0.4, 0.05), UNIT * 2, 1, 1e-2),
    "two peaks": (lambda x: bump(x, 0.3, 0.02) + bump(x, 0.7, 0.02), UNIT * 4, 2, 1e-2),
    "vector": (lambda x: np.hstack([x, x**2]), UNIT, [1 / 2, 1 / 3], 1e-4),
    "vector with peaks apart": (
        lambda x: np.column_stack([x[:, 0], bump(x, 0.3, 0.01), bump(x, 0.8, 0.02)]),
        UNIT * 3,
        [0.5, 1, 1],
        3e-2,
    ),
    "singular ends": (lambda x: (x * (1 - x))[:, 0] ** -0.5, UNIT, np.pi, 3e-3),
    "barely integrable": (lambda x: x[:, 0] ** -0.9, UNIT, 10, 3e-3),
    "ball": (lambda x: (x * x).sum(axis=1) < 1, [(-1, 1)] * 6, np.pi**3 / 6, 5e-2),
    "whole line": (lambda x: np.exp(-(x[:, 0] ** 2)), LINE, np.sqrt(np.pi), 1e-3),
    "far from 0": (lambda x: bump(x, np.array([50, -30, 10]), 1), LINE * 3, 1, 3e-3),
    "far along a half line": (lambda x: bump(x, 1000, 1), HALF_LINE, 1, 3e-3),
    "very wide": (lambda x: bump(x, 0, 1e4), LINE * 3, 1, 1e-2),
    "very narrow": (lambda x: bump(x, 0, 1e-6), LINE * 3, 1, 1e-2),
    "wide and correlated": (ridge(6, 0.9, 3, 10), LINE * 6, 1, 1e-2),
    "slow decay": (lambda x: x[:, 0] ** -1.5, [(1, np.inf)], 2, 3e-3),
    "corner of a huge box": (lambda x: np.exp(-x.sum(axis=1)), [(0, 1e6)] * 2, 1, 1e-2),
    "every kind of bound": (
        lambda x: x[:, 0] * np.exp(x[:, 1]) * bump(x[:, 2:], 7, 0.1),
        [(0, 1), (-np.inf, 2), (-np.inf, np.inf)],
        np.e**2 / 2,
        1e-2,
    ),
    "constant": (lambda x: np.full(len(x), -3), [(0, 2)] * 3, -24, 1e-13),
    "hundreds of dimensions": (lambda x: x.mean(axis=1) ** 2, UNIT * 300, 1 / 4 + 1 / 3600, 1e-3),
}

EXPECTATIONS = {
    "moment": (lambda x: x**2, stats.norm(), 1, 2e-3),
    "matrix valued": (
        lambda x: x[:, :, None] * x[:, None, :],
        pc.Gaussian([0, 0], [[2, 1], [1, 3]]),
        [[2, 1], [1, 3]],
        2e-2,
    ),
    "mass in the tail": (lambda x: np.exp(3 * x), stats.Normal(), np.exp(4.5), 3e-3),
    "infinite variance": (lambda x: x, stats.pareto(1.5), 3, 3e-3),
    "rare": (lambda x: x > 6, stats.norm(), special.ndtr(-6), 1e-2),
    "very rare": (lambda x: x > 20, stats.norm(), special.ndtr(-20), 2e-2),
    "rare on both sides": (lambda x: abs(x) > 5, stats.norm(), 2 * special.ndtr(-5), 2e-2),
    "rare sum": (lambda x: x.sum(axis=1) > 15, standard(9), special.ndtr(-5), 3e-2),
    "rare count": (lambda x: x > 40, stats.poisson(3), stats.poisson(3).sf(40), 2e-2),
    "all but certain": (lambda x: x < 4, stats.norm(), special.ndtr(4), 1e-3),
    "independent parts": (lambda x: x.prod(axis=1), [stats.expon(), stats.poisson(2)], 2, 1e-2),
    "can only be sampled": (lambda x: x[:, 0, 0], stats.wishart(5, np.eye(2)), 5, 2e-2),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", INTEGRALS)
def test_default_integral_is_right(name, seed):
    f, bounds, truth, precision = INTEGRALS[name]
    assert_right(pc.integrate(f, bounds, n=8192, rng=seed), truth, precision)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", EXPECTATIONS)
def test_default_expectation_is_right(name, seed):
    f, dist, truth, precision = EXPECTATIONS[name]
    assert_right(pc.expectation(f, dist, n=8192, rng=seed), truth, precision)


@pytest.mark.parametrize(
    ("f", "dim", "truth"),
    [
        (lambda x: bump(x, 0.3, 0.05) + bump(x, 0.75, 0.01), 4, 2),
        (lambda x: 1 + bump(x, 0.3, 0.01), 3, 2),
        (lambda x: sum(bump(x, centre, 0.04) for centre in (0.25, 0.5, 0.75)), 8, 3),
        (ridge(6, 0.95, 0.4, 0.05), 6, 1),
    ],
    ids=["beside a wide one", "on a plateau", "three in a row", "ridge"],
)
def test_finds_peaks_that_hide(f, dim, truth):
    assert_right(pc.integrate(f, UNIT * dim), truth, 3e-3)


def spike_on(background, dim, width, seed):
    """A peak of mass 1 at a random place, too narrow for the pilot, on a background of mass 1."""
    centre = np.random.default_rng(seed).uniform(0.2, 0.8, dim)
    return lambda x: background(x) + bump(x, centre, width)


def wave(x):
    return 1 + np.cos(2 * np.pi * x.sum(axis=1)) / 2


def trend(x):
    return np.exp(x.sum(axis=1)) / (np.e - 1) ** x.shape[1]


@pytest.mark.filterwarnings("ignore::probcost.AccuracyWarning")
@pytest.mark.parametrize(
    ("background", "dim", "width"), [(wave, 2, 1e-3), (trend, 3, 4e-3), (wave, 5, 0.02)]
)
def test_a_peak_that_only_the_run_touches_is_measured_or_flagged(background, dim, width):
    runs = [pc.integrate(spike_on(background, dim, width, s), UNIT * dim, rng=s) for s in range(6)]
    assert all(each.n <= 65536 for each in runs)
    assert all(abs(each.value - 2) < 4 * each.stderr for each in runs if each.reliable)
    assert sum(each.reliable and each.stderr < 0.02 for each in runs) >= 4


def test_a_late_peak_in_one_of_several_outputs_is_measured():
    spike = spike_on(wave, 2, 6e-4, seed=0)
    estimate = pc.integrate(lambda x: np.column_stack([1e9 * wave(x), spike(x)]), UNIT * 2)
    assert_right(estimate, [1e9, 2], 1e-2)


def test_a_peak_that_the_last_points_touch_is_flagged():
    calls, centre = 0, None

    def f(x):
        nonlocal calls, centre
        calls += len(x)
        if centre is None and calls > 60_000:  # no earlier point could have seen it
            centre = x[np.abs(x - 0.5).max(axis=1).argmin()] + 2e-4
        return wave(x) + (0 if centre is None else bump(x, centre, 5e-5))

    flagged("found too late", pc.integrate, f, UNIT * 2)


@pytest.mark.parametrize("seed", range(4))
def test_a_divergence_is_not_taken_for_a_new_peak(seed):
    flagged("heavy-tailed", pc.integrate, lambda x: 1 / abs(x - 0.3), UNIT, rng=seed)


def banana(x):
    return bump(x[:, :1], 0, 3) * bump(x[:, 1:], x[:, :1] ** 2 / 2, 0.4)


def funnel(x):
    return bump(x[:, :1], 0, 2.5) * bump(x[:, 1:], 0, np.exp(np.clip(x[:, :1], -99, 99) / 2))


@pytest.mark.filterwarnings("ignore::probcost.AccuracyWarning")
@pytest.mark.parametrize(("f", "dim"), [(banana, 2), (funnel, 4)])
def test_follows_a_curved_ridge_to_its_ends(f, dim):
    estimates = [pc.integrate(f, LINE * dim, rng=seed) for seed in range(7)]
    assert all(abs(each.value - 1) < 4 * each.stderr for each in estimates if each.reliable)
    assert sum(each.reliable and abs(each.value - 1) < 0.005 for each in estimates) >= 4


def test_a_ridge_too_long_for_the_budget_is_flagged():
    flagged("curved ridge|heavy-tailed", pc.integrate, funnel, LINE * 20, n=8192)


def test_finds_every_way_that_a_rare_event_happens():
    estimate = pc.expectation(lambda x: x.max(axis=1) > 5, standard(4))
    assert_right(estimate, -np.expm1(4 * special.log_ndtr(5)), 1e-2)


def test_log_integrand_gives_the_log_integral():
    estimate = pc.integrate(lambda x: x[:, 0] - 2000, UNIT, n=8192, log=True)
    assert_right(estimate, np.log(np.e - 1) - 2000, 1e-9)


def test_log_integrand_leads_to_mass_anywhere():
    centre, width = np.array([1e6, -3e4, 1e-3]), np.array([1, 1e3, 1e-5])
    estimate = pc.integrate(lambda x: log_bump(x, centre, width) + 1, LINE * 3, n=8192, log=True)
    assert_right(estimate, 1, 3e-3)


def test_evidence_of_a_likelihood_far_from_the_prior():
    estimate = pc.expectation(lambda x: log_bump(x, 50, 0.1), standard(6), n=8192, log=True)
    assert_right(estimate, 6 * stats.norm(0, np.sqrt(1.01)).logpdf(50), 1e-6)


def test_log_of_zero_is_not_an_error():
    estimate = pc.integrate(lambda x: np.log(1.0 * (x[:, 0] < 0.3)), UNIT, n=8192, log=True)
    assert_right(estimate, np.log(0.3), 1e-3)
    assert estimate.n_nonfinite == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_cover(family):
    runs, covered = 60, 0
    for seed in range(runs):
        f, exact = random_problem(family, 4, seed)
        lower, upper = pc.integrate(f, UNIT * 4, n=4096, rng=seed).interval(0.95)
        covered += lower <= exact <= upper
    assert covered >= stats.binom(runs, 0.95).ppf(0.005)


def test_beats_scipy_on_genz_families():
    def scipys(f, seed):
        def by_columns(x):
            return f(x.reshape(5, -1).T).squeeze()

        return integrate.qmc_quad(by_columns, [0] * 5, [1] * 5, qrng=qmc.Sobol(5, rng=seed))[0]

    ratios = []
    for family in FAMILIES:
        for seed in range(3):
            f, exact = random_problem(family, 5, seed)
            ours = pc.integrate(f, UNIT * 5, n=8192, rng=seed).value
            ratios.append(abs((ours - exact) / (scipys(f, seed) - exact)))
    assert stats.gmean(ratios) < 0.5


@pytest.mark.parametrize("method", ["auto", "sobol"])
def test_replicates_that_agree_on_a_step_do_not_hide_its_error(method):
    for seed, end in enumerate(np.linspace(0.2, 0.8, 23)):
        estimate = pc.integrate(lambda x, end=end: x < end, UNIT, n=4096, rng=seed, method=method)
        assert_right(estimate, end, 1e-2)


def test_plain_error_is_the_textbook_one():
    seen = []

    def f(x):
        seen.append(1e6 + x[:, 0])
        return seen[-1]

    estimate = pc.integrate(f, UNIT, n=5001, method="plain")
    assert estimate.n == 5001
    assert estimate.value == pytest.approx(np.concatenate(seen).mean(), rel=1e-13)
    assert estimate.stderr == pytest.approx(stats.sem(np.concatenate(seen)), rel=1e-6)


@pytest.mark.parametrize("method", ["plain", "sobol"])
def test_one_point_carrying_the_weight_is_flagged(method):
    f = INTEGRALS["narrow peak"][0]
    flagged("sharply peaked", pc.integrate, f, UNIT * 5, n=8192, method=method)


@pytest.mark.parametrize(
    ("function", "f", "domain"),
    [
        (pc.integrate, lambda x: 1 / x, UNIT),
        (pc.integrate, lambda x: 1 / (1 - x), UNIT),
        (pc.integrate, lambda x: 1 / abs(x - 0.3), UNIT),
        (pc.integrate, lambda x: 1 / (1 + x), HALF_LINE),
        (pc.integrate, lambda x: 1 / (1 + abs(x)), LINE),
        (pc.integrate, lambda x: np.ones(len(x)), LINE * 2),
        (pc.expectation, lambda x: x, stats.cauchy()),
        (pc.expectation, lambda x: 1 / (1 - x), stats.uniform()),
    ],
)
def test_divergence_is_flagged(function, f, domain):
    flagged("heavy-tailed", function, f, domain, n=8192)


@pytest.mark.parametrize("method", ["auto", "sobol", "plain"])
def test_finding_nothing_is_not_an_exact_zero(method):
    def needle(x):
        return bump(x, 0.37, 1e-6)

    estimate = flagged("0 at every point", pc.integrate, needle, UNIT * 3, n=8192, method=method)
    assert (estimate.value, estimate.stderr) == (0, np.inf)


def test_the_warning_names_the_output_at_fault():
    estimate = flagged("Output 1", pc.integrate, lambda x: x * [1, 0], UNIT, n=4096)
    assert abs(estimate.value[0] - 0.5) < 4 * estimate.stderr[0] < 1e-2


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_counted_and_kept(odd):
    count = 0

    def f(x):
        nonlocal count
        count += (x > 0.9).sum()
        return np.where(x > 0.9, odd, x)[:, 0]

    estimate = flagged(r"NaN or infinite at \d+ of .* f\(\[0\.9", pc.integrate, f, UNIT, n=4096)
    assert estimate.n_nonfinite == count
    np.testing.assert_equal(estimate.value, odd)


@pytest.mark.parametrize("width", [1e-30, 1e30])
def test_an_integral_beyond_floating_point_is_flagged(width):
    flagged("log=True", pc.integrate, lambda x: np.ones(len(x)), [(0, width)] * 12, n=2048)


@pytest.mark.parametrize("method", ["auto", "sobol", "plain"])
@pytest.mark.parametrize("n", [30, 769, 1024, 5000])
@pytest.mark.filterwarnings("ignore::probcost.AccuracyWarning")
def test_n_is_the_whole_budget(n, method):
    sizes = []

    def f(x):
        sizes.append(len(x))
        return ridge(3, 0.5, 0.5, 0.05)(x)

    estimate = pc.integrate(f, UNIT * 3, n=n, method=method)
    assert 0.85 * n <= estimate.n == sum(sizes) <= n


@pytest.mark.parametrize("method", ["auto", "sobol", "plain"])
def test_a_tolerance_stops_the_run(method):
    f, exact = random_problem(next(iter(FAMILIES)), 4, 0, difficulty=0.3)
    loose, tight = (
        pc.integrate(f, UNIT * 4, n=1e12, rtol=rtol, method=method)
        for rtol in (0.1, 1e-2 if method == "plain" else 1e-5)
    )
    assert loose.n < tight.n < 1e7
    assert_right(loose, exact, 0.1 / 1.96)
    assert_right(tight, exact, (1e-2 if method == "plain" else 1e-5) / 1.96)


def test_a_tolerance_out_of_reach_is_flagged():
    flagged("tolerance", pc.integrate, lambda x: np.sin(7 * x), [(-1, 1)], n=4096, rtol=1e-3)
    estimate = pc.integrate(lambda x: np.sin(7 * x), [(-1, 1)], atol=1e-3)
    assert abs(estimate.value) < 1e-3
    assert estimate.n < 65536 / 4


@pytest.mark.parametrize("method", ["auto", "plain"])
def test_memory_does_not_grow_with_n(method):
    def peak(n):
        tracemalloc.start()
        pc.integrate(lambda x: np.cos(x.sum(axis=1)), UNIT * 4, n=n, method=method)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(2**22) < 1.2 * peak(2**18) < 20e6


def test_the_seed_fixes_the_result():
    f = INTEGRALS["two peaks"][0]
    seeds = (1, 1, np.random.default_rng(1), 2)
    a, b, c, d = (pc.integrate(f, UNIT * 4, n=8192, rng=seed).value for seed in seeds)
    assert a == b == c != d


def test_other_containers_and_types_give_the_same_result():
    def f(x):
        return np.round(10 * x.sum(axis=1))

    def untidy(x):
        values = pd.Series(f(x).astype(np.uint8))
        x[:] = 0
        return values

    expected = pc.integrate(f, [(0.0, 1.0), (2.0, 3.0)], n=4096)
    table = pd.DataFrame({"lower": [0, 2], "upper": [1, 3]})
    assert pc.integrate(untidy, table, n=4096.0).value == expected.value


def test_units_do_not_change_the_result():
    f, exact = random_problem(list(FAMILIES)[2], 3, 0)
    expected = pc.integrate(f, UNIT * 3, n=8192)
    scaled = pc.integrate(lambda x: 1e-200 * f(x / 1e40 - 1), [(1e40, 2e40)] * 3, n=8192)
    assert scaled.value == pytest.approx(1e-80 * expected.value, rel=1e-9, abs=0)
    assert_right(scaled, 1e-80 * exact, 1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": [(1, 0)]}, r"bounds\[0\] must have lower < upper"),
        ({"bounds": [(0, 1), (0, np.nan)]}, r"bounds\[1\]"),
        ({"bounds": [(0, 0, 0), (1, 1, 1)]}, "one .lower, upper. pair for each dimension"),
        ({"bounds": [(-1e308, 1e308)]}, "overflows"),
        ({"f": lambda x: x.sum()}, r"returned shape \(\)"),
        ({"f": lambda x: x.T}, "one value or row for each"),
        ({"f": lambda x: np.exp(1j * x)}, "real numbers"),
        ({"n": 0}, "n must be a whole number"),
        ({"rtol": -1}, "rtol must be"),
        ({"method": "vegas"}, "method must be one of"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        pc.integrate(**{"f": lambda x: x, "bounds": UNIT, **arguments})


def test_a_jump_in_a_smooth_function_shows_in_the_error():
    for seed, end in enumerate(np.linspace(0.2, 0.8, 101)):
        estimate = pc.integrate(lambda x, end=end: x + (x < end), UNIT, n=1024, rng=seed)
        assert_right(estimate, 0.5 + end, 1e-2)


def test_an_exact_result_meets_a_tight_tolerance():
    assert_right(pc.integrate(lambda x: x.sum(axis=1), UNIT * 3, rtol=1e-5), 1.5, 1e-5)


def test_a_run_with_a_tolerance_also_follows_a_late_peak():
    f = spike_on(wave, 2, 1e-3, seed=1)
    estimate = pc.integrate(f, UNIT * 2, n=1e8, rtol=1e-4)
    assert_right(estimate, 2, 1e-4)
    assert estimate.n < 2e6
