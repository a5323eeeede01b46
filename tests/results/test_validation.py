import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from simulated import dated, record

import ssmikf
from ssmikf import FIR

SLOW = np.append(np.zeros(61), 2 * (1 - np.exp(-1 / 50)) * np.exp(-np.arange(900) / 50))


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


def percent(y, fitted):
    return 100 * (1 - np.linalg.norm(y - fitted) / np.linalg.norm(y - np.mean(y)))


def held(seed, g=SLOW, rows=2400):
    """Return a record that starts at rest, and its noise-free output."""
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows // 30).repeat(30)
    clean = np.convolve(u, g)[:rows]
    return clean + 0.03 * rng.standard_normal(rows), u, clean


@pytest.fixture(scope="module")
def slow():
    y, u, _ = held(0)
    return FIR(y, u).fit()


def test_a_slow_plant_is_scored_as_well_as_the_truth_from_any_state(slow):
    covered = []
    for seed in range(1, 9):
        y, u, clean = (each[2000:] for each in held(seed))
        found = slow.compare(y, u)
        assert abs(found.fit - percent(y, clean)) < 1.5
        assert found.fit == pytest.approx(percent(y, slow.apply(y, u).predict(signal_only=True)))
        covered.append(((found.lower < clean) & (clean < found.upper))[:100].mean())
    assert np.mean(covered) > 0.85 and found.sd[:100].mean() < 0.03
    assert slow.compare(y, u, estimate_initial=False).fit < found.fit - 10


def test_a_record_at_rest_keeps_that_state(slow):
    y, u, _ = held(3, rows=600)
    assert_allclose(slow.compare(y, u).estimate, slow.get_response(u).estimate)


def test_the_state_does_not_flatter_a_wrong_model(slow):
    y, u, _ = (each[1200:] for each in held(1, 2 * SLOW[40:]))
    assert slow.compare(y, u).fit < 45


def test_the_state_is_kept_by_saving_extending_and_appending(slow, tmp_path):
    y, u, _ = (each[2000:] for each in held(2))
    applied = slow.apply(y[:300], u[:300])
    applied.save(tmp_path / "fit.nc")
    for other in ssmikf.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(applied)):
        assert_allclose(other.resid, applied.resid, atol=1e-6)
    assert_allclose(applied.extend(y[300:], u[300:]).fittedvalues, applied.forecast(100, u[300:]), atol=0.02)
    assert applied.append(y[300:], u[300:]).scale == pytest.approx(0.03**2, rel=0.1)
    assert applied.llf / 300 == pytest.approx(-np.log(0.03 * (2 * np.pi * np.e) ** 0.5), abs=0.15)


def test_an_integrator_starts_from_any_level():
    u, noise = np.random.default_rng(0).standard_normal((2, 700))
    y = u.cumsum() + 0.05 * noise
    with pytest.warns(UserWarning, match="integrates u"):
        res = FIR(y[:400], u[:400]).fit()
    assert res.compare(y[500:] + 40, u[500:]).fit > 95


def test_rows_that_a_long_rough_past_hides_do_not_count():
    g = np.random.default_rng(0).standard_normal(400) * 0.995 ** np.arange(400)
    y, u = record(4000, g=g)
    found = FIR(y[:3000], u[:3000], 399, kernel="di", noise=0).fit().compare(y[3000:], u[3000:])
    assert found.fit > 97 and 100 < found.error.isnull().sum() <= 400


@pytest.mark.parametrize("noise", [2, (1, 1, 1)])
def test_a_horizon_gives_the_forecasts_from_that_far_back(noise):
    y, u = record(300, ar=0.8)
    y[100:103] = np.nan
    res = FIR(y, u, 20, kernel="tc", noise=noise).fit()
    found = res.compare(horizon=5)
    for row in 50, 104, 106, 299:
        expected = res.get_prediction(row - 4, row, dynamic=True)
        assert found.estimate[row] == pytest.approx(expected.predicted_mean[-1])
        assert found.sd[row] == pytest.approx(expected.se_mean[-1], rel=1e-4)
    assert res.compare(horizon=1).fit > found.fit
    assert res.compare(y + 100 * (noise != 2), u, 5).fit == pytest.approx(found.fit, abs=1)
    with pytest.raises(ValueError, match="horizon must be a whole number"):
        res.compare(horizon=0)
    with pytest.raises(ValueError, match="needs the output"):
        res.compare(inputs=u)


