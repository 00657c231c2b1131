"""Saving and loading estimators. The work is imported only when it is asked for."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

_SAVEABLE: dict[str, type] = {}  # the estimators, by the name that a file gives


class Saveable:
    """The estimators' method for saving."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith(f"{__package__}."):
            _SAVEABLE[cls.__name__] = cls

    def save(self: Any, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, for `load`.

        The file holds the training rows, and no code. If this fails, an earlier file stays whole.

        Parameters
        ----------
        path : str or Path
            Used as it is: no suffix is added.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3], [1, 3, 2, 0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gp.save(path := pathlib.Path(folder, "model.gp"))
        ...     pc.load(path).predict([1.5]) == gp.predict([1.5])
        array([ True])
        """
        from ..io.archive import write
        from ..io.describing import describe

        self._fitted()
        if type(self) is not _SAVEABLE.get(name := type(self).__name__):
            raise TypeError(
                f"Cannot save a {name}: a file holds no code, so it cannot bring a subclass back."
            )
        write(path, describe(self))


def load(
    path: str | PathLike[str], kernels: Iterable[type] = (), *, mean: Callable | None = None
) -> Any:
    """The model that `save` wrote. On the same machine it predicts the same, to the last bit.

    Loading runs no code from the file, and repeats no search.

    Parameters
    ----------
    path : str or Path
    kernels : sequence of classes
        Your own kernel classes, if the model uses any.
    mean : callable, optional
        The model's `mean`, if that is a function. It must give the values that it gave before.

    Returns
    -------
    GPRegressor or GPClassifier

    Raises
    ------
    ValueError
        If the file is damaged, is no model or is from a later format, or if a kernel class or the
        mean is missing or has changed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import probcost as pc
    >>> class Cauchy(pc.kernels.Radial):
    ...     def profile(self, r2):
    ...         return 1 / (1 + r2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.gp")
    ...     pc.GPRegressor(Cauchy()).fit([0, 1, 2, 3], [1, 3, 2, 0]).save(path)
    ...     pc.load(path, kernels=[Cauchy])
    GPRegressor(kernel=Cauchy())
    """
    from ..io.archive import opened
    from ..io.restoring import restore
    from ..io.values import Code

    code = Code.given(kernels, mean)
    with opened(path) as description:
        return restore(description, _SAVEABLE[description["estimator"]], code)
