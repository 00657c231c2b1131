"""pc.Gaussian beside scipy.stats.multivariate_normal, on dense covariances.

Run: python benchmarks/gaussian.py [--dims 3 50 1000]
"""

import argparse

import numpy as np
from _measure import duration, header, row, speed_verdicts, time_per_call
from scipy.stats import multivariate_normal

from probcost import Gaussian


def cases(dim, n, rng):
    """Each task's name, our call and SciPy's."""
    factor = rng.normal(size=(dim, 2 * dim))
    mean, cov = rng.normal(size=dim), factor @ factor.T
    ours, theirs = Gaussian(mean, cov), multivariate_normal(mean, cov)
    points = ours.sample(n, rng)
    point = points[0]
    np.testing.assert_allclose(ours.logpdf(points), theirs.logpdf(points), rtol=1e-9)
    yield (
        "build, then one log density",
        lambda: Gaussian(mean, cov).logpdf(point),
        lambda: multivariate_normal.logpdf(point, mean, cov),
    )
    yield "one log density", lambda: ours.logpdf(point), lambda: theirs.logpdf(point)
    yield f"{n:,} log densities", lambda: ours.logpdf(points), lambda: theirs.logpdf(points)
    yield f"{n:,} draws", lambda: ours.sample(n, rng), lambda: theirs.rvs(n, random_state=rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dims", type=int, nargs="+", default=[3, 50, 1000])
    parser.add_argument("--points", type=int, default=10_000)
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each timing")
    options = parser.parse_args()
    header("Task", "Dimensions", "probcost", "SciPy", "Speed-up")
    timings = []
    for dim in options.dims:
        for name, *calls in cases(dim, options.points, np.random.default_rng(0)):
            ours, theirs = (time_per_call(call, options.budget) for call in calls)
            timings.append((ours, theirs / ours))
            row(name, f"{dim:,}", duration(ours), duration(theirs), f"{theirs / ours:.2f}x")
    speed_verdicts(timings)


if __name__ == "__main__":
    main()
