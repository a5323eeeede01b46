"""What `to_statespace` returns is a whole statsmodels model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated import record, respond

import ssmikf

Y, U = record(90, ar=0.5)
X = np.cos(np.arange(90.0))
Y = 1e4 * (Y + 2 * X + 0.01 * np.arange(90) + 30)
OPTIONS = {"lags": 6, "kernel": "tc", "noise": 1, "trend": "ct"}


def both(model):
    res = model.fit()
    return res, model.to_statespace().smooth(res.params, cov_type="none")


def test_it_forecasts_as_the_fir_does():
    res, plain = both(ssmikf.FIR(Y[:80], U[:80], exog=X[:80], **OPTIONS))
    expected = res.get_forecast(10, U[80:], exog=X[80:], conditional=True)
    found = plain.get_forecast(10, exog=np.column_stack([U, X])[80:])
    assert_allclose(found.predicted_mean, expected.predicted_mean)
    assert_allclose(found.se_mean, expected.se_mean, rtol=1e-5)
    assert_allclose(plain.forecast(10, inputs=U[80:], exog=X[80:]), expected.predicted_mean)
    with pytest.raises(ValueError, match="is known up to 79"):
        plain.forecast(10)


@pytest.mark.parametrize("lags", [20, 70])
def test_the_small_form_forecasts_too(lags):
    u = 1.0 * (np.arange(60) >= 10)
    y = 5 + respond(u) + 0.02 * np.random.default_rng(0).standard_normal(60)
    res, plain = both(ssmikf.FIR(y, u, lags, kernel="tc", noise=0))
    assert plain.model.k_states < 10
    assert_allclose(plain.forecast(30, exog=np.ones(30)), res.forecast(30, 1.0))
    assert_allclose(plain.model.get_taps(plain)["u"], res.impulse_responses(lags), atol=1e-8)


def test_news_accounts_for_the_change_in_a_forecast():
    future = np.column_stack([U, X])[80:]
    res, earlier = both(ssmikf.FIR(Y[:80], U[:80], exog=X[:80], **OPTIONS))
    later = earlier.append(Y[80:85], exog=future[:5])
    news = later.news(earlier, start=86, end=86, exog=future[5:7])
    before = res.forecast(7, U[80:], exog=X[80:])[-1]
    after = res.append(Y[80:85], U[80:85], X[80:85]).forecast(2, U[85:], exog=X[85:])[-1]
    assert news.post_impacted_forecasts.squeeze() == pytest.approx(after)
    assert news.update_impacts.squeeze() == pytest.approx(after - before, rel=1e-5)
    assert len(later.news(Y[:80], start=84, end=84).updates_iloc) == 5


def test_what_would_lose_the_history_is_refused():
    plain = both(ssmikf.FIR(Y, U, **OPTIONS))[1]
    with pytest.raises(NotImplementedError, match="use append"):
        plain.extend(Y[:3], exog=U[:3])
    with pytest.raises(ValueError, match="cannot be revised"):
        plain.apply(Y, exog=-U)
