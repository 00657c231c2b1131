import numpy as np
import pytest
from scipy import stats
from scipy.stats import qmc

from probcost.sampling.points import Sobol, random_points, sobol_points


def test_blocks_are_parts_of_one_sequence():
    whole = Sobol(5, 256, np.random.default_rng(0)).block(0, 256)
    sequence = Sobol(5, 256, np.random.default_rng(0))
    parts = [sequence.block(start, 32) for start in range(0, 256, 32)]
    np.testing.assert_array_equal(np.vstack(parts), whole)


@pytest.mark.parametrize("digits", [(8, 0, 0), (0, 0, 8), (4, 4, 0), (3, 2, 3), (1, 3, 4)])
def test_points_fill_boxes_as_evenly_as_scipys(digits):
    def counts(points):
        cells = np.floor(points[:, [0, 4, 9]] * 2.0 ** np.array(digits))
        return np.sort(np.unique(cells, axis=0, return_counts=True)[1])

    ours = sobol_points(256, 10, np.random.default_rng(0))
    np.testing.assert_array_equal(counts(ours), counts(qmc.Sobol(10, rng=0).random(256)))


@pytest.mark.parametrize("draw", [sobol_points, random_points])
def test_each_point_is_uniform(draw):
    rng = np.random.default_rng(0)
    points = np.array([draw(7, 2, rng)[5] for _ in range(500)])
    assert stats.kstest(points.ravel(), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(points.T)[0, 1]) < 4 / np.sqrt(500)


def test_there_is_no_limit_on_the_dimension():
    points = sobol_points(4, 25000, np.random.default_rng(0))
    assert points.shape == (4, 25000)
    assert (np.sort(np.floor(4 * points), axis=0) == np.arange(4)[:, None]).all()
