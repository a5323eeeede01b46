import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from simulated import dated, lagged, record, taps
from statsmodels.tsa.arima_process import arma_acovf

import ssmikf

Y, U = dated(330, ar=0.7)


@pytest.fixture(scope="module")
def res():
    return ssmikf.FIR(Y[:300], U[:300], {"a": 20, "b": range(1, 4)}, kernel="tc", noise=1).fit()


def test_forecasts_and_new_likelihoods_are_gaussian_conditioning():
    y, u = record(70, ar=0.6)
    y[[20, 58]] = np.nan
    model = ssmikf.FIR(y[:60], u[:60], 10, kernel="dc", noise=2, trend="n", initial="pw")
    res, phi = model.fit(), lagged(u, range(11))
    noise = arma_acovf(np.append(1, -res.params[-2:]), [1], 70)[abs(np.arange(70)[:, None] - np.arange(70))]
    prior = phi @ model.prior_covariance(res.params)["u"] @ phi.T
    seen, new = np.flatnonzero(~np.isnan(y[:60])), np.arange(60, 70)

    def conditioned(cov):
        weights = np.linalg.solve(cov[np.ix_(seen, seen)], cov[np.ix_(seen, new)]).T
        return weights @ y[seen], res.scale * (cov[np.ix_(new, new)] - weights @ cov[np.ix_(seen, new)])

    mean, cov = conditioned(prior + noise)
    forecast = res.get_forecast(10, inputs=u[60:], conditional=True)
    assert_allclose(forecast.predicted_mean, mean)
    assert_allclose(forecast.se_mean**2, cov.diagonal())
    assert res.extend(y[60:], u[60:]).llf == pytest.approx(stats.multivariate_normal(mean, cov).logpdf(y[60:]))
    paths = res.simulate(10, anchor="end", repetitions=20_000, inputs=u[60:])
    assert_allclose(paths.mean(axis=1), mean, atol=0.002)
    assert_allclose(np.cov(paths), cov, atol=0.04 * cov.max())

    # A record of its own shares the response, but neither the input's history nor the noise.
    phi[60:] = lagged(u[60:], range(11))
    noise[60:, :60] = noise[:60, 60:] = 0
    mean, cov = conditioned(phi @ model.prior_covariance(res.params)["u"] @ phi.T + noise)
    assert res.apply(y[60:], u[60:]).llf == pytest.approx(stats.multivariate_normal(mean, cov).logpdf(y[60:]))


def test_future_inputs_are_selected_by_date_and_name(res):
    expected = res.forecast(30, inputs=U[300:])
    assert expected.index.equals(Y.index[300:])
    assert (expected - Y[300:]).std() < 0.1
    for inputs in (U, U[["b", "a"]][300:], U[::-1], U.assign(other=1.0), U[300:].values, U.values, U.to_xarray()):
        pd.testing.assert_series_equal(res.forecast(30, inputs=inputs), expected)
    pd.testing.assert_series_equal(res.forecast("2020-11-25", inputs=U), expected)
    held = ssmikf.FIR(Y[:300], U, res.model.lags, kernel="tc", noise=1).smooth(res.params)
    assert_allclose(held.forecast(30), expected)


def test_constant_future_inputs(res):
    level = res.forecast(80, inputs={"a": 2.0, "b": 1.0}).iloc[-1]
    assert level == pytest.approx(res.get_gain().estimate.values @ [2, 1] + res.get_effects().estimate.item())
    assert_allclose(res.forecast(5, inputs=0.5), res.forecast(5, inputs=np.full((5, 2), 0.5)))


def test_missing_future_inputs_are_named(res):
    with pytest.raises(ValueError, match="'a' is known up to 2020-10-26.*needed up to 2020-10-31.*inputs="):
        res.forecast(5)
    with pytest.raises(ValueError, match=r"inputs are \['a', 'b'\]"):
        res.forecast(5, inputs=U.rename(columns={"a": "c"}))


