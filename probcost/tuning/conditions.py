"""Which parameters a point will use, learnt from those that past trials asked for.

A wrong guess corrects itself: the trial still gets every parameter that it asks for, and its
record then contradicts the rule.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from .space import Space


class Condition(NamedTuple):
    """A child is absent where its parent is absent or lies in one of some intervals."""

    child: int
    parent: int
    lows: Array
    highs: Array

    def excludes(self, X: Array) -> NDArray[np.bool_]:
        x = X[:, [self.parent]]
        return np.isnan(x[:, 0]) | ((self.lows <= x) & (x <= self.highs)).any(axis=1)


def find_conditions(space: Space, X: Array) -> list[Condition]:
    """For each parameter that some rows lack, a rule that tells exactly which, if there is one."""
    # Branches hang on categories more often than on integers, and on those more than on floats.
    parents = np.lexsort([space.is_continuous, ~space.is_categorical])
    conditions = []
    for child in np.flatnonzero(np.isnan(X).any(axis=0) & ~np.isnan(X).all(axis=0)).tolist():
        absent = np.isnan(X[:, child])
        rules = (_rule(space, X, child, parent) for parent in parents[parents < child])
        if found := next((rule for rule in rules if (rule.excludes(X) == absent).all()), None):
            conditions.append(found)
    return conditions


def without_unused(X: Array, conditions: list[Condition]) -> Array:
    """A copy with NaN for the parameters that each row would not ask for."""
    X = X.copy()
    for condition in conditions:
        X[condition.excludes(X), condition.child] = np.nan
    return X


def _rule(space: Space, X: Array, child: int, parent: int) -> Condition:
    """The rule that excludes the parent's values that were seen without the child."""
    values, absent = X[:, parent], np.isnan(X[:, child])
    without = np.unique(values[absent & ~np.isnan(values)])
    if space.is_categorical[parent] or not len(without):
        return Condition(child, parent, without, without)
    if values[~absent][0] > without[-1]:
        return Condition(child, parent, np.array([-np.inf]), without[-1:])
    return Condition(child, parent, without[:1], np.array([np.inf]))
