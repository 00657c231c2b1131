"""Read a PyMC model as a `LogDensity` on its unconstrained parameters."""

import io
import sys
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations
from pymc.data import MinibatchOp
from pymc.model.transform.basic import remove_minibatched_nodes
from pymc.pytensorf import find_rng_nodes, rewrite_pregrad
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.compile.ops import FromFunctionOp
from pytensor.gradient import NullTypeGradError
from pytensor.graph import ancestors, clone_replace, rewrite_graph
from pytensor.tensor.random.type import RandomType
from scipy.special import expit, log_expit

from ..._data.checks import Array
from ..target import LogDensity, picked
from .batching import zero_absorbs
from .function import GraphFunction
from .rewrites import LEAN_LOGISTIC, STABLE_LINKS, with_differenced_shapes

# In nats a radian, how fast the window on an angle closes. It leaves a mode's copy, a turn away,
# a weight of 1e-14. Steeper edges are harder to fit when the angle is poorly known.
_WINDOW_SLOPE = 10.0


class ModelDensity(LogDensity):
    """The joint log density of a model, Jacobians included, in ``model.value_vars`` order.

    It is a snapshot: it copies the model's graphs and data, and keeps no reference to the model.
    """

    def __init__(self, model: Any) -> None:
        _check_variables(model)
        point = model.initial_point(random_seed=0)
        starts = {v.name: point[v.name] for v in model.value_vars}
        self._initial = np.concatenate([np.ravel(start) for start in starts.values()], dtype=float)
        circular = [_is_circular(model, v) for v in model.value_vars]
        self._angles = np.flatnonzero(np.repeat(circular, [s.size for s in starts.values()]))
        owners = {v.name: model.values_to_rvs[v].name for v in model.value_vars}
        self._x = pt.vector("x", shape=self._initial.shape, dtype="float64")

        model = _with_whole_data(model)
        # PyMC 5's predictive sampler leaves the observed variables listed twice in their model.
        observed = list(dict.fromkeys(model.observed_RVs))
        terms = [*model.free_RVs, *observed, *model.potentials]
        variables = [*model.free_RVs, *model.deterministics]
        graphs = [*model.logp(terms, sum=False), *model.replace_rvs_by_values(variables)]
        copies = iter(_snapshot(graphs, _slices(self._x, model.value_vars, starts)))
        self._terms = {v.name: next(copies) for v in terms}
        self._variables = {v.name: next(copies) for v in variables}
        self._free = {owners[name]: start.size for name, start in starts.items()}
        self._transformed = [owners[name] for name in starts if owners[name] != name]
        self._likelihoods = {v.name: self._terms[v.name] for v in observed}
        if find_rng_nodes([self._joint]):
            raise ValueError(
                "The model's log density is random: it holds a Simulator, or a random variable "
                "that is not part of the model."
            )
        coords, dims = coords_and_dims_for_inferencedata(model)
        data = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
        self._data_and_labels = deepcopy((data, {"coords": coords, "dims": dims}))
        super().__init__(self._values, dim=len(self._initial), to_variables=self._named)

    def __getstate__(self) -> bytes:
        """The graphs and data, without the functions that are built from them."""
        names = vars(self).keys() - vars(ModelDensity).keys() - {"_logp", "_to_variables"}
        _GraphPickler(stream := io.BytesIO()).dump({name: vars(self)[name] for name in names})
        return stream.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state), _logp=self._values, _to_variables=self._named)

    @property
    def guess(self) -> Array:
        return self._initial

    @property
    def has_grad(self) -> bool:
        return self._value_and_grad is not None

    @property
    def checks_grad(self) -> bool:
        return False

    @property
    def batch_size(self) -> int:
        return (self._value_and_grad or self._value).batch_size

    def revise(self, draws: Array) -> bool:
        """Check the functions in use against PyTensor, and centre each angle's window."""
        agreed = [self._value.check(draws[:2])]
        if with_gradient := vars(self).get("_value_and_grad"):
            agreed.append(with_gradient.check(draws[:1]))
        self._initial[self._angles] = draws[:, self._angles].mean(axis=0)
        return not all(agreed) or len(self._angles) > 0

    def data_and_labels(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return deepcopy(self._data_and_labels)

    def describe_nonfinite(self, x: Array) -> str:
        terms = zip(self._terms, self._function(self._terms)(x[None]), strict=True)
        names = [name for name, values in terms if not np.isfinite(values).all()]
        return f" At the start, these terms are not finite: {', '.join(names)}." if names else ""

    def log_likelihood(self, x: Array) -> dict[str, Array]:
        if not self._likelihoods:
            return {}
        return dict(zip(self._likelihoods, self._function(self._likelihoods)(x), strict=True))

    def select(self, x: Array, names: Sequence[str] | None) -> dict[str, Array]:
        graphs = self._variables if names is None else picked(self._variables, names)
        if (key := tuple(graphs)) not in self._selections:
            self._selections[key] = self._function(graphs)
        self._selections[key].check(x[:3])
        return dict(zip(graphs, self._selections[key](x), strict=True))

    def transformed(self, x: Array) -> dict[str, Array]:
        return self.select(x, self._transformed) if self._transformed else {}

    def coordinate_names(self) -> list[str]:
        return [name for name, size in self._free.items() for _ in range(size)]

    def _named(self, x: Array) -> dict[str, Array]:
        return self.select(x, None)

    def _values(self, x: Array) -> Array:
        return self._value(x)[0] + self._log_window(x)[0]

    def _pair(self, x: Array) -> tuple[Array, Array]:
        assert self._value_and_grad
        value, gradient = self._value_and_grad(x)
        undefined = np.isfinite(value) & np.isnan(gradient).any(axis=1)
        if undefined.any():
            with zero_absorbs():
                gradient[undefined] = self._value_and_grad(x[undefined])[1]
        if not len(self._angles):
            return value, gradient
        log_window, slopes = self._log_window(x)
        gradient[:, self._angles] += slopes
        return value + log_window, gradient

    def _log_window(self, x: Array) -> tuple[Array, Array]:
        """The log of a soft window, one turn wide, on each angle; and its gradient in the angles.

        PyMC's density repeats with every turn, so it has endless modes and no finite integral. The
        window's copies a turn apart sum to 1, so it changes neither wrapped draws nor the evidence.
        """
        offsets = x[:, self._angles] - self._initial[self._angles]
        left, right = _WINDOW_SLOPE * (np.pi + offsets), _WINDOW_SLOPE * (np.pi - offsets)
        log_window = (log_expit(left) + log_expit(right)).sum(axis=1)
        return log_window, _WINDOW_SLOPE * (expit(-left) - expit(-right))

    @cached_property
    def _joint(self) -> Any:
        return _stabilised([pt.add(*[term.sum() for term in self._terms.values()])])[0]

    @cached_property
    def _value(self) -> GraphFunction:
        return GraphFunction(self._x, [self._joint], self._initial)

    @cached_property
    def _value_and_grad(self) -> GraphFunction | None:
        """None if some operation has no gradient, as with a wrapped black box."""
        try:
            twin = with_differenced_shapes(self._joint)
            gradient: Any = pytensor.grad(twin, self._x, disconnected_inputs="ignore")
        except (NullTypeGradError, NotImplementedError):
            return None
        # Only repeats are merged. Simplifying a gradient takes longer than it saves, and on some
        # graphs PyTensor 2 never finishes.
        outputs: Any = rewrite_graph(clone_replace([self._joint, gradient]), include=("merge",))
        return GraphFunction(self._x, outputs, self._initial)

    @cached_property
    def _selections(self) -> dict[tuple[str, ...], GraphFunction]:
        return {}

    def _function(self, graphs: dict[str, Any]) -> GraphFunction:
        return GraphFunction(self._x, _stabilised(list(graphs.values())), self._initial)


class _GraphPickler(cloudpickle.Pickler):
    """Stores a user's own operations by value, even those defined inside a function."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is FromFunctionOp:
            return object.__new__, (FromFunctionOp,), vars(value)
        return super().reducer_override(value)


def _check_variables(model: Any) -> None:
    if discrete := [v.name for v in model.discrete_value_vars]:
        raise ValueError(
            f"Variational inference needs continuous variables, but these are discrete: "
            f"{', '.join(discrete)}. Sum them out (for instance with pm.Mixture), or, if they "
            "stand for missing observations, drop those rows."
        )
    if not model.value_vars:
        raise ValueError("The model has no free variables to fit.")


def _is_circular(model: Any, value: Any) -> bool:
    """Whether the first thing done to this unconstrained variable is to wrap it."""
    transform = model.rvs_to_transforms[model.values_to_rvs[value]]
    while hasattr(transform, "transform_list"):
        transform = transform.transform_list[-1]
    return getattr(transform, "name", "") == "circular"


def _has_minibatch(graphs: list[Any], blockers: list[Any] | None = None) -> bool:
    return any(v.owner and isinstance(v.owner.op, MinibatchOp) for v in ancestors(graphs, blockers))


def _with_whole_data(model: Any) -> Any:
    """The model without its minibatches, if PyMC knows how each of them is scaled."""
    terms = [*model.basic_RVs, *model.potentials]
    if not _has_minibatch([*terms, *model.deterministics, *model.rvs_to_values.values()]):
        return model
    for term in terms:
        is_scaled = term.owner and isinstance(term.owner.op, MinibatchRandomVariable)
        graphs = [term, model.rvs_to_values.get(term, term)]
        if not is_scaled and _has_minibatch(graphs, [v for v in model.basic_RVs if v is not term]):
            raise ValueError(
                f"{term.name!r} uses a minibatch but has no total_size, so its weight on the whole "
                "data is unknown. Give it the whole data, unscaled, or set total_size."
            )
    # PyMC rebuilds no model that has initial values, and Model's own copy is such a rebuild.
    twin = object.__new__(type(model))
    vars(twin).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.free_RVs))
    return remove_minibatched_nodes(twin)


def _slices(x: Any, variables: list[Any], starts: dict[str, Any]) -> dict[Any, Any]:
    """Each variable as its part of the flat vector, in the order and shapes of `starts`."""
    named, slices, first = {v.name: v for v in variables}, {}, 0
    for name, start in starts.items():
        part = x[first : first + start.size].reshape(start.shape) if start.ndim else x[first]
        slices[named[name]] = named[name].type.filter_variable(part.astype(named[name].dtype))
        first += start.size
    return slices


def _snapshot(graphs: list[Any], slices: dict[Any, Any]) -> list[Any]:
    """Copies of the graphs on the flat vector, with their own data and random generators."""
    tensors = [getattr(graph, "values", graph) for graph in graphs]  # drops named dimensions
    replacements = dict(slices)
    for v in ancestors(tensors):
        if isinstance(v, SharedVariable):
            is_random = isinstance(v.type, RandomType)
            replacements[v] = deepcopy(v) if is_random else v.type.make_constant(v.get_value())
        elif isinstance(v, pt.TensorConstant) and v.ndim:  # it may be the user's own array
            replacements[v] = v.type.make_constant(v.data.copy())
    return list(clone_replace(tensors, replacements, rebuild_strict=False))


def _stabilised(graphs: list[Any]) -> list[Any]:
    """Copies of the graphs, rewritten so that their logs and exponentials do not overflow."""
    copies: Any = clone_replace(graphs)
    # Asking for rewrites before they are registered would stop them from ever being.
    if "pytensor.xtensor" in sys.modules:
        copies = rewrite_graph(copies, include=("lower_xtensor",))
    copies = rewrite_pregrad(rewrite_graph(copies, include=(), custom_rewrite=STABLE_LINKS))
    return rewrite_graph(copies, include=(), custom_rewrite=LEAN_LOGISTIC)  # type: ignore[return-value]
