"""The state-space solver's public face."""

from ...._data.checks import Array
from ....kernels import Kernel
from ..base import Choices, Plan, Solver
from .terms import noise_floor, objection


class StateSpace(Solver):
    r"""Kalman filtering: exact, and linear in the number of rows, for kernels over one column.

    It serves `Matern`, `Periodic`, `Linear` and `Constant`, and their sums and products. Each is
    the covariance of :math:`f(t) = h(t)^T x(t)` for a state that follows
    :math:`dx = F x\,dt + dw`. With d numbers in the state, a fit takes :math:`O(n d^2)` time.
    Times may be uneven, repeated and unsorted.

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> t = np.arange(5000.0)
    >>> y = np.sin(t / 50) + np.random.default_rng(0).normal(0, 0.1, 5000)
    >>> gp = pc.GPRegressor(solver=pc.solvers.StateSpace()).fit(t, y)
    >>> gp.predict([78.5, 235.5]).round(1)
    array([ 1., -1.])
    """

    name = "state_space"
    evidence_is = "exact"
    is_sequential = True
    keeps_effects = False

    def check(self, rows: int, kernel: Kernel) -> None:
        if message := objection(kernel):
            raise ValueError(message)

    def prepare(self, X: Array, targets: Array, kernel: Kernel, noise: Array) -> Plan:
        return self.resumed(X, targets, kernel, {})

    def resumed(self, X: Array, targets: Array, kernel: Kernel, choices: Choices) -> Plan:
        from .plan import StateSpacePlan  # loads Numba

        return StateSpacePlan.of(X, targets, kernel)

    def noise_floor(self, rows: int) -> float:
        return noise_floor(rows)
