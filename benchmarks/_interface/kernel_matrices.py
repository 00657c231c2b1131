"""Kernels outside a fit."""

from functools import partial

from sklearn.gaussian_process import kernels as their

import probcost as pc
from probcost import kernels

from .case import Area
from .models import COLUMNS, inputs, mixed_table

area = Area("Kernels")


class Cauchy(kernels.Radial):
    def profile(self, r2):
        return 1 / (1 + r2)


KERNELS = {
    "RBF": (kernels.RBF(), their.RBF()),
    "Matern": (kernels.Matern(), their.Matern(nu=2.5)),
    "RationalQuadratic": (kernels.RationalQuadratic(), their.RationalQuadratic()),
    "Linear": (kernels.Linear(), their.DotProduct(0)),
    "Constant": (kernels.Constant(variance=pc.Fixed(2.0)), their.ConstantKernel(2.0)),
    "a user's own": (Cauchy(), their.RationalQuadratic(0.5**0.5)),
    "a sum of products": (
        kernels.RBF() * kernels.Linear() + kernels.Matern(nu=1.5),
        their.RBF() * their.DotProduct(0) + their.Matern(nu=1.5),
    ),
    "Periodic, one column": (kernels.Periodic(), their.ExpSineSquared()),
}


def matrix(n, name):
    X = inputs(n, 1 if "one column" in name else COLUMNS)
    ours, theirs = KERNELS[name]
    return lambda: ours(X), {"scikit-learn": lambda: theirs(X)}


for name in KERNELS:
    area.case(f"{name}: n by n", (20, 1000), 2, atol=1e-9)(partial(matrix, name=name))


@area.case("Matern and Categorical on a mixed frame: n by n", (20, 1000), 2)
def _(n):
    kernel = kernels.Matern(columns=["x0", "day"]) * kernels.Categorical(columns=["site"])
    return partial(kernel, mixed_table(n)[0])


@area.case("build, get_params and set_params")
def _(n):
    def ours():
        kernel = kernels.RBF(variance=pc.Fixed(2.0)) + kernels.Matern()
        return kernel.set_params(right__nu=0.5).get_params()

    peer = {
        "scikit-learn": lambda: (their.RBF() + their.Matern()).set_params(k2__nu=0.5).get_params()
    }
    return ours, peer