def test_a_drift_does_not_make_a_poor_model_look_perfect():
    y, u = record(400)
    y = y + np.random.default_rng(5).standard_normal(400).cumsum()
    res = FIR(y, u, 20, kernel="tc", noise=(0, 1, 0)).fit()
    ax = res.plot_fit().axes[0]
    drawn = ax.lines[-1].get_ydata()
    assert np.ptp(drawn - res.predict(signal_only=True)) < 1e-9
    assert percent(y, drawn) < 20 < 60 < res.compare(horizon=1).fit
    assert ax.get_legend().get_texts()[-1].get_text() == f"simulated, fit {percent(y, drawn):.1f}%"
    assert f"{percent(y, drawn):.1f}%" in res.summary().as_text()


@pytest.mark.parametrize("correlated", [False, True])
def test_several_outputs_are_compared_each_in_its_own_units(correlated):
    y, u = dated(500)
    table = pd.DataFrame({"p": y, "q": 1e6 * (u.a.shift(2, fill_value=0) + 0.1 * y.diff().fillna(0))})
    table += np.random.default_rng(1).standard_normal((500, 2)) * [0.1, 1e5]
    res = FIR(table[:350], u[:350], 20, kernel="tc", noise=0, correlated=correlated).fit()
    found = res.compare(table[350:], u[350:])
    simulated = res.apply(table[350:], u[350:]).predict(signal_only=True)
    assert_allclose(found.fit, [percent(table[name][350:], simulated[name]) for name in "pq"])
    assert (found.fit > 80).all()
    assert_allclose(res.plot_fit().axes[1].lines[-1].get_ydata(), res.predict(signal_only=True).q)
    assert len(res.plot_compare(table[350:], u[350:], 3).axes) == 2


def test_residuals_show_an_echo_that_the_window_missed():
    y, u = record(600, g=np.append(0.5 ** np.arange(17), 0.3))
    res = FIR(y, u, 10, kernel="tc", noise=0).fit()
    for each in res, res.apply(y[300:], u[300:]):
        lags, values = each.plot_residuals().axes[3].lines[0].get_data()
        assert lags[values.argmax()] == 17
    errors = each.standardized_forecasts_error[0]
    assert values.max() == pytest.approx(np.corrcoef(errors[17:], u[300:-17])[0, 1], rel=0.25)
    assert len(res.plot_residuals(plt.subplots(1, 3)[1]).axes) == 3


def test_sums_over_periods_and_counts_are_compared_too():
    rng = np.random.default_rng(0)
    u = pd.Series(rng.standard_normal(1400), pd.period_range("2020-01-06", periods=1400, freq="D"), name="u")
    y = pd.Series(signal.lfilter([0.1], [1, -0.9], u), u.index).groupby(u.index.asfreq("W")).sum()
    y += 0.02 * rng.standard_normal(200)
    res = FIR(y[:150], u[:1050], 60, kernel="tc", noise=0, aggregate="sum").fit()
    assert res.compare(y[150:], u[1050:]).fit > 93
    counts = rng.poisson(np.exp(4 + 0.5 * u))
    found = FIR(counts[:300], u.values[:300], 2, kernel="tc", noise=0, family="poisson").fit()
    assert found.compare(counts[300:], u.values[300:]).fit == pytest.approx(
        percent(counts[300:], np.exp(4 + 0.5 * u.values[300:])), abs=1.5
    )


def test_the_predictor_form_starts_from_its_first_outputs():
    u, shocks = np.random.default_rng(0).standard_normal((2, 900))
    y = signal.lfilter([1], [1, -0.97], u + 0.05 * shocks)
    res = FIR(y[:600], u[:600], predictor=True).fit()
    assert res.compare(y[700:], u[700:]).fit > 88
    expected = res.get_prediction(96, 100, dynamic=True)
    found = res.compare(horizon=5).isel(time=100)
    assert found.estimate == pytest.approx(expected.predicted_mean[-1])
    assert found.sd == pytest.approx(expected.se_mean[-1], rel=0.05)
