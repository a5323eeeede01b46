"""Records as they come, fitted with no settings. Any warning that is not expected fails its test."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from simulated import G, dated, record, respond

import ssmikf

K = np.arange(100)


def fit(*args, **options):
    return ssmikf.FIR(*args, **options).fit()


def assert_right(res, g=G, atol=0.015):
    assert_allclose(res.impulse_responses(len(g) - 1), g, atol=atol)


def equation(res):
    return res.summary().extra_txt


@pytest.mark.parametrize("seed", range(6))
def test_clean_records_raise_nothing(seed):
    res = fit(*record(seed=seed, ar=0.8 * (seed % 2)))
    assert_right(res)
    assert res.checks.empty and res.outliers.empty
    assert ("AR(1) noise" if seed % 2 else "white noise") in equation(res)


@pytest.mark.parametrize(("delay", "rows"), [(30, 400), (350, 2000)])
def test_a_delay_is_found(delay, rows):
    g = np.append(np.zeros(delay), G)
    res = fit(*record(rows, g=g))
    assert_right(res, g)
    assert f"from lag {delay}" in equation(res)


def test_a_window_that_is_too_short_is_warned_of():
    with pytest.warns(UserWarning, match="window of u is too short"):
        fit(*record(g=np.append(np.zeros(30), G)), lags=20)
    step = 1.0 * (np.arange(400) >= 20)
    with pytest.warns(UserWarning, match="window of u is too short"):
        fit(respond(step, 0.02 * 0.98 ** np.arange(400)) + record(g=[0.0], sd=0.01)[0], step, lags=30)
    assert fit(*record(g=np.ones(10)), lags=9).checks.empty


def test_a_slow_response_gets_a_long_window():
    g = 0.01 * 0.99 ** np.arange(1500)
    res = fit(*record(4000, g=g, sd=0.02))
    assert res.model.lags["u"][-1] > 350
    assert res.get_gain().estimate.item() == pytest.approx(1, abs=0.05)


def slow_test(rows=20_000):
    """Return a step up and down, and a response that moves a hundredth of the noise's sd in a step."""
    g, u = np.exp(-np.arange(rows) / 1000) / 1000, np.repeat([0.0, 1, 0], [200, rows // 2 - 200, rows // 2])
    return signal.fftconvolve(u, g)[:rows], u, g


@pytest.mark.parametrize("kernel", ["auto", "ss"])
def test_a_finely_sampled_response_is_not_left_to_the_noise(kernel):
    clean, u, g = slow_test()
    y = 20 + clean + 0.1 * np.random.default_rng(0).standard_normal(len(u))
    y[3000:3100] = np.nan
    res = fit(y, u, kernel=kernel)
    assert "white noise" in equation(res)
    assert np.abs(res.impulse_responses(len(g) - 1).cumsum() - g.cumsum()).max() < 0.06


def test_a_finely_sampled_response_is_found_in_the_second_of_two_records():
    clean, u, _ = slow_test()
    y = clean + 0.1 * np.random.default_rng(0).standard_normal(len(u))
    res = ssmikf.FIR.from_records([(y[:500], u[:500]), (y, u)]).fit()
    assert "white noise" in equation(res)
    assert res.get_gain().estimate.item() == pytest.approx(1, abs=0.01)


def test_a_drift_is_not_taken_for_a_slow_response():
    rng, u = np.random.default_rng(0), slow_test()[1]
    res = fit(respond(u) + 0.005 * rng.standard_normal(len(u)).cumsum() + 0.02 * rng.standard_normal(len(u)), u)
    assert res.get_gain().estimate.item() == pytest.approx(G.sum(), abs=0.1)


def test_resonances_are_found():
    g = 0.96**K * np.sin(0.5 * K) + 0.93**K * np.cos(1.9 * K)
    res = fit(*record(g=g, sd=0.5))
    assert equation(res).count("osc") == 2
    assert_right(res, g, 0.06)


def test_an_integrating_plant_has_no_finite_gain():
    y, u = record(460, g=[0.0])
    y = 7 + y + np.cumsum(respond(u + 0.2))
    with pytest.warns(UserWarning, match="integrates u"):
        res = fit(y[60:440], u[60:440])
    assert_right(res, np.cumsum(0.3 * 0.7 ** np.arange(300)), 0.02)
    assert res.get_gain().estimate.item() == np.inf and "no finite limit" in res.summary().as_text()
    assert_allclose(res.forecast(20, inputs=u[440:]), y[440:], atol=0.3)
    assert_allclose(res.get_impulse_response().estimate[0, -1], 1, atol=0.02)
    assert_allclose(
        res.get_frequency_response([0.1]).estimate, abs(signal.freqz(0.3, [1, -1.7, 0.7], [0.2 * np.pi])[1])[None], 0.03
    )


@pytest.mark.parametrize("held", [1, 500])
def test_a_long_record_of_an_integrator_needs_no_long_window(held):
    u, noise = np.random.default_rng(0).standard_normal((2, 10_000))
    u = np.repeat(np.append(0, u[: 10_000 // held - 1]), held) / held**0.5
    with pytest.warns(UserWarning, match="integrates u"):
        res = fit(np.cumsum(respond(u)) + noise, u)
    assert res.get_gain().estimate.item() == np.inf and res.model.problem.design.size < 100
    assert res.impulse_responses(500)[-1] == pytest.approx(1, abs=0.01)


def closed_loop(plant_delay, loop_delay, seed=0):
    rng = np.random.default_rng(seed)
    reference, noise = 0.1 * rng.standard_normal(1500), signal.lfilter([0.05], [1, -0.9], rng.standard_normal(1500))
    u, y, x = np.zeros((3, 1500))
    for t in range(1, 1500):
        if loop_delay:
            u[t] = reference[t] - 1.5 * y[t - 1]
        x[t] = 0.7 * x[t - 1] + 0.3 * u[t - plant_delay]
        y[t] = x[t] + noise[t]
        if not loop_delay:
            u[t] = reference[t] - 1.5 * y[t]
    return y[100:], u[100:]


def test_a_closed_loop_with_a_delay_gives_the_right_response():
    fits = [fit(*closed_loop(0, 1, seed)) for seed in range(12)]
    gains = [res.get_gain() for res in fits]
    assert_allclose(np.median([res.impulse_responses(59) for res in fits], axis=0), G, atol=0.02)
    assert sum(bool(gain.lower < 1 < gain.upper < 3) for gain in gains) >= 9
    assert all("feedback" in res.summary().as_text() for res in fits)


def test_feedback_within_one_step_is_warned_of():
    with pytest.warns(UserWarning, match="feedback.*within one step"):
        fit(*closed_loop(1, 0))
    assert_right(fit(*closed_loop(1, 0), lags=range(1, 40)), np.append(0, G), 0.05)


@pytest.mark.filterwarnings("ignore:The data cannot tell whether")
def test_unrelated_random_walks_show_no_gain():
    walks = np.random.default_rng(0).standard_normal((10, 2, 400)).cumsum(axis=-1)
    gains = [fit(y, u).get_gain() for y, u in walks]
    assert sum(gain.lower.item() < 0 < gain.upper.item() for gain in gains) >= 9
    assert min(gain.sd.item() for gain in gains) > 0.01


def test_drift_does_no_harm():
    y, u = record()
    assert_right(fit(y + 0.03 * np.random.default_rng(1).standard_normal(400).cumsum() + 0.01 * np.arange(400), u))


@pytest.mark.parametrize("ar", [0, 0.8])
def test_outliers_are_left_out_and_reported(ar):
    y, u = dated(ar=ar)
    rows = y.index[[17, 120, 121, 333]]
    y[rows] += 50
    res = fit(y, u)
    assert_right(res)
    assert res.outliers.equals(rows) and "Outliers: 2020-01-18" in res.summary().as_text()


@pytest.mark.parametrize("row", [0, 1, 3])
def test_an_outlier_in_the_first_rows_is_not_taken_for_a_transient(row):
    y, u = record()
    y[row] += 50
    res = fit(y, u)
    assert_right(res)
    assert list(res.outliers) == [row]


def test_heavy_tails_call_for_students_t():
    y, u = record(sd=0)
    y = y + 0.05 * stats.t.rvs(1.5, size=400, random_state=1)
    robust, plain = (fit(y, u, 30, kernel="tc", noise=0, family=family) for family in ("t", "gaussian"))
    errors = [np.linalg.norm(res.impulse_responses(59) - G) for res in (robust, plain)]
    assert errors[0] < 0.7 * errors[1] and re.search(r"t\((1|1.5|2)\) innovations", robust.summary().as_text())
    assert ssmikf.cross_check(robust, ["dense"]).values.max() < 1e-8
    # The variational bound lies below Student's likelihood with the response known.
    assert 0 < stats.t.logpdf(y - record(sd=0)[0], 1.5, scale=0.05).sum() - robust.llf < 40
    assert_right(robust.append([900.0, 0.0], [0.0, 0.0]), atol=0.03)


def test_missing_outputs_shift_nothing():
    y, u = record()
    y[::3] = np.nan
    assert_right(fit(y, u))


def test_a_rarely_sampled_output():
    y, u = record(3000, ar=0.9)
    days = pd.date_range("2000-01-01", periods=3000)
    assert_right(fit(pd.Series(y, days).sample(200, random_state=0), pd.Series(u, days)), atol=0.03)


@pytest.mark.parametrize("where", [slice(150, 190), slice(5, None, 25)])
def test_gaps_in_an_input_cost_only_the_rows_that_they_spoil(where):
    y, u = record()
    u = u + 10
    u[where] = np.nan
    res = fit(y, u)
    assert_right(res)
    assert 280 < res.nobs_effective < 380 and res.scale**0.5 < 0.06
    assert "left out for unknown u" in res.summary().as_text()


def test_unexcited_frequencies_are_warned_of():
    u = signal.sosfilt(signal.butter(8, 0.2, output="sos"), record(600)[1])
    with pytest.warns(UserWarning, match="u never excited"):
        fit(respond(u) + record(600, 1, g=[0.0])[0], u)


def test_nothing_leaks_between_records():
    (first, a), (second, b) = record(200), record(200, 1)
    a[-1], first[-1] = a[-1] + 300, first[-1] + 300 * G[0]
    res = ssmikf.FIR.from_records([(first, a), (second, b)]).fit()
    assert_right(res)
    assert res.scale**0.5 < 0.06 and len(res.resid) == 200 and "FIR Results" in res.summary().as_text()
    assert_allclose(res.forecast(1, inputs=0.0), b[::-1][:59] @ G[1:], atol=0.03)
    coloured = ssmikf.FIR.from_records([record(60, seed, ar=0.5) for seed in range(3)], 8, kernel="tc", noise=2).fit()
    assert (ssmikf.cross_check(coloured, ["dense"]) < 1e-8).all(axis=None)


@pytest.mark.parametrize(("options", "columns"), [({"kernel": "dc", "noise": 1}, 96), ({}, 256)])
def test_a_long_record_needs_little_memory(options, columns):
    y, u = record(35_000)
    fit(y[:9000], u[:9000], 96, **options)  # compile first
    tracemalloc.start()
    fit(y, u, 96, **options).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 35_000 * columns * 8  # a search holds the input filtered by each knot


def test_choices_survive_new_data():
    y, u = dated(500)
    res = fit(y[:400], u[:400], {"b": range(1, 5)})
    for later in res.append(y[400:], u), res.apply(y[400:], u[400:]), res.extend(y[400:], u):
        assert later.model.lags == res.model.lags and later.selection.equals(res.selection)
        assert_allclose(later.get_gain().estimate, [1, -0.5], atol=0.04)
        assert np.isfinite(later.get_prediction().se_mean).all()


def test_a_lightly_damped_mode_goes_to_the_response_and_not_to_the_noise():
    rng, k = np.random.default_rng(3), np.arange(1500)
    g = 0.2 * k * 0.85**k + 0.1 * 0.993**k * np.sin(0.25 * k)
    u = rng.standard_normal(2000)
    y = np.convolve(u, g)[1500:2000] + 0.5 * rng.standard_normal(500)
    res = fit(y, u[1500:])
    assert np.linalg.norm(res.impulse_responses(149) - g[:150]) < 0.1 * np.linalg.norm(g[:150])


@pytest.mark.parametrize(("shared", "sd", "most"), [(True, 1e-3, 0.01), (False, 0.01, 0.02), (False, 0.3, 0.25)])
def test_modes_that_ring_for_longer_than_the_record(shared, sd, most):
    rng, poles = np.random.default_rng(4), np.array([0.999, 0.997]) * np.exp([0.6j, 1.9j])
    a, (u, e) = np.poly([*poles, *poles.conj()]).real, rng.standard_normal((2, 5000))
    clean, g = (signal.lfilter([0, 1, 0.5], a, x) for x in (u, np.eye(1, 400)[0]))
    y = clean + sd * (signal.lfilter([1], a, e) if shared else clean.std() * e)
    with pytest.warns(UserWarning, match="has not died away"):
        res = fit(y[-300:], u[-300:])
    assert equation(res).count("osc") == 2
    assert np.linalg.norm(res.impulse_responses(399) - g) < most * np.linalg.norm(g)


def test_hum_is_not_taken_for_a_resonance():
    y, u = record()
    assert_right(fit(y + 0.3 * np.sin(0.9 * np.arange(400)), u), np.pad(G, (0, 200)))


def test_a_response_that_outlasts_a_step_test_is_carried_on():
    t, u = np.arange(450), np.repeat([0.0, 1, 0], [10, 140, 300])
    clean = respond(u, 0.008 * (np.exp(-t / 150) - np.exp(-t / 15)))
    with pytest.warns(UserWarning, match="has not died away"):
        res = fit(clean[:300] + 0.002 * np.random.default_rng(0).standard_normal(300), u[:300])
    gain, ahead = res.get_gain(), res.get_forecast(150, inputs=0.0)
    assert gain.lower < 0.008 * 135 < gain.upper and abs(gain.estimate / (0.008 * 135) - 1) < 0.02
    assert (np.abs(ahead.predicted_mean - clean[300:]) < np.minimum(2 * ahead.se_mean, 0.03)).all()
