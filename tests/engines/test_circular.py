"""The likelihood from the record's Fourier transform is that of the Kalman filter."""

import copy

import numpy as np
import pytest

from ssmikf import FIR
from ssmikf.engines.information.engine import Information
from ssmikf.optimize.search import Search


def engines(rows, missing, **options):
    """Return an engine on the circle, and one that filters."""
    rng = np.random.default_rng(rows)
    u = rng.standard_normal(rows)
    y = np.convolve(u, 0.7 ** np.arange(6))[:rows] + rng.standard_normal(rows)
    y += 0.1 * rng.standard_normal(rows).cumsum() + np.cos(np.pi * np.arange(rows) / 3) * np.linspace(0, 2, rows)
    y[rng.choice(rows, missing, replace=False)] = np.nan
    engine = Information(FIR(y, u, 5, **{"kernel": "tc", "noise": "white"} | options).setup.problem)
    filtering = copy.copy(engine)
    filtering.circular = None
    return engine, filtering


@pytest.mark.parametrize(("rows", "missing"), [(2400, 0), (2402, 5), (2391, 40)])
@pytest.mark.parametrize(
    "options",
    [
        {"trend": "level", "seasonal": 6},
        {"trend": "smooth", "seasonal": [4, 7.3], "noise": 2},
        {"noise": (1, 1, 2)},
        {"noise": (0, 2, 1), "seasonal": 2},
        {"noise": (2, 0, 1), "trend": "n"},
    ],
)
def test_the_likelihood_and_its_gradient_are_the_filters(rows, missing, options):
    engine, filtering = engines(rows, missing, **options)
    assert engine.circular
    noise = engine.problem.noise
    z = Search(engine).middle()
    first = engine.problem.noise_index.start
    for partial in 0.4, 3.5:  # the second is correlated all the way around the circle
        z[first : first + noise.order + noise.ma] = [partial, -0.3, 0.2][: noise.order + noise.ma]
        ours = engine.differentiate(z)
        theirs = filtering.differentiate(z)
        assert ours.llf == pytest.approx(theirs.llf, abs=1e-4)
        assert ours.gradient == pytest.approx(theirs.gradient, rel=1e-3, abs=0.02)
        assert np.linalg.eigvalsh(ours.curvature).min() > 0


def test_a_search_ends_where_it_does_with_the_filter():
    ours, theirs = (Search(engine).run() for engine in engines(3000, 3, trend="level", seasonal=6, noise=1))
    assert ours.llf == pytest.approx(theirs.llf, abs=0.01)
    assert ours.z == pytest.approx(theirs.z, abs=0.1)
    assert ours.steps <= theirs.steps + 2


def test_weights_and_many_holes_are_left_to_the_filter():
    assert engines(2400, 0, trend="level", weights=np.linspace(1, 2, 2400))[0].circular is None
    assert engines(4000, 1000, trend="level")[0].circular is None
