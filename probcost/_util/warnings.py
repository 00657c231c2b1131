"""The one warning that the package raises."""

import inspect
import warnings


class AccuracyWarning(UserWarning):
    """A result may be wrong. The message says why, and what to try.

    Examples
    --------
    To treat doubtful results as errors:

    >>> import warnings
    >>> import probcost as pc
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", pc.AccuracyWarning)
    """


def warn_accuracy(message: str) -> None:
    """Raise an `AccuracyWarning` that points at the user's line, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("probcost.", "numpy.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AccuracyWarning, stacklevel=level)
