"""The estimators' methods for the posterior of their hyperparameters."""


class Bayesian:
    pass
