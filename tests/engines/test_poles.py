"""Roots of long polynomials, against closed forms."""

import numpy as np
import pytest

from ssmikf.engines.poles import poles


@pytest.mark.parametrize(("size", "decay"), [(0.02, 0.9995), (0.1, 0.95), (0.3, 0.99), (0.4, 0.5)])
def test_an_exponential_tail_has_one_pole(size, decay):
    assert poles(size * decay ** np.arange(4000))[0].value == pytest.approx(size + decay)


def test_slopes_are_those_of_differences():
    a = np.array([1.5, -0.9, 0.1])
    for k, step in enumerate(1e-7 * np.eye(3)):
        assert (poles(a + step)[0].value - poles(a)[0].value) / 1e-7 == pytest.approx(poles(a)[0].slopes[k], rel=1e-4)
