"""How observations arise from a latent function: formulas only, which know no solver."""

from .base import Expectation, Likelihood, Observable
from .binomial import Binomial
from .classes import Bernoulli, Softmax
from .gaussian import GAUSSIAN
from .poisson import Poisson
from .student_t import StudentT

__all__ = ["GAUSSIAN", "Expectation", "Likelihood", "Observable", "for_classes", "named"]

_REGISTERED = {each.name: each for each in (GAUSSIAN, StudentT(), Poisson(), Binomial())}


def named(name: object) -> Observable:
    """The likelihood that a regressor's argument stands for."""
    if not isinstance(name, str) or name not in _REGISTERED:
        raise ValueError(
            f"likelihood must be one of {[*_REGISTERED]}, not {name!r}. "
            "For labels, use GPClassifier."
        )
    return _REGISTERED[name]


def for_classes(count: int) -> Likelihood:
    return Bernoulli() if count == 2 else Softmax(count)
