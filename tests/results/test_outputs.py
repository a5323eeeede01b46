"""Several outputs: records, checks, simulation and bands."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import G, record, respond, taps

import ssmikf
from ssmikf.posterior.mixture import Mixture

OPTIONS = {"kernel": "tc", "noise": "white"}
NOISE = np.array([[0.04, -3.0], [-3.0, 400.0]])


def pair(rows, seed=0):
    """Return outputs with the responses G and 100 G, whose noises have the covariance NOISE, and their input."""
    clean, u = record(rows, seed, sd=0)
    noise = np.random.default_rng([1, seed]).multivariate_normal([0, 0], NOISE, rows, method="cholesky")
    return pd.DataFrame(np.outer(clean, [1, 100]) + noise, columns=["p", "q"]), u


def test_records_of_independent_outputs_are_those_of_each_alone():
    (first, u), (second, v) = pair(150), pair(90, 1)
    res = ssmikf.FIR.from_records([(first, u), (second[["q", "p"]], v)], 15, **OPTIONS).fit()
    alone = ssmikf.FIR.from_records([(first.q, u), (second.q, v)], 15, **OPTIONS).fit()
    assert_allclose(res.get_impulse_response().sel(output="q").to_array(), alone.get_impulse_response().to_array())
    with pytest.raises(ValueError, match="outputs"):
        ssmikf.FIR.from_records([(first, u), (second.rename(columns={"q": "r"}), v)], 15)


def test_the_mixing_is_estimated_from_every_record(tmp_path):
    records = [pair(1500), pair(8, 1)]  # the last is too short to give a covariance
    res = ssmikf.FIR.from_records(records, 15, correlated=True, **OPTIONS).fit()
    mixing = res.model.mixing.to_numpy()
    assert_allclose(mixing * [each.scale for each in res.channels.values()] @ mixing.T, NOISE, rtol=0.15)
    assert_allclose(taps(res)[:, 0] / [[1], [100]], [G[:16]] * 2, atol=0.02)
    res.save(tmp_path / "fit.nc")
    loaded = ssmikf.load(tmp_path / "fit.nc").get_gain().to_array()
    assert_allclose(loaded, res.get_gain().to_array())


@pytest.mark.parametrize("correlated", [False, True])
def test_simulated_outputs_have_the_forecasts_moments(correlated):
    res = ssmikf.FIR(*pair(800), 15, correlated=correlated, **OPTIONS).fit()
    paths = res.simulate(2, anchor="end", inputs=1.0, repetitions=4000)
    for name, forecast in res.get_forecast(2, 1.0, conditional=True).items():
        assert_allclose(paths[name].std(axis=1), forecast.se_mean, rtol=0.06)
        assert (abs(paths[name].mean(axis=1) - forecast.predicted_mean) < 0.08 * forecast.se_mean).all()
    assert paths.p.iloc[0].corr(paths.q.iloc[0]) == pytest.approx(-0.75 * correlated, abs=0.08)
    one = res.simulate(5, rng=3)
    assert one.shape == (5, 2) and list(one) == ["p", "q"] and one.equals(res.model.simulate(res.params, 5, rng=3))


@pytest.mark.parametrize("correlated", [False, True])
def test_each_outputs_residuals_are_drawn(correlated):
    y, u = pair(300)
    y.loc[7, "q"] = np.nan
    res = ssmikf.FIR(y, u, 15, correlated=correlated, **OPTIONS).fit()
    for name, axes in zip(y, res.plot_residuals().axes[::4]):
        drawn, resid = axes.lines[0].get_ydata(), res.resid[name].dropna()
        assert name in axes.get_title() and np.std(drawn) == pytest.approx(1, abs=0.1)
        assert np.corrcoef(drawn, resid)[0, 1] > 0.9
    plt.close("all")


def test_checks_and_warnings_name_the_output():
    y, u = pair(600)
    assert ssmikf.FIR(y, u, 20, **OPTIONS).fit().checks.empty
    y["q"] = y.q + 100 * respond(u, np.append(np.zeros(30), G))
    for correlated in False, True:
        checks = ssmikf.FIR(y, u, 20, correlated=correlated, **OPTIONS).fit().checks
        assert list(checks)[:3] == ["output", "input", "check"] and "q" in set(checks.output)
        assert correlated or set(checks.output) == {"q"}
    y["q"] = np.cumsum(u) + y.p
    with pytest.warns(UserWarning, match="^q: "):
        ssmikf.FIR(y, u).fit()


def test_correlated_bands_cost_the_square_of_the_outputs(monkeypatch):
    clean, u = record(200, sd=0)
    y = clean[:, None] + 0.1 * np.random.default_rng(1).standard_normal((200, 12))
    res = ssmikf.FIR(y, u, 10, correlated=True, **OPTIONS).fit()
    calls, spread = [], Mixture.spread
    monkeypatch.setattr(Mixture, "spread", lambda *args: calls.append(1) or spread(*args))
    bands = res.get_gain()
    assert len(calls) <= 2 * 12**2
    assert (abs(bands.estimate - G[:11].sum()) < 4 * bands.sd).all()