def test_in_sample_predictions(res):
    signal = res.predict(signal_only=True)
    expected = signal + res.params["ar.L1"] * (Y[:300] - signal).shift(fill_value=0)
    assert_allclose(res.fittedvalues, expected)
    assert_allclose(res.resid, Y[:300] - expected)
    assert_allclose(res.predict("2020-02", "2020-03"), expected["2020-02":"2020-03"])
    assert_allclose(res.predict(100, 200, dynamic=5)[:6], expected[100:106])
    assert_allclose(res.predict(100, 200, dynamic=5)[-10:], signal[191:201])
    assert_allclose(res.predict(-3), expected[-3:])
    assert_allclose(res.get_response(U[:300]).estimate[20:], signal[20:])
    assert res.get_response(U[:300]).sd[0] > 10 * res.get_response(U[:300]).sd[50]
    assert res.get_prediction().summary_frame().index.equals(Y.index[:300])
    assert res.mse == pytest.approx(res.sse / 300) and res.mae == pytest.approx(res.resid.abs().mean())


def test_apply_keeps_the_response_and_refit_does_not(res):
    y, u = dated(200, seed=5)
    applied = res.apply(2 * y, u[["b", "a"]])
    assert_allclose(taps(applied), taps(res))
    assumed = res.apply(2 * y, u[["b", "a"]], estimate_initial=False)
    assert_allclose(assumed.predict(signal_only=True), res.get_response(u).estimate)
    assert_allclose(applied.predict(signal_only=True)[20:], res.get_response(u).estimate[20:])
    assert applied.nobs == 200 and "FIR Results" in applied.summary().as_text()
    alone = ssmikf.FIR(2 * y, u, res.model.lags, kernel="tc", noise=1).fit()
    assert_allclose(taps(res.apply(2 * y, u, refit=True)), taps(alone))


def test_a_trend_goes_on_by_date():
    y = Y + 0.1 * np.arange(330)
    res = ssmikf.FIR(y[:250], U[:250], 20, trend="ct").fit()
    assert res.apply(y[280:], U[280:]).resid[25:].abs().max() < 0.3


def test_append_updates_and_extend_continues(res):
    appended, extended = res.append(Y[300:], U[300:]), res.extend(Y[300:], U[300:])
    whole = ssmikf.FIR(Y, U, res.model.lags, kernel="tc", noise=1).fit()
    assert appended.model.lags == res.model.lags and appended.nobs == 330
    assert_allclose(appended.params, res.params)
    same = res.params.copy()  # snr is relative to the input's variance, which append leaves as it was
    same[["a.snr", "b.snr"]] *= (U.var(ddof=0) / U[:300].var(ddof=0)).values
    assert_allclose(taps(appended), taps(whole.model.smooth(same)), atol=2e-5)
    assert res.append(Y[300:], U[300:], refit=True).llf == pytest.approx(appended.model.fit().llf, abs=0.01)
    assert_allclose(taps(extended), taps(res))
    assert extended.fittedvalues.index.equals(Y.index[300:])
    assert extended.fittedvalues.iloc[0] == pytest.approx(res.forecast(1, inputs=U).item())
    assert_allclose(res.extend(Y[300:310], U).extend(Y[310:]).fittedvalues, extended.fittedvalues[10:])
    assert_allclose(taps(res.extend(Y[300:310], U).append(Y[310:])), taps(appended))
    with pytest.raises(ValueError, match="already run to 2020-10-26"):
        res.append(Y[290:], U)


def test_simulation_is_seeded(res):
    assert res.simulate(50).equals(res.simulate(50))
    assert not res.simulate(50).equals(res.simulate(50, rng=1))
    assert res.simulate(50, repetitions=3).shape == (50, 3)


def test_residual_tests_keep_their_size_with_many_lags():
    g = np.random.default_rng(0).standard_normal(50) * 0.97 ** np.arange(50)
    fits = [ssmikf.FIR(*record(110, seed, g=g), 49, kernel="dc", noise=0).fit() for seed in range(60)]
    assert np.mean([res.test_serial_correlation()[0, 1, -1] < 0.05 for res in fits]) < 0.13
    assert ssmikf.FIR(*record(ar=0.6), 20, noise=0).fit().test_serial_correlation()[0, 1, -1] < 1e-6


def test_leads_need_inputs_beyond_the_forecast():
    y, u = record(200)
    res = ssmikf.FIR(y[4:], u[4:], range(-6, -2), kernel="tc", noise=0).fit()
    assert np.isfinite(res.forecast(3, inputs=1.0)).all()
    with pytest.raises(ValueError, match="needed up to 200"):
        res.forecast(3, inputs=np.ones(3))
