"""pc.integrate beside scipy.integrate.qmc_quad and vegas, on Genz's families at equal evaluations.

python benchmarks/integration.py [errors] [coverage] [times] [hard]
"""

import sys
import warnings

import _hard
import gvar
import numpy as np
import vegas
from _genz import FAMILIES, random_problem
from _measure import best_time, duration, geometric_mean, header, row, verdict
from scipy import integrate
from scipy.stats import qmc

import probcost as pc

N = 65536
DIMS = (2, 5, 10, 20)
SEEDS = 10


def ours(f, dim, seed, n=N):
    return pc.integrate(f, [(0, 1)] * dim, n=n, rng=seed).value


def qmc_quad(engine):
    def run(f, dim, seed):
        return integrate.qmc_quad(
            lambda x: f(np.reshape(x, (dim, -1)).T).squeeze(),
            np.zeros(dim),
            np.ones(dim),
            n_estimates=8,
            n_points=N // 8,
            qrng=engine(dim, rng=seed),
        ).integral

    return run


def vegas_with(discarded, kept):
    """Adapt for some iterations and drop their results, as its manual advises; then estimate."""

    def run(f, dim, seed):
        gvar.ranseed(seed + 1)
        integrator, batch = vegas.Integrator([(0, 1)] * dim), vegas.lbatchintegrand(f)
        each = N // (discarded + kept)
        integrator(batch, nitn=discarded, neval=each)
        return integrator(batch, nitn=kept, neval=each).mean

    return run


# Each peer is credited, in every row, with whichever of its settings did best there.
PEERS = {
    "qmc_quad": [qmc_quad(qmc.Sobol), qmc_quad(qmc.Halton)],
    "vegas": [vegas_with(5, 10), vegas_with(3, 5), vegas_with(1, 3)],
}


def relative_rmse(method, problems, dim):
    errors = [method(f, dim, seed) / exact - 1 for seed, (f, exact) in enumerate(problems)]
    return np.sqrt(np.mean(np.square(errors)))


def errors():
    print(f"\nRelative RMSE over {SEEDS} random problems, {N} evaluations each")
    header("family", "dim", "probcost", *PEERS, "ratio to the better")
    ratios = []
    for family in FAMILIES:
        for dim in DIMS:
            problems = [random_problem(family, dim, seed) for seed in range(SEEDS)]
            own = relative_rmse(ours, problems, dim)
            peers = [min(relative_rmse(m, problems, dim) for m in ms) for ms in PEERS.values()]
            ratios.append(own / min(peers))
            row(family.__name__, dim, *(f"{e:.1e}" for e in (own, *peers)), f"{ratios[-1]:.2g}")
    ratio = geometric_mean(ratios)
    verdict(f"at most half the error of the better peer ({ratio:.3g})", ratio <= 0.5)


def coverage(seeds=200):
    print(f"\nShare of 95% intervals that hold the truth, over {seeds} random problems")
    header("family", *(f"dim {dim}" for dim in DIMS), "flagged")
    shares = []
    for family in FAMILIES:
        flagged = 0
        for dim in DIMS:
            covered = 0
            for seed in range(seeds):
                f, exact = random_problem(family, dim, seed)
                estimate = pc.integrate(f, [(0, 1)] * dim, n=N, rng=seed)
                lower, upper = estimate.interval(0.95)
                covered += lower <= exact <= upper
                flagged += not estimate.reliable
            shares.append(covered / seeds)
        row(family.__name__, *(f"{share:.1%}" for share in shares[-len(DIMS) :]), flagged)
    verdict(f"coverage of 92% or more (least {min(shares):.1%})", min(shares) >= 0.92)


def times():
    print(f"\nTime of one call with {N} evaluations")
    header("family", "dim", "probcost", 'method="sobol"', *PEERS)

    def unadapted(f, dim, seed):
        return pc.integrate(f, [(0, 1)] * dim, n=N, rng=seed, method="sobol")

    methods = [ours, unadapted, *(settings[0] for settings in PEERS.values())]
    for family in FAMILIES:
        for dim in DIMS:
            f = random_problem(family, dim, 0).f
            seconds = [best_time(lambda m=m, f=f, d=dim: m(f, d, 0), budget=0.2) for m in methods]
            row(family.__name__, dim, *map(duration, seconds))


def hard(seeds=20):
    print(f"\nHard integrands, {seeds} random problems each. Wrong is 5 standard errors out")
    header("family", "wrong, unflagged", "flagged", "median relative error")
    for name, family in _hard.FAMILIES.items():
        silent, flagged, errors = 0, 0, []
        for seed in range(seeds):
            problem = family(np.random.default_rng([seed, 1]))
            estimate = problem.solve(n=N, rng=seed)
            error = abs(estimate.value - problem.exact)
            silent += estimate.reliable and error > 5 * estimate.stderr
            flagged += not estimate.reliable
            errors.append(error / abs(problem.exact))
        row(name, silent, flagged, f"{np.median(errors):.1e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", pc.AccuracyWarning)  # counted in the coverage table
    tables = {table.__name__: table for table in (errors, coverage, times, hard)}
    for name in sys.argv[1:] or tables:
        tables[name]()
