"""Divergences of tables, beside the fastest function of SciPy or scikit-learn that gives each.

probcost checks its input in every call. The peers from scipy.spatial and scipy.special check
nothing; the last column is the shortest unchecked expression, for reference.

    python benchmarks/divergences.py [--sizes 100 10000000] [--budget 1]
"""

import argparse

import numpy as np
from _measure import duration, header, row, speed_verdicts, time_per_call
from scipy import special, stats
from scipy.spatial import distance
from sklearn import metrics

from probcost import divergences as div


def cases(size):
    """Name, probcost's call, the peers' calls by name, and an unchecked expression."""
    rng = np.random.default_rng(0)
    p, q = rng.dirichlet(np.ones(size), 2)
    close = 0.999 * p + 0.001 * q
    counts = rng.poisson(1.0, size).astype(float)
    a, b = np.log(p), np.log(q)
    P, Q = rng.dirichlet(np.ones(10), (2, size // 10))
    yield (
        "entropy",
        lambda: div.entropy(p),
        {"stats.entropy": lambda: stats.entropy(p)},
        lambda: special.entr(p).sum(),
    )
    yield (
        "cross entropy",
        lambda: div.cross_entropy(p, q),
        {"stats.entropy, twice": lambda: stats.entropy(p) + stats.entropy(p, q)},
        lambda: -special.xlogy(p, q).sum(),
    )
    for name, other in (("KL", q), ("KL, nearly equal", close)):
        yield (
            name,
            lambda other=other: div.kl(p, other),
            {"stats.entropy": lambda other=other: stats.entropy(p, other)},
            lambda other=other: special.rel_entr(p, other).sum(),
        )
    yield (
        "KL, counts with zeros",
        lambda: div.kl(counts, q, normalize=True),
        {"stats.entropy": lambda: stats.entropy(counts, q)},
        lambda: special.rel_entr(counts / counts.sum(), q).sum(),
    )
    yield (
        "KL, rows of 10",
        lambda: div.kl(P, Q, axis=1),
        {"stats.entropy": lambda: stats.entropy(P, Q, axis=1)},
        lambda: special.rel_entr(P, Q).sum(axis=1),
    )
    yield (
        "KL, logits",
        lambda: div.kl(a, b, logits=True),
        {"softmax, stats.entropy": lambda: stats.entropy(special.softmax(a), special.softmax(b))},
        lambda: special.rel_entr(special.softmax(a), special.softmax(b)).sum(),
    )
    yield (
        "Jeffreys",
        lambda: div.jeffreys(p, q),
        {"stats.entropy, twice": lambda: (stats.entropy(p, q) + stats.entropy(q, p)) / 2},
        lambda: (p - q) @ np.log(p / q) / 2,
    )
    yield (
        "Jensen-Shannon",
        lambda: div.jensen_shannon(p, q),
        {"distance.jensenshannon": lambda: distance.jensenshannon(p, q) ** 2},
        lambda: (special.rel_entr(p, m := (p + q) / 2) + special.rel_entr(q, m)).sum() / 2,
    )
    yield (
        "L1",
        lambda: div.l1(p, q),
        {
            "distance.cityblock": lambda: distance.cityblock(p, q),
            "mean_absolute_error": lambda: size * metrics.mean_absolute_error(p, q),
        },
        lambda: np.abs(p - q).sum(),
    )
    yield (
        "squared L2",
        lambda: div.squared_l2(p, q),
        {
            "distance.sqeuclidean": lambda: distance.sqeuclidean(p, q),
            "mean_squared_error": lambda: size * metrics.mean_squared_error(p, q),
        },
        lambda: (gap := p - q) @ gap,
    )
    yield (
        "squared Hellinger",
        lambda: div.squared_hellinger(p, q),
        {"distance.sqeuclidean": lambda: 2 * distance.sqeuclidean(np.sqrt(p), np.sqrt(q))},
        lambda: 2 * np.square(np.sqrt(p) - np.sqrt(q)).sum(),
    )


def compare(size, budget):
    """Print a table, and return our times and the speed-ups."""
    header(f"{size:,} elements", "probcost", "fastest peer", "its time", "speed-up", "unchecked")
    timings = []
    for name, ours, peers, unchecked in cases(size):
        for other in (*peers.values(), unchecked):
            np.testing.assert_allclose(ours(), other(), rtol=1e-6)
        mine, bare = time_per_call(ours, budget), time_per_call(unchecked, budget)
        theirs, peer = min((time_per_call(call, budget), label) for label, call in peers.items())
        timings.append((mine, theirs / mine))
        row(name, duration(mine), peer, duration(theirs), f"{theirs / mine:.2f}x", duration(bare))
    return timings


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000_000])
    parser.add_argument("--budget", type=float, default=1.0, help="seconds for each timing")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        speed_verdicts(compare(size, arguments.budget))


if __name__ == "__main__":
    main()
