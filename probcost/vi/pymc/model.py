"""Read a PyMC model as a `LogDensity` on its unconstrained parameters."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations
from pymc.data import MinibatchOp
from pymc.model.transform.basic import remove_minibatched_nodes
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import ancestors, clone_replace, rewrite_graph
from pytensor.tensor.random.type import RandomType

from ..._data.checks import Array
from ..target import LogDensity
from .batching import NotBatchable, batched_function, zero_absorbs
from .links import STABLE_LINKS


class ModelDensity(LogDensity):
    """The joint log density of a model, Jacobians included, in ``model.value_vars`` order.

    It keeps the data that the model held when it was read, whatever ``pm.set_data`` does later.
    """

    def __init__(self, model: Any) -> None:
        _check_variables(model)
        if any(v.owner and isinstance(v.owner.op, MinibatchOp) for v in _variables(model)):
            model = remove_minibatched_nodes(model)
        self._model = model
        # PyMC 5's predictive sampler leaves the observed variables listed twice in their model.
        self._observed = list(dict.fromkeys(model.observed_RVs))
        self._terms = [*model.free_RVs, *self._observed, *model.potentials]
        point = model.initial_point(random_seed=0)
        values = [point[v.name] for v in model.value_vars]
        self._initial = np.concatenate([np.ravel(value) for value in values], dtype=float)
        self._x = pt.vector("x", shape=self._initial.shape, dtype="float64")
        self._replacements = _slices(self._x, model.value_vars, values) | _frozen_data(model)
        coords, dims = coords_and_dims_for_inferencedata(model)
        data = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
        self._data_and_labels = deepcopy((data, {"coords": coords, "dims": dims}))

        (self._joint,) = self._on_flat_input([model.logp(self._terms, jacobian=True)])
        if any(isinstance(v.type, RandomType) for v in ancestors([self._joint])):
            raise ValueError(
                "The model's log density is random: it holds a Simulator, or a random variable "
                "that is not part of the model."
            )
        self._value = _Function(self._x, [self._joint], self._initial)
        super().__init__(
            lambda x: self._value(x)[0], dim=len(self._initial), to_variables=self._named
        )

    @property
    def guess(self) -> Array:
        return self._initial

    @property
    def has_grad(self) -> bool:
        return self._value_and_grad is not None

    @property
    def checks_grad(self) -> bool:
        return False

    def data_and_labels(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return deepcopy(self._data_and_labels)

    def describe_nonfinite(self, x: Array) -> str:
        variables = self._terms
        terms = self._model.logp(variables, sum=False)
        values = self._function(terms)(x[None])
        names = [v.name for v, t in zip(variables, values, strict=True) if not np.isfinite(t).all()]
        return f" At the start, these terms are not finite: {', '.join(names)}." if names else ""

    def log_likelihood(self, x: Array) -> dict[str, Array]:
        observed = self._observed
        if not observed:
            return {}
        terms = self._function(self._model.logp(observed, sum=False))(x)
        return {v.name: term for v, term in zip(observed, terms, strict=True)}

    def _pair(self, x: Array) -> tuple[Array, Array]:
        assert self._value_and_grad
        value, gradient = self._value_and_grad(x)
        spoilt = np.isfinite(value) & np.isnan(gradient).any(axis=1)
        if spoilt.any():
            with zero_absorbs():
                gradient[spoilt] = self._value_and_grad(x[spoilt])[1]
        return value, gradient

    @cached_property
    def _value_and_grad(self) -> "_Function | None":
        """None if some operation has no gradient, as with a wrapped black box."""
        try:
            gradient: Any = pytensor.grad(self._joint, self._x, disconnected_inputs="ignore")
        except (NullTypeGradError, NotImplementedError):
            return None
        # Only repeats are merged. Simplifying a gradient takes longer than it saves, and on some
        # graphs PyTensor 2 never finishes.
        outputs: Any = rewrite_graph(clone_replace([self._joint, gradient]), include=("merge",))
        return _Function(self._x, outputs, self._initial)

    @cached_property
    def _to_named(self) -> tuple[list[str], "_Function"]:
        variables = [*self._model.free_RVs, *self._model.deterministics]
        graphs = self._model.replace_rvs_by_values(variables)
        return [v.name for v in variables], self._function(graphs)

    def _named(self, x: Array) -> dict[str, Array]:
        names, function = self._to_named
        return dict(zip(names, function(x), strict=True))

    def _function(self, graphs: Sequence[Any]) -> "_Function":
        return _Function(self._x, self._on_flat_input(graphs), self._initial)

    def _on_flat_input(self, graphs: Sequence[Any]) -> list[Any]:
        """A stabilised copy of the graphs; rewriting the originals would change the model."""
        tensors = [getattr(graph, "values", graph) for graph in graphs]  # drops named dimensions
        copies: Any = clone_replace(tensors, self._replacements, rebuild_strict=False)
        # Asking for rewrites before they are registered would stop them from ever being.
        if "pytensor.xtensor" in sys.modules:
            copies = rewrite_graph(copies, include=("lower_xtensor",))
        return rewrite_pregrad(rewrite_graph(copies, include=(), custom_rewrite=STABLE_LINKS))


class _Function:
    """Graphs of a flat input as a function of (n, dim) batches. It compiles only if it must."""

    def __init__(self, x: Any, outputs: list[Any], example: Array) -> None:
        self._x, self._outputs = x, outputs
        self._batched: Callable[[Array], list[Any]] | None = None
        with suppress(NotBatchable):
            self._batched = batched_function([x], outputs, [example])

    def __call__(self, x: Array) -> list[Any]:
        if self._batched:
            try:
                return self._batched(x)
            except NotBatchable:  # a shape changed only now, away from the example point
                self._batched = None
        return [np.stack(column) for column in zip(*map(self._compiled, x), strict=True)]

    @cached_property
    def _compiled(self) -> Callable[[Array], list[Any]]:
        return compile_graph([self._x], self._outputs, random_seed=0, on_unused_input="ignore")


def _check_variables(model: Any) -> None:
    if discrete := [v.name for v in model.discrete_value_vars]:
        raise ValueError(
            f"Variational inference needs continuous variables, but these are discrete: "
            f"{', '.join(discrete)}. Sum them out (for instance with pm.Mixture), or, if they "
            "stand for missing observations, drop those rows."
        )
    if not model.value_vars:
        raise ValueError("The model has no free variables to fit.")


def _variables(model: Any) -> list[Any]:
    roots = [*model.basic_RVs, *model.deterministics, *model.potentials]
    return list(ancestors([*roots, *model.rvs_to_values.values()]))


def _slices(x: Any, variables: list[Any], values: list[Any]) -> dict[Any, Any]:
    """Each variable as its part of the flat vector."""
    slices, start = {}, 0
    for variable, value in zip(variables, values, strict=True):
        part = x[start : start + value.size].reshape(value.shape) if value.ndim else x[start]
        slices[variable] = variable.type.filter_variable(part.astype(variable.dtype))
        start += value.size
    return slices


def _frozen_data(model: Any) -> dict[Any, Any]:
    return {
        v: v.type.make_constant(v.get_value())
        for v in _variables(model)
        if isinstance(v, SharedVariable) and not isinstance(v.type, RandomType)
    }
