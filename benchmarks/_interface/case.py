"""What a case is, and how one is added."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

CASES = []


@dataclass(frozen=True)
class Case:
    """`build(n)` prepares, untimed, and gives our call, or that and the peers' calls by name."""

    area: str
    name: str
    build: Callable
    sizes: tuple = (0,)  # small and large; 0 for a job that has no size
    power: int = 1  # of n, in the time that the job needs
    wanted: float = 1  # the least speed-up
    atol: float | None = None  # to which the peers' results must agree, where they are comparable
    in_process: bool = True

    def title(self, n=0):
        return f"{self.area}: {self.name}" + (f", n = {n:,}" if n else "")

    def calls(self, n):
        built = self.build(n)
        return built if isinstance(built, tuple) else (built, {})

    def check(self, ours, theirs, peer):
        if self.atol is not None:
            message = f"{peer} does another job"
            np.testing.assert_allclose(
                np.ravel(ours), np.ravel(theirs), 0, self.atol, True, message
            )


@dataclass(frozen=True)
class Area:
    """Its methods are decorators that add cases."""

    name: str

    def case(self, name, *arguments, **options):
        def add(build):
            CASES.append(Case(self.name, name, build, *arguments, **options))
            return build

        return add

    def tables(self, name, *arguments, **options):
        """One case for arrays and one for frames. `build(n, form)` passes its inputs to `form`."""

        def add(build):
            for word, form in (("arrays", np.asarray), ("frames", frame)):
                self.case(f"{name}, {word}", *arguments, **options)(partial(build, form=form))
            return build

        return add


def frame(array):
    return pd.Series(array, name="y") if array.ndim == 1 else pd.DataFrame(array).add_prefix("x")


def seeded(*seed):
    return np.random.default_rng([808, *seed])
