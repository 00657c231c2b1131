"""Forecast atmospheric CO2 at Mauna Loa with the default Gaussian process.

The weekly record (Keeling and Whorf, Scripps Institution of Oceanography) ships with statsmodels.
Usage: python examples/co2.py [picture.png]
"""

import sys
import time

import matplotlib.pyplot as plt
from statsmodels.datasets import co2

import probcost as pc
from probcost import costs

monthly = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
train, test = monthly[:"1995"], monthly["1996":]

start = time.perf_counter()
gp = pc.GPRegressor().fit(train.index, train)
print(f"Tuned {len(gp.theta_)} hyperparameters in {time.perf_counter() - start:.2f} s.\n")
print(gp.summary())

mean, std = gp.predict(test.index, return_std=True)
lower, upper = gp.predict_interval(test.index)
print(f"\nOn the {len(test)} held-out months from 1996:")
print(f"  RMSE          {costs.mse(test, mean) ** 0.5:.2f} ppm")
print(f"  CRPS          {costs.crps(test, mean, std):.2f} ppm")
print(f"  95% coverage  {costs.coverage(test, lower, upper):.0%}")

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
axes.plot(train["1985":], ".", color="0.45", markersize=4, label="training months")
axes.plot(test, ".", color="C3", markersize=4, label="held-out months")
axes.plot(test.index, mean, linewidth=1, label="forecast")
axes.fill_between(test.index, lower, upper, alpha=0.25, linewidth=0, label="95% interval")
axes.set(ylabel="CO$_2$ (ppm)", title="Mauna Loa: trained on 1958 to 1995")
axes.legend(frameon=False)
path = sys.argv[1] if len(sys.argv) > 1 else "co2.png"
figure.savefig(path, dpi=110)
print(f"\nWrote {path}")
