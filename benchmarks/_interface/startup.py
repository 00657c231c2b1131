"""What a fresh process pays. Each time includes the interpreter's own start."""

import subprocess
import sys

from .case import Area

area = Area("A fresh process")

DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=({rows}, {columns}))
y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.3, len(X))
"""
OURS = "import probcost as pc; pc.GPRegressor().fit(X, y).predict(X[:9], return_std=True)"
SCIKIT_LEARN = """
from sklearn.gaussian_process import GaussianProcessRegressor, kernels as k
kernel = k.ConstantKernel() * k.Matern(np.ones(X.shape[1]), nu=2.5) + k.WhiteKernel(0.1)
GaussianProcessRegressor(kernel).fit(X, y).predict(X[:9], return_std=True)
"""


def python(code):
    return lambda: subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@area.case("import probcost", wanted=1 / 1.5, in_process=False)
def _(n):
    return python("import probcost"), {"import numpy": python("import numpy")}


@area.case("a first fit, of 100 rows", in_process=False)
def _(n):
    data = DATA.format(rows=100, columns=3)
    return python(data + OURS), {"scikit-learn": python(data + SCIKIT_LEARN)}


@area.case("a first fit, of a series of 5,000 rows, with Numba's cache filled", in_process=False)
def _(n):
    return python(DATA.format(rows=5000, columns=1) + OURS)
