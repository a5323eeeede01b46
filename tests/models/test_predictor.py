"""The predictor form, against known plants and against least squares."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal

import ssmikf

UNSTABLE = pytest.mark.filterwarnings("ignore:The plant from .* is unstable")
B, A = [0, 0.5, 0.3], [1, -1.5, 0.7]


def stable(seed, rows=600):
    rng = np.random.default_rng(seed)
    u = 2 + rng.standard_normal(rows + 100)
    y = 4 + signal.lfilter(B, A, u) + signal.lfilter([0.2], A, rng.standard_normal(rows + 100))
    return y[100:], u[100:]


def loop(seed, measured, rows=1000):
    """0.1 / (z - 1.05) under u = r - 3.5 y, with noise on the measurement or in the equation."""
    rng = np.random.default_rng(seed)
    reference, noise = rng.standard_normal((2, rows + 50))
    y = signal.lfilter([0, 0.1], [1, -0.7], reference) + signal.lfilter([0.02, -0.021 * measured], [1, -0.7], noise)
    return y[50:], (reference - 3.5 * y)[50:]


@pytest.fixture(scope="module")
def fitted():
    y, u = stable(0)
    return ssmikf.FIR(y[:500], u[:500], predictor=True).fit(), y, u


@pytest.mark.parametrize(("seed", "measured"), [(0, False), (1, True), (2, True)])
def test_the_default_finds_an_unstable_pole_and_claims_no_gain(seed, measured):
    y, u = loop(seed, measured)
    with pytest.warns(UserWarning, match="unstable, with a pole of modulus 1.0[45]"):
        res = ssmikf.FIR(y, u).fit()
    assert res.model.predictor and res.model.input_names == ["u"]
    assert_allclose(res.get_poles().value[0], 1.05, atol=0.01)
    gain = res.get_gain()
    assert np.isnan(gain.estimate) and gain.lower == -np.inf and gain.upper == np.inf
    frequencies = np.array([0.005, 0.02, 0.1, 0.4])
    band = res.get_frequency_response(frequencies).isel(input=0)
    truth = 0.1 / (np.exp(2j * np.pi * frequencies) - 1.05)
    assert (np.abs(band.estimate * np.exp(1j * band.phase) - truth) < 5 * band.sd).all()
    assert (band.sd < 0.1 * np.abs(truth)).all()
    assert_allclose(res.impulse_responses(10), np.append(0, 0.1 * 1.05 ** np.arange(10)), rtol=0.08)
    assert "unstable" in res.summary().as_text() and res.plot().axes and res.rsquared > 0.9


@UNSTABLE
def test_a_plant_that_runs_away_in_an_open_loop():
    rng = np.random.default_rng(3)
    u = rng.standard_normal(150)
    y = signal.lfilter([0, 1], [1, -1.04], u + 0.2 * rng.standard_normal(150))
    assert_allclose(ssmikf.FIR(y, u).fit().get_poles().estimate[0], 1.04, atol=0.003)


def test_an_output_with_no_two_rows_in_succession_stays_a_fir():
    y, u = stable(3, 400)
    y[::2] = np.nan
    assert not ssmikf.FIR(y, u).predictor


def test_few_coefficients_and_many_rows_give_least_squares():
    y, u = stable(1, 20_000)
    res = ssmikf.FIR(y, u, 2, predictor=2, kernel="dc", initial="nw").fit()
    table = np.column_stack([u[2:], u[1:-1], u[:-2], y[1:-1], y[:-2], np.ones(len(y) - 2)])
    *b, first, second, _ = np.linalg.lstsq(table, y[2:], rcond=None)[0]
    assert_allclose(res.impulse_responses(30), signal.lfilter(b, [1, -first, -second], np.eye(1, 31)[0]), atol=2e-3)
    assert_allclose(res.get_poles().value, np.roots([1, -first, -second]).max(), atol=2e-4)
    assert_allclose(res.predict()[2:], table @ [*b, first, second, _], atol=2e-3)


def test_a_slow_denominator_divides_as_a_recursion_does():
    y, u = loop(6, True, 500)
    res = ssmikf.FIR(y, u, range(1, 251), predictor=250, kernel=ssmikf.kernels.TC().fixed(beta=0.02)).fit()
    fraction = res.estimate.responses(conditional=True)["u"].fraction
    taps = signal.lfilter(np.append(0, fraction.b), np.append(1, -fraction.a[1:]), np.eye(1, 400)[0])
    assert_allclose(res.impulse_responses(399)[1:] / res.impulse_responses(1)[1], taps[1:] / taps[1], rtol=1e-8)


def test_the_dense_engine_agrees():
    y, u = stable(2, 200)
    fast = ssmikf.FIR(y, u, 8, predictor=6, kernel="dc").fit()
    dense = ssmikf.FIR(y, u, 8, predictor=6, kernel="dc", engine="dense").smooth(fast.params)
    assert_allclose(dense.llf, fast.llf, atol=1e-6)
    for name in "estimate", "sd":
        assert_allclose(*(res.get_step_response(conditional=True)[name] for res in (fast, dense)), rtol=1e-5)


def test_bands_and_forecasts_cover():
    taps, gains, forecasts = [], [], []
    truth = signal.lfilter(B, A, np.eye(1, 15)[0])
    for seed in range(30):
        y, u = stable(seed, 320)
        res = ssmikf.FIR(y[:300], u[:300], 6, predictor=6, kernel="dc").fit()
        band = res.get_impulse_response().isel(input=0, lag=slice(15))
        taps.append(np.mean(((band.estimate - truth) / band.sd).values ** 2))
        gains.append((((res.get_gain().estimate - 4) / res.get_gain().sd) ** 2).item())
        forecast = res.get_forecast(20, inputs=u[300:])
        forecasts.append(np.mean(((forecast.predicted_mean - y[300:]) / forecast.se_mean) ** 2))
    assert 0.5 < np.mean(taps) < 1.5 and 0.4 < np.mean(gains) < 1.8 and 0.7 < np.mean(forecasts) < 1.3


def test_simulations_have_the_forecasts_distribution(fitted):
    res, _, u = fitted
    forecast = res.get_forecast(15, inputs=u[500:515], conditional=True)
    paths = res.simulate(15, anchor="end", inputs=u[500:515], repetitions=600)
    assert (np.abs(paths.mean(axis=1) - forecast.predicted_mean) < 0.2 * forecast.se_mean).all()
    assert_allclose(paths.std(axis=1), forecast.se_mean, rtol=0.12)


def test_a_response_that_stands_alone_starts_from_rest(fitted):
    res, _, u = fitted
    step = res.get_response(u[:500].mean() + np.repeat([0.0, 1.0], [20, 60])).estimate.values
    assert_allclose(step[:20], 4 + 4 * u[:500].mean(), atol=0.15)
    assert_allclose(step[20:] - step[0], res.impulse_responses(59, cumulative=True), atol=1e-6)


def test_later_rows(fitted):
    res, y, u = fitted
    later = res.extend(y[500:], u[500:])
    assert_allclose(later.fittedvalues[0], res.forecast(1, inputs=u[500:501]))
    assert 0.16 < later.resid.std() < 0.24 and 0.16 < np.nanstd(res.apply(y[500:], u[500:]).resid[5:]) < 0.24
    assert res.append(y[500:], u[500:]).get_gain().sd < res.get_gain().sd * 1.05
    assert_allclose(res.append(y[500:], u[500:], forgetting=0.99).get_gain().estimate, 4, atol=0.5)
    assert 0.15 < res.backtest(470, every=2).rmse.item() < 0.3


def test_the_other_questions(fitted):
    res, y, _ = fitted
    assert res.test_input("u").pvalue < 1e-9
    steps = res.get_step_response().sel(input="u", lag=5)
    assert_allclose(res.get_contrast({"u": 1}, 5).to_array(), steps.to_array(), rtol=1e-6)
    parts = res.get_components().estimate
    assert list(parts.component) == ["u", "past y", "trend", "noise"]
    assert_allclose(parts.sum("component")[3:], y[3:500])
    draws = res.sample(40, 1, warmup=20)
    assert_allclose(draws.u.mean(("chain", "draw"))[:12], res.impulse_responses(11), atol=0.05)


@UNSTABLE
def test_saving_labels_units_and_gaps(tmp_path):
    y, u = loop(4, False, 400)
    y[[50, 51, 200]] = np.nan
    index = pd.date_range("2020", periods=400, freq="s")
    res = ssmikf.FIR(pd.Series(1e4 + 1e3 * y, index, name="angle"), pd.Series(1e-3 * u, index, name="torque")).fit()
    assert_allclose(res.get_poles().estimate[0], ssmikf.FIR(y, u).fit().get_poles().estimate[0], atol=1e-4)
    assert np.isfinite(res.predict()[5:]).all()
    res.save(tmp_path / "loop.nc")
    for again in ssmikf.load(tmp_path / "loop.nc"), pickle.loads(pickle.dumps(res)):
        assert_allclose(again.get_poles().estimate[0], res.get_poles().estimate[0])
        assert_allclose(again.forecast(5, inputs=0.0), res.forecast(5, inputs=0.0))


@UNSTABLE
def test_several_outputs_and_channels():
    y, u = loop(5, False, 300)
    other = np.convolve(u, [0, 1, 0.5])[:300] + 0.1 * np.random.default_rng(0).standard_normal(300)
    with pytest.warns(UserWarning, match="a: The plant from u is unstable"):
        res = ssmikf.FIR(pd.DataFrame({"a": y, "b": other}), u).fit()
    assert_allclose(res.get_impulse_response().estimate.sel(lag=2).squeeze(), [0.105, 0.5], atol=0.02)
    assert np.isnan(res.get_gain().estimate.squeeze()).values.tolist() == [True, False]
    with pytest.raises(ValueError, match="one window of taps"):
        ssmikf.fit_many(xr.DataArray([y, other], dims=["channel", "time"]), u, 5, predictor=3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise": 2}, "white Gaussian noise"),
        ({"lags": range(-2, 5)}, "no negative lags"),
        ({"weights": np.arange(1.0, 101)}, "no weights"),
        ({"engine": "iterative"}, "an exact engine"),
        ({"predictor": -1}, "whole number"),
        ({"predictor": "yes"}, "'auto'"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        ssmikf.FIR(*stable(0, 100), **{"predictor": True} | options)
