"""The default bands under noise whose variance changes."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from simulated import G, respond
from statsmodels.tsa.tsatools import lagmat

import ssmikf


def uneven(seed, growth, rare=False, rows=400):
    rng = np.random.default_rng([3, seed])
    u = rng.exponential(3, rows) * (rng.random(rows) < 0.1) if rare else rng.standard_normal(rows)
    return respond(u, G) + 0.1 * (1 + growth * np.abs(u) / u.std()) * rng.standard_normal(rows), u


def test_under_a_wide_prior_the_bands_are_those_of_hc3():
    y, u = uneven(0, 2, rows=2000)
    model = ssmikf.FIR(y, u, 5, kernel=ssmikf.kernels.DI(beta=1e-3), noise="white", initial="nw")
    with model.fix_params({"u.snr": 1e8}):
        res = model.fit()
    ols = sm.OLS(y[5:], sm.add_constant(lagmat(u, 5, "both", "in"))).fit()
    assert ols.HC3_se[1] > 1.4 * ols.bse[1]
    assert_allclose(res.get_impulse_response().sd[0], np.maximum(ols.HC3_se, ols.bse)[1:], rtol=0.002)
    assert_allclose(res.get_impulse_response(conditional=True).sd[0], ols.bse[1:], rtol=0.002)
    assert res.checks.check.tolist()[-1] == "variance"


@pytest.mark.parametrize("rare", [False, True])
def test_lag_zero_is_covered_when_the_noise_grows_with_the_input(rare):
    fits = [ssmikf.FIR(*uneven(seed, 2, rare)).fit() for seed in range(20)]
    bands = [res.get_impulse_response().isel(input=0, lag=0) for res in fits]
    assert sum(bool(band.lower < G[0] < band.upper) for band in bands) >= 16
    assert sum(len(res.outliers) for res in fits) < 10


def test_constant_variance_leaves_the_bands_alone():
    ratios = []
    for seed in range(30):
        model = ssmikf.FIR(*uneven(seed, 0), 20, kernel=ssmikf.kernels.TC(beta=0.5), noise="white")
        with model.fix_params({"u.snr": 20}):
            res = model.fit()
        ratios.append((res.get_impulse_response().sd / res.get_impulse_response(conditional=True).sd).max().item())
    assert np.mean(ratios) < 1.01
