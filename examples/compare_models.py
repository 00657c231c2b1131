"""Compare two PyMC models of real data, by their ELBOs and by ``az.compare``.

Engel's 1857 survey gives the income and food spending of 235 Belgian households. Is the scatter
about the trend the same for all of them, or does it grow with income?
"""

import arviz as az
import numpy as np
import pymc as pm
from statsmodels.datasets import engel

import probcost as pc

households = engel.load_pandas().data
income, food = households["income"].to_numpy(), households["foodexp"].to_numpy()


def spending_model(scatter_grows):
    """Raw francs, with nothing centred or scaled. Evidence needs proper priors."""
    with pm.Model(coords={"household": households.index}) as model:
        mean = pm.Normal("base", 0, 500) + pm.Normal("share", 0.5, 0.5) * income
        scatter = pm.HalfNormal("scatter", 200)
        if scatter_grows:
            scatter = scatter * (income / np.median(income)) ** pm.Normal("power", 0, 1)
        pm.StudentT("food", nu=4, mu=mean, sigma=scatter, observed=food, dims="household")
    return model


fits = {
    "constant scatter": pc.fit_vi(spending_model(scatter_grows=False)),
    "growing scatter": pc.fit_vi(spending_model(scatter_grows=True)),
}
for name, fit in fits.items():
    print(f"{name}\n{fit.summary()}\n")

# The ELBO bounds the log evidence from below; the gap is the KL divergence to the posterior.
constant, growing = fits.values()
print(
    f"Log Bayes factor for growing scatter, by ELBO: {growing.elbo.value - constant.elbo.value:.2f}"
)
print(f"By importance sampling: {growing.log_evidence.value - constant.log_evidence.value:.2f}\n")

# Leave-one-out prediction asks another question, and depends far less on the priors.
print(az.compare({name: fit.to_arviz() for name, fit in fits.items()}))
