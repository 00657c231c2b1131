"""Use an installed probcost as its users would. Pass "all" if it has its extras."""

import sys
import sysconfig
from pathlib import Path

import numpy as np

import probcost as pc


def check_files():
    """The installed copy has every module, stub and marker of the source."""
    installed, source = Path(pc.__file__).parent, Path(__file__).parents[1] / "probcost"
    assert installed.parent.samefile(sysconfig.get_path("purelib")), installed
    code = [*source.rglob("*.py"), *source.rglob("*.pyi")]
    files = ["py.typed", *(path.relative_to(source) for path in code)]
    missing = [name for name in files if not (installed / name).is_file()]
    assert not missing, missing


def fit(solver):
    x = np.linspace(0, 10, 200)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    gp = pc.GPRegressor(solver=solver).fit(x, y)
    assert np.allclose(gp.predict(x), np.sin(x), atol=0.15)
    return gp


def use_core():
    fit("exact")
    assert np.isfinite(fit("neighbors").sample_y([1, 2, 3])).all()
    assert "numba" in sys.modules
    assert np.isclose(pc.integrate(lambda x: x[:, 0], [(0, 1)]).value, 0.5, atol=1e-3)


def use_tuning():
    sampler = pc.tuning.GPSampler(seed=0, n_startup_trials=4)
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda trial: trial.suggest_float("x", -1, 2) ** 2, n_trials=10)
    assert study.best_value < 0.01


def use_pymc():
    data = pc.fit_vi(lambda x: -0.5 * (x[:, 0] - 3) ** 2, dim=1).to_arviz()
    assert abs(data.posterior["x"].mean() - 3) < 0.1


def use_plot():
    assert pc.plot.fit(fit("exact")).lines


def complaint(use):
    try:
        use()
    except ModuleNotFoundError as error:
        return str(error)
    return "It ran without its extra."


check_files()
use_core()
for extra, use in {"tuning": use_tuning, "pymc": use_pymc, "plot": use_plot}.items():
    if sys.argv[1:] == ["all"]:
        use()
    else:
        message = complaint(use)
        assert f'pip install ".[{extra}]"' in message, message
