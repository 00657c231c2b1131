"""The scikit-learn estimators: arguments in, results out."""
