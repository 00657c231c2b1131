"""The sums of terms that the search goes through, and what each must earn to be kept.

A term is a kernel as a user would write it, and its first leaf tells its kind: a Matern or RBF is
a *scale*, a Linear is a *trend*, and a Periodic is a *season*, which drifts if a Matern follows.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ...kernels import RBF, Fixed, Kernel, Matern, Radial
from ..model.parameters import Hyperparameters

SMOOTHNESS = (0.5, 1.5, 2.5, 3.5, np.inf)


@dataclass(frozen=True)
class Structure:
    """Terms with a value for every hyperparameter. The first is a scale, over all columns."""

    terms: tuple[Kernel, ...]
    noise: float
    wandering: Kernel | None = None  # last, fixed terms for a trend whose level and slope wander
    forgone: float = 0.0  # the evidence that was knowingly given up for those

    @property
    def kernel(self) -> Kernel:
        return reduce(add, filter(None, [*self.terms, self.wandering]))

    @property
    def template(self) -> Kernel:
        """The kernel with its variances left open, so that their ranges depend on the data only."""
        return self.kernel.map(
            lambda k: k if isinstance(k.variance, Fixed) else k.replacing(variance=None)
        )

    def of_kind(self, kind: type) -> list[Kernel]:
        return [self.terms[place] for place in self.places(kind)]

    def places(self, kind: type) -> list[int]:
        return [i for i, term in enumerate(self.terms) if isinstance(head(term), kind)]

    @property
    def is_default(self) -> bool:
        first, is_single = head(self.terms[0]), len(self.terms) == 1 and not self.wandering
        return is_single and smoothness(first) == 2.5 and not first.rotate

    def plus(self, *terms: Kernel) -> "Structure":
        return replace(self, terms=(*self.terms, *terms))

    def swapping(self, place: int, *terms: Kernel) -> "Structure":
        """With these terms, or none, in place of one."""
        return replace(self, terms=(*self.terms[:place], *terms, *self.terms[place + 1 :]))

    def reductions(self) -> list["Structure"]:
        """With each term left out in turn. The first goes only if another scale can replace it."""
        others = self.places(Radial)[1:]
        fewer = [self.swapping(place) for place in range(1, len(self.terms))]
        return fewer + [self.swapping(place).swapping(0, self.terms[place]) for place in others]

    def changing(self, place: int, **values: Any) -> "Structure":
        """With new values in the first leaf of one term."""
        term = self.terms[place]
        return self.swapping(place, with_leaf(term, head(term), head(term).replacing(**values)))

    def smoothed(self, leaf: Any, nu: float) -> list["Structure"]:
        """Starts with another smoothness in one leaf. With little noise, its length moves far."""
        new = with_smoothness(leaf, nu)
        stretch = 2.0 if nu < smoothness(leaf) else 0.5
        powers = range(3 if self.noise < 1e-4 * float(leaf.variance) else 1)
        leaves = (new.replacing(lengthscale=new.lengthscale * stretch**i) for i in powers)
        return [
            replace(self, terms=tuple(with_leaf(term, leaf, other) for term in self.terms))
            for other in leaves
        ]

    def at(self, tuned: Hyperparameters) -> "Structure":
        leaves = iter(tuned.kernel.leaves())
        terms = (term.map(lambda leaf: next(leaves).unbound(leaf)) for term in self.terms)
        return replace(self, terms=tuple(terms), noise=tuned.noise.level)


def head(term: Kernel) -> Any:
    return term.leaves()[0]


def drift(season: Kernel) -> Any:
    """The Matern by which a season's pattern changes, or None if it repeats exactly."""
    return next((leaf for leaf in season.leaves()[1:] if isinstance(leaf, Matern)), None)


def with_leaf(term: Kernel, old: Any, new: Any) -> Kernel:
    return term.map(lambda leaf: new if leaf is old else leaf)


def smoothness(leaf: Any) -> float:
    return getattr(leaf, "nu", np.inf)


def with_smoothness(leaf: Any, nu: float) -> Any:
    """A like kernel of another smoothness. Rougher ones need longer length scales to look alike."""
    stretch = (1 + 1 / nu) / (1 + 1 / smoothness(leaf))
    values = {"lengthscale": leaf.lengthscale * stretch, "variance": leaf.variance}
    values |= {"rotate": leaf.rotate, "tilt": leaf.tilt}
    if nu == np.inf:
        return RBF(**values, columns=leaf.columns)
    return Matern(nu=nu, **values, columns=leaf.columns)
