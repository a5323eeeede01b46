import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated import G, record, respond, taps
from statsmodels.tools.numdiff import approx_fprime
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.statespace.structural import UnobservedComponents

import ssmikf
from ssmikf.engines.information.few_rows import FewRows

SETTINGS = [
    {"noise": (1, 0, 2)},
    {"noise": (1, 1, 1)},
    {"noise": (0, 2, 1), "trend": "n"},
    {"noise": 1, "trend": "level"},
    {"noise": 0, "trend": "smooth", "seasonal": [4, 7.5]},
    {"noise": 3},
]


def gappy(rows=150):
    y, u = record(rows, ar=0.6)
    y[[0, 1, 40, 41, 43, *range(50, rows - 3, 8)]] = np.nan
    return y + 0.02 * np.arange(rows), u


@pytest.mark.parametrize("lags", [8, 130])
@pytest.mark.parametrize("options", SETTINGS)
def test_engines_and_gradients_agree(options, lags):
    model = ssmikf.FIR(*gappy(), lags, kernel="tc", **options)
    assert isinstance(model._engine, FewRows) == (lags == 130)
    z = model.untransform_params(model.start_params)
    z += 0.3 * np.random.default_rng(0).standard_normal(len(z))
    gaps = ssmikf.cross_check(model.smooth(z, transformed=False), ["dense", "statsmodels"][: 1 + (lags == 8)])
    assert (gaps < 1e-7).all(axis=None), gaps
    expected = approx_fprime(z, lambda z: model.loglike(z, transformed=False), 1e-3, centered=True)
    assert_allclose(model.score(z, transformed=False), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", SETTINGS)
def test_the_long_lag_engines_take_every_disturbance(options):
    y, u = gappy(600)
    exact = ssmikf.FIR(y, u, 40, kernel="tc", **options).fit()
    gaps = ssmikf.cross_check(exact, ["iterative"])
    assert gaps.estimate.item() < 1e-3 and gaps.sd.item() < 0.1 and gaps.llf.item() < 0.005
    step = 1.0 * (np.arange(600) > 9)
    res = ssmikf.FIR(y + respond(step), step, 40, kernel="tc", engine="kalman", **options).smooth(exact.params)
    assert (ssmikf.cross_check(res, ["information"]) < 1e-7).all(axis=None)


def silent(y, **options):
    """Return a model whose input has no effect, and its first parameters."""
    return ssmikf.FIR(y, record(len(y))[1], 2, kernel="tc", **options), [1e-14, 1.0]


def test_arima_forecasts_are_sarimaxs():
    y = record(120, ar=0.5)[0].cumsum()
    model, none = silent(y, noise=(1, 1, 1))
    ours = model.smooth([*none, 0.5, -0.3])
    theirs = SARIMAX(y, order=(1, 1, 1), use_exact_diffuse=True).smooth([0.5, -0.3, ours.scale])
    forecast = ours.get_forecast(9, inputs=0.0, conditional=True)
    assert_allclose(forecast.predicted_mean, theirs.forecast(9), atol=1e-6)
    assert_allclose(forecast.se_mean, theirs.get_forecast(9).se_mean, rtol=1e-6)


def test_components_are_those_of_unobserved_components():
    y = 0.1 * record(90)[0].cumsum() + np.sin(2 * np.pi * np.arange(90) / 5) + record(90, 1)[0]
    model, none = silent(y, noise=0, trend="smooth", seasonal=5)
    ours = model.smooth([*none, 0.01, 0.02])
    other = UnobservedComponents(y, "smooth trend", freq_seasonal=[{"period": 5}], use_exact_diffuse=True)
    theirs, parts = other.smooth(ours.scale * np.array([1, 0.01, 0.02])), ours.get_components(conditional=True)
    assert_allclose(parts.estimate.sel(component="trend"), theirs.level.smoothed, atol=1e-6)
    assert_allclose(parts.sd.sel(component="trend") ** 2, theirs.level.smoothed_cov, rtol=1e-5)
    assert_allclose(parts.estimate.sel(component="seasonal5"), theirs.freq_seasonal[0].smoothed, atol=1e-6)


def test_components_add_up_and_the_response_stays_right():
    rng, (y, u) = np.random.default_rng(3), record()
    level, season, x = 0.05 * rng.standard_normal(400).cumsum(), np.tile([1, -2, 0.5, 0.5], 100), rng.random(400)
    y = y + level + season + 2 * x
    res = ssmikf.FIR(y, u, trend="level", seasonal=4, exog=x).fit()
    parts = res.get_components()
    assert list(parts.component) == ["u", "trend", "x", "seasonal4", "noise"]
    assert_allclose(parts.estimate.sum("component"), y)
    assert_allclose(parts.estimate.sel(component="seasonal4"), season, atol=0.03)
    assert np.corrcoef(parts.estimate.sel(component="trend"), level)[0, 1] > 0.98
    assert_allclose(taps(res)[0, :60], G, atol=0.02)
    assert "level(t)" in res.summary().as_text() and res.apply(y + 50, u, x).resid[30:].std() < 0.1
