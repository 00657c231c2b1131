"""Tune a support vector regression of diabetes progression, then ask how sure the result is.

Run: python examples/tune_model.py
"""

import optuna
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import probcost as pc

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)


def model(**params):
    return make_pipeline(StandardScaler(), SVR(**params))


def objective(trial):
    """Cross-validated R^2. Fresh folds make it noisy, and keep the search from fitting them."""
    trial.suggest_float("C", 0.1, 1000, log=True)
    trial.suggest_float("epsilon", 0.1, 100, log=True)
    if trial.suggest_categorical("kernel", ["linear", "rbf"]) == "rbf":
        trial.suggest_float("gamma", 1e-4, 1, log=True)
    folds = KFold(4, shuffle=True, random_state=trial.number)
    return cross_val_score(model(**trial.params), X, y, cv=folds).mean()


def main():
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=pc.tuning.GPSampler(seed=0))
    study.optimize(objective, n_trials=40)

    pick = pc.tuning.recommend(study)
    print(f"Best score: trial {study.best_trial.number}. Probably best: trial {pick.number}.")

    gp, chosen = pc.tuning.surrogate(study), pick.params
    row = pc.tuning.parameter_table(study, [chosen])
    (mean,), (std,) = gp.predict(row, return_std=True, latent=True)
    print(f"{chosen} scored {pick.value:.3f}; expect {mean:.3f} +- {std:.3f}.")
    shares = gp.sensitivity()
    for name, share in zip(shares.names, shares.total, strict=True):
        print(f"{name} has a part in {share:.0%} of the variance")

    for name, params in (("scikit-learn's defaults", {}), ("tuned", chosen)):
        print(f"Test R^2, {name}: {model(**params).fit(X, y).score(X_test, y_test):.3f}")


if __name__ == "__main__":
    main()
