"""Learning the shape of the observations: the transform of y, the noise's pattern, and outliers.

They are tuned together with the kernel, on rows few enough to solve exactly, and then held fixed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._numerics.trust_region import Point
from ...kernels import Kernel
from ..hyperparameters.laplace import effective_parameters
from ..hyperparameters.optimize import Optimiser
from ..hyperparameters.surface import Optimum
from ..inference.choice import Chooser
from ..model import ties
from ..model.data import Data
from ..model.inputs import InputTransform
from ..model.means import Mean
from ..model.noise import NoiseModel, Pattern
from ..model.settings import Settings
from ..model.space import Space
from ..model.transform import Transform
from . import noise_pattern
from .panel import noise_sizes
from .residuals import Residuals

_ROUNDS = 6  # of discounting outliers, each of which brings smaller ones into view
_SETTLED = 0.7  # the ratio of noise levels from which a round has changed little
_ON_A_SUBSET = 1.0  # nats that a climb may leave; another subset would differ by more
_BOLD = 1.0  # the sd of the log noise over the rows, from which a wrong pattern does real harm


class Shape(NamedTuple):
    """Data and noise with their shape fixed, and what its tuning found for the rest."""

    data: Data
    noise: NoiseModel
    point: Point | None = None  # over the kernel and the noise level
    converged: bool = True
    rows: int = 0  # for which that is an optimum
    parameters: float = 0.0  # the effective number of those that are now fixed


def given_shape(settings: Settings, kernel: Kernel, data: Data, power: float | None) -> Shape:
    """The shape before any tuning, with what is to be learnt marked as tuned."""
    noise, y = settings.noise, data.y
    can_learn = len(data) > 2 and bool(np.ptp(y))
    varies = can_learn and settings.varies_noise
    learns = can_learn and settings.transform in ("auto", "power")
    if varies or learns:
        data = replace(data, unexplained=data.unexplained + ties.pile_variance(y))
    if (varies or learns) and ties.is_coarse(y):  # few values, so learn only what was asked by name
        varies, learns = settings.noise_form == "varying", settings.transform == "power"
        if noise.is_tuned and settings.transform not in ("power", "log"):
            noise = replace(noise, least=ties.rounding_variance(y))
    if settings.transform == "log":
        data = data.transformed(Transform.log(y))
    elif settings.transform and can_learn:
        start = replace(Transform.to_learn(y), is_tuned=learns and power is None)
        data = data.transformed(start if power is None else replace(start, power=power))
    if settings.varies_noise and len(sizes := noise_sizes(kernel)):
        return Shape(data, replace(noise, pattern=sizes))
    return Shape(data, replace(noise, tunes_pattern=varies))


def learn_shape(
    kernel: Kernel, given: Shape, mean: Mean, inputs: InputTransform, optimise: Optimiser
) -> Shape:
    """Tune the data's transform if it is tunable, and the noise's pattern if that is."""
    data, noise = given.data, given.noise
    if len(rows := optimise.subset(Space(kernel, noise, data))) < len(data):
        data, optimise = data.subset(rows), replace(optimise, tolerance=_ON_A_SUBSET)

    def tuned(noise: NoiseModel, data: Data, earlier: Optimum | None = None) -> Optimum:
        space = Space(kernel, noise, data)
        choose = Chooser("exact", space.start, data)
        if earlier is None:
            return optimise(space, choose)
        start = replace(earlier.objective.hyperparameters, noise=noise).theta
        return optimise(space, choose, start, len(data))

    if noise.tunes_pattern:
        columns = [c for c in kernel.read_columns() if c not in inputs.copies]
        noise = replace(noise, pattern=noise_pattern.slopes(data.X, columns, inputs.schema))
    optimum = tuned(noise, data)
    for turn in range(_ROUNDS if noise.tunes_pattern else 0):
        data, found = optimum.objective.data, optimum.objective.hyperparameters.noise
        residuals, pattern, inflation = Residuals.at(optimum, mean), found.pattern, None
        if turn == 0:
            pattern = noise_pattern.rescaled(optimum) + noise_pattern.curves(
                pattern, data.X, residuals
            )
        # Errors that lie together call for a curve, and must not be taken for outliers first.
        if len(pattern) == len(found.pattern) and len(data) == len(given.data):
            inflation = residuals.inflation()
        if inflation is None and (turn or len(pattern) == 1):  # one weight tells nothing of a prior
            break
        data = data if inflation is None else replace(data, inflation=inflation)
        optimum = tuned(replace(found, pattern=pattern), data, optimum)
        has_settled = optimum.objective.hyperparameters.noise.level > _SETTLED * found.level
        if has_settled and len(pattern) == len(found.pattern):
            break
    return _fixed(given, optimum)


def tune_shaped(
    kernel: Kernel, space: Space, shape: Shape, choose: Chooser, optimise: Optimiser
) -> Optimum:
    """Tune the rest on all rows, from where the shape's tuning left off.

    A few outliers in a subset can ask for a bold pattern that the other rows contradict. So a
    bold one is kept only if, on all rows, it beats constant noise at that noise's own optimum.
    """
    data, start, pattern = space.data, shape.point and shape.point.theta, shape.noise.pattern
    if start is None or shape.rows == len(data) or pattern.logs(data.X).std() < _BOLD:
        return optimise(space, choose, start, shape.rows)
    to_mean = np.append(0 * start[:-1], np.log(np.exp(pattern.logs(data.X)).mean()))  # level last
    constant = Space(kernel, replace(shape.noise, pattern=Pattern()), data)
    plain = optimise(constant, choose, start + to_mean, shape.rows)
    values = plain.objective.hyperparameters
    varying = replace(values, noise=replace(values.noise, pattern=pattern))
    start = values.theta - to_mean
    evidence = replace(plain.objective, hyperparameters=varying)(start).value
    is_better = evidence > plain.objective(values.theta).value
    return optimise(space, choose, start, len(data)) if is_better else plain


def _fixed(given: Shape, optimum: Optimum) -> Shape:
    found, seen = optimum.objective.hyperparameters, optimum.objective.data
    data = given.data.transformed(replace(found.transform, is_tuned=False))
    if len(seen) == len(data):
        data = replace(data, inflation=seen.inflation)
    is_shape = np.zeros(len(found.theta), dtype=bool)
    for block in found.blocks:
        is_shape[block.entries] = block.role.is_signed
    noise = replace(found.noise, tunes_pattern=False)
    parameters = effective_parameters(optimum.point, optimum.prior, is_shape)
    information = optimum.point.information
    rest = None if information is None else information[np.ix_(~is_shape, ~is_shape)]
    point = Point(found.theta[~is_shape], optimum.point.value, None, rest)
    return Shape(data, noise, point, optimum.converged, len(seen), parameters)
