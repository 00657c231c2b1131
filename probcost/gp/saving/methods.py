"""The estimators' method for saving."""


class Saveable:
    pass
