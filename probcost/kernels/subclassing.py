"""What a subclass of a kernel may change, and what it then stops inheriting."""

from collections.abc import Iterable


def forget_shortcuts(cls: type, formula: str, shortcuts: Iterable[str], general: type) -> None:
    """Replace the `shortcuts` that a class inherits from behind its `formula` method.

    A shortcut, such as a slope in closed form, holds only for the formula that it was written for.
    The versions in the class `general` hold for any.
    """
    for name in shortcuts:
        if _depth(cls, formula) < _depth(cls, name):
            setattr(cls, name, getattr(general, name))


def refuse_overrides(cls: type, names: Iterable[str], owner: type) -> None:
    """Refuse a class that redefines methods which solvers go round, and would so ignore."""
    for name in names:
        if getattr(cls, name) is not getattr(owner, name):
            raise TypeError(
                f"{cls.__name__} redefines {owner.__name__}.{name}, which a fit would ignore. "
                "For a kernel of your own, subclass Radial and define profile."
            )


def _depth(cls: type, name: str) -> int:
    """How far along the class's ancestors an attribute is defined."""
    return next(depth for depth, ancestor in enumerate(cls.__mro__) if name in vars(ancestor))
