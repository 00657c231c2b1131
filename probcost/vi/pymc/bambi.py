"""Read a Bambi model, and give its variables as Bambi's own `fit` does."""

from typing import Any

import pytensor.tensor as pt

from .model import ModelDensity


class BambiDensity(ModelDensity):
    """The density of the PyMC model inside a Bambi model, which is built if it has not been.

    Bambi samples with centred predictors, but predicts with the intercept of the raw ones.
    """

    def __init__(self, model: Any) -> None:
        if not model.built:
            model.build()
        super().__init__(model.backend.model)
        for part in model.backend.distributional_components.values():
            intercept, terms = part.component.intercept_term, part.component.common_terms
            if model.center_predictors and intercept and terms:
                centred = self._variables[_name(intercept)]
                slopes = [self._variables[_name(term)] for term in terms.values()]
                table = pt.concatenate([slope.reshape((-1, centred.size)) for slope in slopes])
                shift = part.design_matrix_without_intercept.mean(axis=0) @ table
                self._variables[_name(intercept)] = centred - shift.reshape(centred.shape)
        # These have a value for each row of the data, and `predict` computes them.
        for name in set(model.family.likelihood.params) - set(self._free):
            self._variables.pop(name, None)
        self._put_groups_last()

    def _put_groups_last(self) -> None:
        """Order each variable's axes as `predict` expects: as the coords are, with groups last."""
        labels = self._data_and_labels[1]
        order = sorted(labels["coords"], key=lambda dim: dim.endswith("__factor_dim"))
        for name in self._variables.keys() & labels["dims"].keys():
            dims = list(labels["dims"][name])
            if len(dims) == self._variables[name].ndim > 1:
                labels["dims"][name] = sorted(dims, key=order.index)
                axes = [dims.index(dim) for dim in labels["dims"][name]]
                self._variables[name] = self._variables[name].transpose(axes)


def _name(term: Any) -> str:
    return term.alias or term.name
