"""Automatic lags, ARIMA noise, many groups, components and new rows in additive models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, stats
from statsmodels.tsa.arima_process import arma_acovf

import ssmikf
from ssmikf import Additive, Smoother
from ssmikf.terms import AR, ARIMA, Categorical, Lags, Linear, Random, Smooth, Trend


def restricted(y, columns, covariance):
    """Return the profiled restricted log-likelihood, and the GLS coefficients."""
    precision = np.linalg.inv(covariance)
    gram = columns.T @ precision @ columns
    beta = np.linalg.solve(gram, columns.T @ precision @ y)
    left, dof = y - columns @ beta, len(y) - len(beta)
    logdet = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(gram)[1]
    return -(dof * (1 + np.log(2 * np.pi * left @ precision @ left / dof)) + logdet) / 2, beta


def reloaded(res, tmp_path):
    res.save(tmp_path / "fit.nc")
    return ssmikf.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("differences", [0, 1, 2])
def test_arima_noise_has_the_dense_likelihood(differences, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 60))
    y[[7, 8, 30]] = np.nan
    res = Additive(y, [Linear(x), ARIMA((2, differences, 1))]).smooth([3.0, 0.5, -0.3, 0.4])
    assert res.param_names == ["noise.ratio", "noise.ar.L1", "noise.ar.L2", "noise.ma.L1"]
    time, seen = np.arange(60), ~np.isnan(y)
    covariance = 3 * arma_acovf([1, -0.5, 0.3], [1, 0.4], 60)[np.abs(time[:, None] - time)]
    for _ in range(differences):
        covariance = covariance.cumsum(axis=0).cumsum(axis=1)
    columns = np.column_stack([np.ones(60), x, time])[seen, : 2 + (differences == 2)]
    llf, beta = restricted(y[seen], columns, (covariance + np.eye(60))[np.ix_(seen, seen)])
    assert reloaded(res, tmp_path).llf == pytest.approx(llf)
    assert res.get_term("x").estimate.item() == pytest.approx(beta[1])


def test_arima_noise_is_estimated_as_statsmodels_does():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x, shocks, white = rng.standard_normal((3, 500))
        y = x + signal.lfilter([1], [1, -1.2, 0.6], shocks) + 0.7 * white
        res = Additive(y, [Linear(x), ARIMA(2)]).fit()
        theirs = sm.tsa.SARIMAX(y, sm.add_constant(x), order=(2, 0, 0), measurement_error=True).fit(disp=False)
        assert_allclose(res.params[1:], theirs.arparams, atol=0.02)
        assert_allclose(res.forecast(5, {"x": 0.0}), theirs.forecast(5, exog=[[1, 0]] * 5), atol=0.05)


def test_a_model_of_noise_alone_has_a_summary_and_profile_intervals():
    y = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).standard_normal(150))
    res = Additive(y, [ARIMA(1)], constant=False).fit()
    lower, upper = res.conf_int(0.01, method="profile")[1]
    assert 0 < lower < 0.7 < upper < 1 and "noise.ar.L1" in str(res.summary())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_automatic_lags_find_a_late_response_beside_other_terms(family, tmp_path):
    g = np.append(np.zeros(12), 0.3 * 0.8 ** np.arange(40))
    for seed in range(2):
        rng = np.random.default_rng(seed)
        u, x = rng.standard_normal((2, 800))
        eta = 2 + signal.lfilter(g, 1, u) + np.sin(2 * x)
        y = rng.poisson(np.exp(eta)) if family == "poisson" else eta + 0.3 * rng.standard_normal(800)
        res = Additive(y, [Lags(u, "auto"), Smooth(x)], family).fit()
        assert np.linalg.norm(res.impulse_responses(51) - g) < 0.2 * np.linalg.norm(g)
        assert not res.impulse_responses(10).any()
    assert reloaded(res, tmp_path).llf == pytest.approx(res.llf)


def test_many_groups_have_the_dense_answers(tmp_path):
    rng = np.random.default_rng(1)
    group = rng.permutation(np.append(np.arange(400), rng.integers(400, size=500)))
    x = rng.standard_normal(900)
    y = x + rng.standard_normal(400)[group] + rng.standard_normal(900)
    res = reloaded(Additive(y, [Linear(x), Random(group)]).smooth([0.8]), tmp_path)
    assert res.engine == "kalman" and res.param_names == ["group.snr"]
    columns, indicators = sm.add_constant(x), np.eye(400)[group]
    assert res.llf == pytest.approx(restricted(y, columns, np.eye(900) + 0.8 * indicators @ indicators.T)[0])
    # Henderson's equations.
    both = np.hstack([columns, indicators])
    inverse = np.linalg.inv(both.T @ both + np.diag([0, 0] + [1 / 0.8] * 400))
    theta, effects = inverse @ both.T @ y, res.get_term("group", conditional=True)
    assert_allclose(effects.estimate, theta[2:], atol=1e-9)
    assert_allclose(effects.sd**2, res.scale * inverse.diagonal()[2:])
    assert_allclose(res.fittedvalues, both @ theta)
    new = res.get_prediction({"x": 0.0, "group": [999, 7]}, signal_only=True, conditional=True)
    assert_allclose(new.predicted_mean, [theta[0], theta[0] + theta[9]])
    assert new.var_pred_mean[0] == pytest.approx(res.scale * (inverse[0, 0] + 0.8))
    assert np.corrcoef(res.standardized_forecasts_error[0], res.resid)[0, 1] > 0.7


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_hundred_thousand_groups_are_estimated(family):
    rng = np.random.default_rng(2)
    truth, group = 0.5 * rng.standard_normal(100_000), rng.permutation(200_000) // 2
    y = rng.poisson(np.exp(2 + truth[group])) if family == "poisson" else truth[group] + rng.normal(0, 0.5, 200_000)
    res = Additive(y, [Random(group)], family).fit()
    effects = res.get_term("group", conditional=True)
    assert res.params[0] * res.scale == pytest.approx(0.25, rel=0.03)
    assert (abs(effects.estimate - truth) < 1.96 * effects.sd).mean() == pytest.approx(0.95, abs=0.01)


def table(rows=200, labelled=True):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.standard_normal((rows, 2)), pd.date_range("2020", periods=rows), ["u", "x"])
    data["kind"] = pd.Categorical(rng.choice(["q", "p"], rows), ["q", "p"])
    data["w"] = rng.uniform(1, 4, rows)
    data["y"] = np.convolve(data.u, [1, 0.5])[:rows] + data.x**2 + (data.kind == "p") + np.sin(np.arange(rows) / 20)
    data["y"] += rng.standard_normal(rows) / np.sqrt(4 * data.w)
    return data if labelled else data.reset_index(drop=True)


def model_of(data, bare=False):
    column = (lambda name: data[name].values) if bare else data.__getitem__
    terms = [Lags(column("u"), 3), Smooth(column("x"), knots=9), Categorical(column("kind"), name="kind"), Trend(1)]
    return Additive(column("y"), terms, weights=column("w"))


@pytest.mark.parametrize("kind", ["dates", "numbers", "arrays", "arrays after dates"])
def test_append_gives_the_model_of_all_the_rows(kind, tmp_path):
    data = table(labelled="dates" in kind)
    res, later = model_of(data[:150], kind == "arrays").fit(), data[150:]
    later = {name: np.asarray(later[name]) for name in later} if "arrays" in kind else later
    appended = reloaded(res.append(later["y"], later, weights=later["w"]), tmp_path)
    whole = model_of(data, kind == "arrays").smooth(res.params)
    assert appended.llf == pytest.approx(whole.llf) and appended.nobs == 200
    assert type(appended.resid) is type(whole.resid)
    assert_allclose(appended.get_effects().estimate, whole.get_effects().estimate)
    assert res.append(later["y"], later, refit=True, weights=later["w"]).llf > whole.llf


@pytest.mark.parametrize("scattered", [False, True])
def test_a_smoother_appends(scattered):
    data = table()
    x = data.x.values if scattered else [None] * 200
    res = Smoother(data.y[:150], x[:150] if scattered else None).fit()
    whole = Smoother(data.y, x if scattered else None).smooth(res.params)
    assert_allclose(res.append(data.y[150:], x[150:] if scattered else None).resid, whole.resid)


def test_apply_keeps_the_coefficients_and_gives_the_density_of_the_new_rows(tmp_path):
    data = table()
    res = Additive(data.y[:150], [Linear(data.x), AR()]).smooth([2.0, 0.1])
    applied = reloaded(res.apply(data.y[150:], data[150:]), tmp_path)
    assert applied.get_effects().equals(res.get_effects()) and applied.resid.index.equals(data.index[150:])
    time, columns, y = np.arange(200), sm.add_constant(data.x.values), data.y.values
    process = 2 * np.exp(-0.1 * np.abs(time[:, None] - time))
    covariance = res.scale * (process + np.eye(200) + 1e6 * columns @ columns.T)
    logs = [stats.multivariate_normal(cov=covariance[:n, :n]).logpdf(y[:n]) for n in (150, 200)]
    assert applied.llf == pytest.approx(logs[1] - logs[0], abs=1e-3)
    line = columns @ res.get_effects().estimate.values
    assert_allclose(applied.fittedvalues, (line + process @ np.linalg.solve(process + np.eye(200), y - line))[150:])
    assert applied.nobs == 50 and "Log Likelihood" in str(applied.summary())


def test_apply_reaches_back_before_the_fitted_rows():
    x = np.arange(120.0)
    y = np.sin(x / 15) + 0.1 * np.random.default_rng(4).standard_normal(120)
    forwards = Smoother(y[:100], x[:100], smoothing=50).fit().apply(y[100:], x[100:])
    backwards = Smoother(y[:100], -x[:100], smoothing=50).fit().apply(y[100:], -x[100:])
    assert backwards.llf == pytest.approx(forwards.llf)
    assert_allclose(backwards.resid, forwards.resid, atol=1e-6)


def test_components_add_up_and_are_the_terms():
    data = table()
    res = model_of(data).fit()
    parts = res.get_components()
    assert list(parts.component) == ["u", "x", "kind", "trend", "resid"]
    assert_allclose(parts.estimate.sum("component")[3:], data.y[3:])
    curve = res.get_term("x", at=data.x[3:])
    assert_allclose(parts.sel(component="x").to_array()[:, 3:], curve.to_array(), atol=1e-9)


@pytest.mark.parametrize("anchor", ["start", "end"])
def test_simulations_have_the_predictive_distribution(anchor):
    res = model_of(table()).fit()
    future = {"u": 1.0, "x": 0.0, "kind": "p"}
    if anchor == "end":
        paths = res.simulate(20, future, anchor="end", repetitions=2000, weights=3)
        expected = res.get_forecast(20, future, conditional=True, weights=3).summary_frame()
    else:
        paths = res.simulate(20, repetitions=2000)[3:]
        expected = res.get_prediction(conditional=True).summary_frame()[3:20]
    assert (abs(paths.mean(axis=1) - expected["mean"]) < 0.1 * expected.mean_se).all()
    assert_allclose(paths.std(axis=1), expected.mean_se, rtol=0.07)


def test_what_new_rows_cannot_be_is_named():
    data = table()
    res = model_of(data[50:150]).fit()
    grouped = Additive(data.y, [Random(data.index.month, name="month")]).fit()
    for call, message in [
        (lambda: res.append(data.y[150:], data[150:]), "need weights="),
        (lambda: res.append(data.y[150:], data[["u", "x"]][150:], weights=1), "no values are given for 'kind'"),
        (lambda: res.apply(data.y[150:], data[150:], weights=1).forecast(), "no end to go on from"),
        (lambda: res.apply(data.y[:50], data[:50], weights=1), "before the first that was fitted"),
        (lambda: res.simulate(101), "only 100 rows"),
        (lambda: grouped.apply([1.0], {"month": [12]}), "only the groups of 'month' that were fitted"),
        (lambda: Additive(data.y, [ARIMA(1)], time=data.x), "not on a regular grid"),
        (lambda: Additive(data.y, [ARIMA(1), ARIMA(2, name="other")]), "one ARIMA term"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
