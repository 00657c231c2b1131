"""A surrogate study of water flowing through a borehole: design, fit, next runs, and its uses.

The simulator is that of Morris, Mitchell and Ylvisaker (1993), with its four idlest inputs held.
"""

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import probcost as pc

BOX = {
    "radius": (0.05, 0.15),  # m
    "head": (170, 410),  # m, between the two aquifers
    "length": (1120, 1680),  # m
    "conductivity": (9855, 12045),  # m a year
}


def simulate(runs):
    """The flow, in cubic metres a year."""
    log = np.log(25_000 / runs.radius)
    resistance = 2 * runs.length * 89_000 / (log * runs.radius**2 * runs.conductivity)
    return 2 * np.pi * 89_000 * runs["head"] / (log * (1 + resistance + 89_000 / 90))


def design(count, seed):
    points = stats.qmc.LatinHypercube(len(BOX), seed=seed).random(count)
    return pd.DataFrame(stats.qmc.scale(points, *np.transpose([*BOX.values()])), columns=[*BOX])


# Start from a small design, and add the runs that teach most.
runs, candidates, check = design(12, seed=0), design(1000, seed=1), design(200, seed=2)
gp = pc.GPRegressor(noise=pc.Fixed(0)).fit(runs, simulate(runs))
for _ in range(3):
    runs = pd.concat([runs, candidates.iloc[gp.suggest(candidates, 6)]])
    gp.fit(runs, simulate(runs))
    print(f"{len(runs)} runs: error {np.std(gp.predict(check) - simulate(check)):.2f} m³ a year")

# Which inputs matter, and how often is the flow high?
print(gp.sensitivity([stats.uniform(low, high - low) for low, high in BOX.values()]))
shares = (gp.sample_functions(200)(candidates) > 120).mean(axis=0)
print(f"The flow passes 120 in {shares.mean():.1%} ± {shares.std():.1%} of the box.")

# Infer the radius of a real borehole from flows that were measured at several heads.
known = {"head": [200, 260, 320, 380], "length": 1400, "conductivity": 11_000}
flows = np.random.default_rng(0).normal(simulate(pd.DataFrame(known).assign(radius=0.11)), 2)
with pm.Model() as model:
    mean, std = gp.predict_tensor({"radius": pm.Uniform("radius", *BOX["radius"]), **known})
    pm.Normal("flow", mean, (std**2 + 2**2) ** 0.5, observed=flows)
print(pc.fit_vi(model).summary())
