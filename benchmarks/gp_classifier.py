"""GPClassifier beside scikit-learn's GaussianProcessClassifier, with the same kernels.

Usage: python benchmarks/gp_classifier.py DATA_FOLDER

scikit-learn gets standardised columns, as it needs. So do we where one length scale is shared,
since that is part of the model; otherwise we get the raw ones.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _measure import best_time, duration, geometric_mean, header, row, verdict
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier, kernels
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import probcost as pc


def splits(folder):
    def read(name):
        table = pd.read_csv(folder / f"{name}.csv")
        return table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy()

    (X, y), (new, truth) = read("pima_train"), read("pima_test")
    yield "pima", X, new, y, truth
    yield "ionosphere", *train_test_split(*read("ionosphere"), train_size=250, random_state=0)
    yield "banana", *train_test_split(*read("banana"), train_size=1000, random_state=0)


def compare(folder, shared):
    header("data", "rows", "log loss", "scikit-learn's", "fit", "scikit-learn's", "ratio")
    ratios, excesses = [], []
    for name, X, new, y, truth in splits(folder):
        scaled = tuple(map(StandardScaler().fit(X).transform, (X, new)))
        ours = pc.GPClassifier(
            pc.kernels.RBF(lengthscale=1.0) if shared else pc.kernels.Matern(), average=False
        )
        kernel = kernels.RBF() if shared else kernels.Matern(np.ones(X.shape[1]), nu=2.5)
        runs = (
            (ours, scaled if shared else (X, new)),
            (GaussianProcessClassifier(1 * kernel), scaled),
        )
        times = [best_time(partial(model.fit, tables[0], y), repeats=2) for model, tables in runs]
        losses = [log_loss(truth, model.predict_proba(tables[1])) for model, tables in runs]
        ratios.append(times[1] / times[0])
        excesses.append(losses[0] - losses[1])
        row(
            name, len(X), *(f"{x:.3f}" for x in losses), *map(duration, times), f"{ratios[-1]:.1f}x"
        )
    verdict(f"log loss at most 0.01 above (worst {max(excesses):+.3f})", max(excesses) <= 0.01)
    verdict(f"at least 3x faster ({geometric_mean(ratios):.1f}x)", geometric_mean(ratios) >= 3)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for shared, title in (
        (False, "Matern 5/2, a length scale a column"),
        (True, "RBF, one shared"),
    ):
        print(f"\n{title}")
        compare(Path(sys.argv[1]), shared)
