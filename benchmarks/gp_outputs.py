"""Correlated outputs on three public tasks, beside coregionalised models in GPy and GPyTorch.

Usage: python benchmarks/gp_outputs.py DATA_FOLDER [accuracy | peers] [jura | eeg | exchange ...]
"""

import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _measure import duration, header, row, timed, verdict

import probcost as pc


def jura(folder):
    table = pd.read_csv(folder / "jura.csv")
    return table[["X", "Y"]], table[["Cd", "Ni", "Zn"]], {"Cd": slice(259, None)}


def eeg(folder):
    table = pd.read_csv(folder / "eeg.csv")
    hidden = dict.fromkeys(["FZ", "F1", "F2"], slice(-100, None))
    return table[["sample"]], table.drop(columns="sample"), hidden


def exchange(folder):
    rates = 1 / pd.read_csv(folder / "fx2007.csv").iloc[:, 3:]
    hidden = {"CAD/USD": slice(49, 100), "JPY/USD": slice(99, 150), "AUD/USD": slice(149, 200)}
    return pd.DataFrame({"day": range(len(rates))}), rates, hidden


TARGETS = {jura: 0.42, eeg: 0.49, exchange: 0.19}
PATIENCE = 8  # times our fit, after which a peer is stopped


def task(read, folder):
    """The inputs, all values, and which of them are held out."""
    X, Y, hidden = read(folder)
    is_test = np.zeros(Y.shape, dtype=bool)
    for name, rows in hidden.items():
        is_test[rows, Y.columns.get_loc(name)] = True
    return X, Y, is_test


def errors(Y, is_test, predicted):
    """MAE, and the mean square error over that of the training mean and of the test mean."""
    each = []
    for y, test, guess in zip(Y.to_numpy().T, is_test.T, predicted.T, strict=True):
        if test.any():
            misses, constant = (y - guess)[test], y[test] - np.nanmean(y[~test])
            square = np.mean(misses**2)
            each.append(
                [np.abs(misses).mean(), square / np.mean(constant**2), square / constant.var()]
            )
    return np.mean(each, axis=0)


def accuracy(folder, reads):
    header("task", "outputs", "MAE", "SMSE, training mean", "SMSE, test mean", "95% cover", "fit")
    results = []
    for read in reads:
        X, Y, is_test = task(read, folder)
        for outputs in ("independent", "auto"):
            gp = pc.GPRegressor(outputs=outputs)
            seconds = timed(lambda gp=gp, X=X, Y=Y, test=is_test: gp.fit(X, Y.mask(test)))[0]
            low, median, high = gp.predict_quantiles(X, [0.025, 0.5, 0.975]).swapaxes(0, 1)
            scores = errors(Y, is_test, median)[0], *errors(Y, is_test, gp.predict(X))[1:]
            cover = ((low <= Y) & (high >= Y)).to_numpy()[is_test].mean()
            row(
                read.__name__,
                outputs,
                *(f"{s:.4f}" for s in scores),
                f"{cover:.0%}",
                duration(seconds),
            )
        results.append((read, scores[0] if read is jura else scores[1], cover))
    for read, score, cover in results:
        is_met = score <= TARGETS[read] and (read is not jura or cover >= 0.9)
        verdict(f"{read.__name__} at most {TARGETS[read]} ({score:.3f})", is_met)


def by_gpy(xs, ys, X):
    import GPy

    kernel = GPy.kern.Matern52(X.shape[1], ARD=True)
    kernel = GPy.util.multioutput.ICM(X.shape[1], len(xs), kernel, W_rank=2)
    model = GPy.models.GPCoregionalizedRegression(xs, [y[:, None] for y in ys], kernel=kernel)
    model.optimize()
    marked = (np.column_stack([X, np.full(len(X), i)]) for i in range(len(xs)))
    return np.hstack([model.predict(x, include_likelihood=False)[0] for x in marked])


def by_gpytorch(xs, ys, X):
    """The Hadamard multitask model of its manual, with a hundred steps of Adam."""
    import gpytorch
    import torch

    class Model(gpytorch.models.ExactGP):
        def __init__(self, inputs, y):
            super().__init__(inputs, y, gpytorch.likelihoods.GaussianLikelihood())
            self.mean = gpytorch.means.ConstantMean()
            self.rows = gpytorch.kernels.MaternKernel(ard_num_dims=X.shape[1])
            self.outputs = gpytorch.kernels.IndexKernel(num_tasks=len(xs), rank=2)

        def forward(self, x, output):
            covariance = self.rows(x).mul(self.outputs(output))
            return gpytorch.distributions.MultivariateNormal(self.mean(x), covariance)

    torch.manual_seed(0)
    marks = torch.cat([torch.full((len(x), 1), i) for i, x in enumerate(xs)])
    inputs, y = (torch.tensor(np.vstack(xs)), marks), torch.tensor(np.concatenate(ys))
    model = Model(inputs, y).double()
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(100):
        optimiser.zero_grad()
        (-evidence(model(*inputs), y)).backward()
        optimiser.step()
    model.eval()
    with torch.no_grad():
        each = (model(torch.tensor(X), torch.full((len(X), 1), i)) for i in range(len(xs)))
        return np.column_stack([prediction.mean for prediction in each])


def within(seconds, function, *arguments):
    """Its result, or None if it takes longer."""

    def stop(*_):
        raise SystemExit  # which no optimiser catches

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    with suppress(SystemExit):
        result = function(*arguments)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return result


def peers(folder, reads):
    """They get standardised columns and outputs, and on Jura its logs."""
    import GPy  # noqa: F401
    import gpytorch  # noqa: F401

    header("task", "package", "MAE", "SMSE, training mean", "fit", "over ours")
    ratios = []
    for read in reads:
        X, Y, is_test = task(read, folder)
        pc.GPRegressor().fit(X[:20], Y.iloc[:20, -1])  # so that no import is timed
        ours = timed(lambda X=X, Y=Y, test=is_test: pc.GPRegressor().fit(X, Y.mask(test)))[0]
        x, Z = (
            ((X - X.mean()) / X.std()).to_numpy(),
            (np.log(Y) if read is jura else Y).mask(is_test),
        )
        mean, std = Z.mean().to_numpy(), Z.std().to_numpy()
        columns = ((Z - mean) / std).to_numpy().T
        xs, ys = [x[~np.isnan(z)] for z in columns], [z[~np.isnan(z)] for z in columns]
        for peer in (by_gpytorch, by_gpy):
            seconds, predicted = timed(partial(within, PATIENCE * ours, peer, xs, ys, x))
            ratios.append(seconds / ours)
            cells = ["stopped"] * 2
            if predicted is not None:
                predicted = mean + std * predicted
                scores = errors(Y, is_test, np.exp(predicted) if read is jura else predicted)
                cells = [f"{score:.4f}" for score in scores[:2]]
            row(read.__name__, peer.__name__[3:], *cells, duration(seconds), f"{ratios[-1]:.1f}")
    verdict("5x faster than the faster peer", min(ratios) >= 5)


if __name__ == "__main__":
    part = peers if "peers" in sys.argv else accuracy
    chosen = [read for read in TARGETS if read.__name__ in sys.argv] or TARGETS
    part(Path(sys.argv[1]) / "several_outputs", chosen)
