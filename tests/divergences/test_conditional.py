"""Conditional entropies, by the chain rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from probcost import divergences as div

JOINT, OTHER = np.random.default_rng(0).dirichlet(np.ones(24), 2).reshape(2, 2, 3, 4)


@pytest.mark.parametrize(("given", "rest"), [(0, (1, 2)), (-1, (0, 1)), ((2, 0), (1,))])
def test_joint_and_conditional_differ_by_the_entropy_of_the_condition(given, rest):
    marginal = JOINT.sum(rest, keepdims=True)
    known = stats.entropy(marginal.ravel())
    model = OTHER / OTHER.sum(rest, keepdims=True)
    assert_allclose(div.conditional_entropy(JOINT, given), stats.entropy(JOINT.ravel()) - known)
    for q in (model, OTHER):
        conditional = div.conditional_cross_entropy(JOINT, q, given)
        assert_allclose(conditional, div.cross_entropy(JOINT, marginal * model) - known)


def test_a_nearly_determined_variable_keeps_its_tiny_entropy():
    p = [[0.5, 1e-30], [0, 0.5]]
    assert_allclose(div.conditional_entropy(p), -1e-30 * np.log(2e-30), rtol=0.02)


def test_conditions_that_never_occur_do_not_count():
    counts = np.array([[200, 200], [0, 0]], dtype=np.uint8)
    assert_allclose(div.conditional_entropy(counts, normalize=True), np.log(2))
    assert_allclose(div.conditional_cross_entropy(counts / 400, [[0.5, 0.5], [0, 0]]), np.log(2))
    assert div.conditional_cross_entropy(counts / 400, [[0, 0], [0.5, 0.5]]) == np.inf


@pytest.mark.parametrize(
    ("p", "q", "given", "message"),
    [
        (2 * JOINT, OTHER, 0, "p sums to 2"),
        (JOINT, 3 * OTHER, 0, "q must sum to 1"),
        (JOINT, -OTHER, 0, "q has a negative"),
        (JOINT, OTHER, (0, 1, 2), "not all"),
        (JOINT, OTHER, 3, "given: axis 3 is out of bounds"),
    ],
)
def test_bad_input_is_refused(p, q, given, message):
    with pytest.raises(ValueError, match=message):
        div.conditional_cross_entropy(p, q, given)
