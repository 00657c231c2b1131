"""A kernel's arguments as the user gave them: listed, changed, shown, and checked for a table."""

from functools import cache, reduce
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np

from .._data.checks import Array
from .._data.columns import Kind
from .._data.table import Schema
from .correlations import pair_count
from .hyperparameters import Role, read_vector, show, unwrap


class Arguments:
    """What scikit-learn asks of an estimator's part."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, as scikit-learn's `clone` and searches expect them.

        Inheriting this from its base class would make it print a sum as ``Sum(left=...)``.
        """
        kind: Any = type(self)
        params = {name: getattr(self, name) for name in _arguments(kind)}
        parts = [(name, k) for name, k in params.items() if deep and isinstance(k, Arguments)]
        return params | {
            f"{name}__{key}": x for name, k in parts for key, x in k.get_params().items()
        }

    def set_params(self, **params: Any) -> Self:
        """Change arguments in place; ``left__nu`` is the `nu` of a sum's or product's left part."""
        for key in sorted(params, key=len):
            if key not in self.get_params():
                raise ValueError(f"{self!r} has no {key!r}; it has {[*self.get_params()]}.")
            *path, name = key.split("__")
            setattr(reduce(getattr, path, self), name, params[key])
        return self


@cache
def _arguments(cls: Any) -> tuple[str, ...]:
    return tuple(signature(cls).parameters)


class LeafArguments(Arguments):
    """Those of a basic kernel: its columns, and a hyperparameter for each of its `roles`."""

    roles: ClassVar[dict[str, Role]]

    def select_columns(self, schema: Schema) -> list[int]:
        """The positions of the columns to read: by default, all that are not categorical."""
        chosen = self._chosen_columns(schema)
        if chosen is None:
            chosen = [i for i, column in enumerate(schema.columns) if not column.is_categorical]
            chosen = chosen or list(range(len(schema.columns)))
        for position in chosen:
            if schema.columns[position].kind == "labels":
                raise ValueError(
                    f"{type(self).__name__} needs numbers or dates, but column "
                    f"{schema.names[position]!r} holds labels. Use Categorical for it."
                )
        return chosen

    def _chosen_columns(self, schema: Schema) -> list[int] | None:
        keys = getattr(self, "columns", None)
        if keys is None:
            return None
        chosen = [schema.position(key) for key in (keys if np.ndim(keys) else [keys])]
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError(f"columns of {type(self).__name__} must be distinct and not empty.")
        return chosen

    def _read(self, name: str, kinds: list[Kind]) -> Array | float | None:
        value, role = getattr(self, name), self.roles[name]
        if value is None:
            return None
        timed = ("dates", "durations") if role in (Role.LENGTH, Role.PERIOD) else ()
        accepted: list[Kind] = ["durations" if kind in timed else "numbers" for kind in kinds]
        label = f"{name} of {type(self).__name__}"
        if role is Role.CORRELATION:
            accepted = ["numbers"] * pair_count(len(kinds))
        each = "pairs of columns" if role is Role.CORRELATION else "columns"
        numbers = read_vector(
            unwrap(value), label, accepted if role.is_per_column else ["numbers"], each
        )
        if not (numbers > 0).all():
            raise ValueError(f"{label} must be positive, not {show(value)}.")
        return numbers if role.is_per_column else float(numbers[0])

    def __repr__(self) -> str:
        params = self.get_params().items()
        given = (f"{name}={show(x)}" for name, x in params if x is not None and x is not False)
        return f"{type(self).__name__}({', '.join(given)})"
