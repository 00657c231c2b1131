"""How observations arise from a latent function: formulas only, which know no solver."""

from .base import Expectation, Likelihood, Observable
from .classes import Bernoulli, Classes, Softmax
from .gaussian import GAUSSIAN, Normal
from .poisson import Poisson
from .student_t import StudentT

__all__ = [
    "GAUSSIAN",
    "Bernoulli",
    "Classes",
    "Expectation",
    "Likelihood",
    "Normal",
    "Observable",
    "Poisson",
    "Softmax",
    "StudentT",
]
