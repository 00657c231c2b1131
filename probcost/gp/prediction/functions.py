"""A fit's posterior draws as functions of the user's rows, in the user's units."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._data.checks import Array
from ..._numerics.constants import SMALLEST
from ..._util.chunks import row_chunks
from ..inference.fit import Fit, Member
from ..inference.process import Process
from ..model.likelihoods.warped import Warped
from .output import OutputFit, OutputMember, Place
from .paths import WAVES, Paths
from .rows import Rows

Path: TypeAlias = Callable[[Array], Array]  # from the model's rows to draws of the latent function

_CHUNK = 2**20  # rows times draws at once; it bounds the memory beyond that of the result
FEWEST_WAVES = 64


class _Share(NamedTuple):
    """The draws that come from one member of the ensemble."""

    places: np.ndarray
    member: Member
    paths: list[Path]


class Functions:
    """`count` draws of the noise-free function, which are the same at every call."""

    def __init__(self, fit: Fit, count: int, rng: np.random.Generator, waves: int = WAVES) -> None:
        self.fit, self.count = fit, count
        owners = rng.choice(len(fit.ensemble.weights), count, p=fit.ensemble.weights)
        # Each member has waves of its own, so among many members each needs fewer.
        waves = max(waves // len(np.unique(owners)), FEWEST_WAVES)
        self.shares = [
            _Share(places, member, _paths(member, len(places), rng, waves))
            for i, member in enumerate(fit.members())
            if len(places := np.flatnonzero(owners == i))
        ]
        self._normals = rng.normal(size=count)  # for what missing inputs leave unknown
        self._stretches = _stretches(fit, count, rng)

    def __call__(self, X: Array) -> Array:
        """Of shape (latent functions, rows, count)."""
        draws = np.empty((len(self.shares[0].paths), len(X), self.count))
        for chunk in row_chunks(len(X), self.count, _CHUNK):
            rows = Rows.of(self.fit, X[chunk])
            for places, member, paths in self.shares:
                columns = places if len(self.shares) > 1 else slice(None)
                for values, process, each in zip(draws, member.processes, paths, strict=True):
                    values[chunk, columns] = self._shaped(each(rows.X), rows, process, places)
        return draws

    def _shaped(self, draws: Array, rows: Rows, process: Process, places: np.ndarray) -> Array:
        """With unknown inputs allowed for, with the fit's tails, and in y's units."""
        if not rows.are_known:
            shift, spread = rows.uncertainty(process)
            draws += shift[:, None] + np.outer(np.sqrt(spread), self._normals[places])
        if not isinstance(likelihood := self.fit.latent_likelihood, Warped):
            return draws
        mean, variance = rows.predict(process, self.fit.tails.reach < np.inf)
        errors = (draws - mean[:, None]) * self._stretches[places]
        if variance.size:
            errors *= np.sqrt(self.fit.tails.allowed(variance) / (variance + SMALLEST))[:, None]
        return likelihood.transform.inverse(mean[:, None] + errors)


def _paths(member: Member, count: int, rng: np.random.Generator, waves: int) -> list[Path]:
    if isinstance(member, OutputMember):
        return [partial(_of_output, member.place, _paths(member.joint, count, rng, waves)[0])]
    data = member.objective.data
    pairs = zip(member.processes, member.objective.residuals(), strict=True)
    return [Paths(each, data.X, data.targets_for(y), count, rng, waves) for each, y in pairs]


def _of_output(place: Place, joint: Path, X: Array) -> Array:
    return place.restored(X, joint(place.marked(X)))


def draw_functions(
    fits: Sequence[Fit], count: int, rng: np.random.Generator, waves: int = WAVES
) -> list[Functions]:
    """For each output. Correlated ones share a seed, and so are parts of the same joint draws."""
    shared = rng.integers(2**63)
    streams = (np.random.default_rng(shared) if isinstance(fit, OutputFit) else rng for fit in fits)
    return [Functions(fit, count, each, waves) for fit, each in zip(fits, streams, strict=True)]


def _stretches(fit: Fit, count: int, rng: np.random.Generator) -> Array:
    """A factor for each draw, which gives every row the fit's Student-t tails."""
    scale, degrees, _ = fit.tails
    if np.isinf(degrees):
        return np.full(count, scale)
    return scale * np.sqrt(degrees / rng.chisquare(degrees, count))
