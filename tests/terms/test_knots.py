"""Responses on knots, and bands from mixtures, against things that know of neither."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from simulated import record

import ssmikf
from ssmikf.posterior.marginal import Marginal, Normal

LAGS = np.arange(150)
RESPONSES = {
    "slow": 0.05 * 0.95**LAGS,
    "ringing": 0.3 * 0.96**LAGS * np.sin(0.9 * LAGS),
    "echo": 1.0 * (LAGS == 1) + 0.6 * (LAGS == 37),
}


@pytest.mark.parametrize("kind", RESPONSES)
def test_a_default_fit_agrees_with_the_dense_formulas(kind):
    res = ssmikf.FIR(*record(300, g=RESPONSES[kind])).fit()
    assert res.model.problem.design.on_knots
    assert (ssmikf.cross_check(res, ["dense"]).abs() < 1e-4).all().all()


@pytest.mark.parametrize("kind", RESPONSES)
def test_knots_lose_nothing_that_the_data_show(kind):
    g = RESPONSES[kind]
    res = ssmikf.FIR(*record(4000, g=g)).fit()
    assert_allclose(res.impulse_responses(len(g) - 1), g, atol=0.004)


@pytest.mark.parametrize("seed", range(5))
def test_a_band_has_the_quantiles_of_its_mixture(seed):
    rng = np.random.default_rng(seed)
    means, sds, odds = rng.standard_normal(4), rng.uniform(0.5, 4, 4), rng.uniform(0.1, 1, 4)
    band = Marginal.of([Normal(np.array([m]), np.array([s]), w) for m, s, w in zip(means, sds, odds)]).band(0.05)

    def excess(x, level):
        return np.average(stats.norm.cdf(x, means, sds), weights=odds) - level

    assert_allclose(band[2:, 0], [optimize.brentq(excess, -50, 50, (level,)) for level in (0.025, 0.975)], rtol=1e-3)


def test_a_likely_integrator_opens_one_side_of_the_band():
    one = np.ones(1)
    band = Marginal.of([Normal(one, one / 10), Normal(one, one / 10, 0.1, beyond=1.0)]).band(0.05)
    assert 0.7 < band[2, 0] < 0.9 and band[3, 0] == np.inf


@pytest.mark.parametrize("seed", range(2))
def test_a_long_rough_response_gets_every_lag(seed):
    g = np.random.default_rng(seed).standard_normal(1000) * np.exp(-np.arange(1000) / 200) / 10
    res = ssmikf.FIR(*record(10_000, seed, g=g)).fit()
    assert np.linalg.norm(res.impulse_responses(999) - g) < 0.025 * np.linalg.norm(g)
