"""The state-space solver beside tinygp's quasiseparable one, and at a million rows.

Run: python benchmarks/state_space.py DATA_FOLDER
"""

import argparse
import tracemalloc
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import tinygp
from _measure import best_time, duration, header, row, timed, verdict

import probcost as pc
from probcost.kernels import Linear, Matern, Periodic

jax.config.update("jax_enable_x64", True)

NEW_TIMES = 100_000
PEERS = {1.5: tinygp.kernels.quasisep.Matern32, 2.5: tinygp.kernels.quasisep.Matern52}
KERNELS = [
    Matern(nu=2.5, lengthscale=30.0),
    Matern(nu=1.5, lengthscale=30.0) + Matern(nu=2.5, lengthscale=900.0) + Linear(),
    Matern(nu=1.5, lengthscale=900.0) * Periodic(period=100.0, lengthscale=1.0),
]


def tinygp_evidence(nu, t, y):
    """A compiled function from log length scale, variance and noise to the value and gradient."""

    @jax.jit
    @jax.value_and_grad
    def evidence(theta, t, y):
        lengthscale, variance, noise = jnp.exp(theta)
        kernel = PEERS[nu](scale=lengthscale, sigma=jnp.sqrt(variance))
        return tinygp.GaussianProcess(kernel, t, diag=noise, assume_sorted=True).log_probability(y)

    t, y = jnp.asarray(t), jnp.asarray(y)
    return lambda theta: jax.block_until_ready(evidence(theta, t, y))


def compare(label, nu, t, y):
    """Print one row. Gives the speed-up, and the cost of predicting in evaluations."""
    gp = pc.GPRegressor(Matern(nu=nu), mean=y.mean(), solver="state_space", average=False)
    gp.fit(t[:100], y[:100])  # compiles
    fit = timed(lambda: gp.fit(t, y))[0]
    # Clear of the noise floor, which tinygp lacks, so that both compute the same thing.
    theta = np.append(gp.theta_[:2], np.log(0.01 * y.var()))
    peer = tinygp_evidence(nu, t, y - y.mean())
    for ours, theirs in zip(gp.log_marginal_likelihood(theta, True), peer(theta), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-3)
    new = np.random.default_rng(0).uniform(t[0], t[-1], NEW_TIMES)
    ours = best_time(lambda: gp.log_marginal_likelihood(theta, eval_gradient=True))
    theirs = best_time(lambda: peer(theta))
    many = best_time(lambda: gp.predict(new, return_std=True))
    one = best_time(lambda: gp.predict(new[:1], return_std=True), budget=0.2)
    row(
        label,
        nu,
        *map(duration, (ours, theirs)),
        f"{theirs / ours:.1f}x",
        *map(duration, (many, one, fit)),
    )
    return theirs / ours, many / ours


def against_tinygp(folder):
    t, y = np.loadtxt(folder / "ecg.csv.gz", delimiter=",", skiprows=1).T
    kept = np.sort(np.random.default_rng(0).choice(len(t), len(t) // 2, replace=False))
    jittered = t[kept] + np.random.default_rng(1).uniform(-0.1, 0.1, len(kept))
    costs = (
        "evidence and gradient",
        "tinygp",
        "speed-up",
        f"{NEW_TIMES:,} new times",
        "one",
        "fit",
    )
    header("data", "nu", *costs)
    speed_up, predicting = compare("ECG", 1.5, t, y)
    compare("ECG", 2.5, t, y)
    compare("half of it, at uneven times", 1.5, jittered, y[kept])
    verdict(f"at least 4x faster than tinygp ({speed_up:.1f}x)", speed_up >= 4)
    verdict(f"predicting takes at most 3 evaluations ({predicting:.1f})", predicting <= 3)


def fit_and_predict(kernel, rows):
    """The seconds and peak bytes to condition on uneven, unsorted times and predict at others."""
    rng = np.random.default_rng(0)
    t, new = rng.uniform(0, rows, rows), rng.uniform(0, rows, rows // 10)
    y = np.sin(2 * np.pi * t / 100) + np.sin(t / 777) + rng.normal(0, 0.3, rows)
    gp = pc.GPRegressor(kernel, noise=0.09, solver="state_space", optimize=False)
    gp.fit(t[:100], y[:100])  # compiles
    tracemalloc.start()
    seconds = timed(lambda: gp.fit(t, y).predict(new, return_std=True))[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def scaling(rows):
    header("kernel, not tuned", f"{rows // 10:,} rows", f"{rows:,} rows", "peak memory")
    peaks = []
    for kernel in KERNELS:
        small, (large, peak) = fit_and_predict(kernel, rows // 10)[0], fit_and_predict(kernel, rows)
        row(kernel, duration(small), duration(large), f"{peak / 1e9:.2f} GB")
        peaks.append(peak)
    verdict(f"{rows:,} rows fit and predict in under 4 GB", max(peaks) < 4e9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ecg.csv.gz")
    parser.add_argument("--rows", type=int, default=1_000_000, help="for the test of scaling")
    arguments = parser.parse_args()
    against_tinygp(arguments.data)
    scaling(arguments.rows)
