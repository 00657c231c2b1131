"""What follows a fit: its description, its hyperparameters' posterior, its file and its plots."""

import io
import pickle
import tempfile
from functools import cache, partial
from pathlib import Path

import joblib
import pymc as pm
from matplotlib.figure import Figure

import probcost as pc
from probcost.kernels import Linear, Matern, Periodic

from .case import Area, frame
from .gp_solvers import conditioned
from .inference import quartic_fit
from .models import fitted, inputs, series, tuned

FOLDER = tempfile.TemporaryDirectory()
KINDS = {"regressor": "gaussian", "classifier": "two classes"}
ATTRIBUTES = (
    "kernel_ mean_ theta_ theta_names_ solver_ converged_ jitter_ log_marginal_likelihood_value_ "
    "n_features_in_ feature_names_in_"
)

area = Area("After a fit")


def attributes(n, kind):
    gp = tuned(200, 2, kind, frame)
    names = [*ATTRIBUTES.split(), "noise_" if kind == "gaussian" else "classes_"]
    return lambda: [getattr(gp, name) for name in names]


for word, kind in KINDS.items():
    area.case(f"{word}: every fitted attribute")(partial(attributes, kind=kind))
    area.case(f"{word}: summary", (20, 200))(lambda n, kind=kind: tuned(n, 2, kind).summary)
    area.case(f"{word}: to_pymc", (20, 200))(lambda n, kind=kind: tuned(n, 2, kind).to_pymc)


@area.case("regressor: hyperposterior", (15, 150), 3)
def _(n):
    """ADVI's 10,000 steps would take minutes at the larger size."""
    gp = tuned(n)
    advi = partial(pm.fit, model=gp.to_pymc(), random_seed=0, progressbar=False)
    return gp.hyperposterior, {"pm.fit": advi} if n < 100 else {}


@area.case("classifier: hyperposterior", (6, 60), 3)
def _(n):
    return tuned(n, 1, "two classes").hyperposterior


@cache
def additive(form):
    kernel = Linear() + Periodic(period=12.0) + Matern(lengthscale=50.0)
    return pc.GPRegressor(kernel, optimize=False).fit(*map(form, series(500)))


@area.tables("predict_components at n rows", (1, 5000))
def _(n, form):
    return partial(additive(form).predict_components, form(250 + 125 * inputs(n, 1)))


area = Area("Saving")


def path(name):
    return Path(FOLDER.name, name)


@area.tables("save n rows", (100, 1000), 2)
def _(n, form):
    ours, theirs, _ = fitted(n, form)
    return partial(ours.save, path("ours")), {
        "pickle of scikit-learn": lambda: path("pickle").write_bytes(pickle.dumps(theirs)),
        "joblib of scikit-learn": lambda: joblib.dump(theirs, path("joblib")),
    }


@area.tables("load n rows and predict one", (100, 1000), 2, atol=0.15)
def _(n, form):
    (ours, theirs, _), new = fitted(n, form), form(inputs(1))
    ours.save(path("ours"))
    path("pickle").write_bytes(pickle.dumps(theirs))
    return lambda: pc.load(path("ours")).predict(new, True), {
        "pickle of scikit-learn": lambda: pickle.loads(path("pickle").read_bytes()).predict(
            new, True
        )
    }


def round_trip(gp):
    new = inputs(1, gp.n_features_in_)

    def ours():
        gp.save(path("ours"))
        return pc.load(path("ours")).predict(new)

    def pickled():
        path("pickle").write_bytes(pickle.dumps(gp))
        return pickle.loads(path("pickle").read_bytes()).predict(new)

    return ours, {"pickle of the same model": pickled}


for name in ("state_space", "inducing", "neighbors"):
    area.case(f"{name}: save, load and predict one", (2000, 20_000), atol=0)(
        lambda n, name=name: round_trip(conditioned(name, n))
    )
area.case("classifier: save, load and predict one", (20, 200), 2, atol=0)(
    lambda n: round_trip(tuned(n, 2, "two classes"))
)

area = Area("Plots, drawn to pixels")


def drawn(picture, subject):
    def draw():
        figure = Figure()
        picture(subject, ax=figure.subplots())
        figure.savefig(io.BytesIO(), format="raw")

    return draw


for name, picture, model, sizes, power in (
    ("fit: a series", "fit", partial(conditioned, "state_space"), (2000, 200_000), 1),
    ("fit: a map", "fit", partial(conditioned, "inducing"), (5000, 50_000), 1),
    ("fit: slices", "fit", lambda n: fitted(n, frame)[0], (100, 1000), 2),
    ("fit: counts", "fit", partial(tuned, kind="poisson"), (20, 200), 2),
    ("calibration", "calibration", partial(conditioned, "state_space"), (2000, 200_000), 1),
    ("calibration: classes", "calibration", lambda n: tuned(n, 2, "two classes"), (20, 200), 3),
    ("elbo", "elbo", lambda n: quartic_fit(), (0,), 0),
):
    area.case(name, sizes, power)(
        lambda n, picture=picture, model=model: drawn(getattr(pc.plot, picture), model(n))
    )
