import numpy as np
import pytest

from ssmikf.engines.series import pooled_variance

SD = np.exp(-np.arange(2**15) / 1e4) * (np.arange(2**15) >= 1000)


@pytest.mark.parametrize(("summed", "most_draws", "tolerance"), [(False, 16, 0.03), (True, 300, 0.1)])
def test_neighbours_are_pooled_only_where_that_is_accurate(summed, most_draws, tolerance):
    counts = []

    def draw(rng, size):
        counts.append(size)
        values = SD[:, None] * rng.standard_normal((len(SD), size))
        return values.cumsum(axis=0) if summed else values

    found = pooled_variance(draw, len(SD))
    errors = np.sqrt(found[1000:] / (np.cumsum(SD**2) if summed else SD**2)[1000:]) - 1
    assert not found[:1000].any() and np.sqrt(np.mean(errors**2)) < tolerance
    assert most_draws / 2 < sum(counts) <= most_draws
