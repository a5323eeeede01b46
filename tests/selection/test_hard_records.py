"""Kinds of record on which a default is easily wrong and sure of itself. An unexpected warning fails its test."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from simulated import G, record, respond

import ssmikf

seeds = pytest.mark.parametrize("seed", range(3))


def fit(*args, **options):
    return ssmikf.FIR(*args, **options).fit()


def noise(seed, rows, sd=1.0):
    return sd * np.random.default_rng([7, seed]).standard_normal(rows)


def lag(tau, rows):
    return -np.expm1(-1 / tau) * np.exp(-np.arange(rows) / tau)


def echoes(second):
    g = np.zeros(second + 1)
    g[[1, second]] = 1, 0.6
    return g


def holds(band, truth, slack=1.0):
    """Whether a band, stretched about its estimate, holds the truth."""
    estimate, lower, upper = (band[name].values.squeeze() for name in ("estimate", "lower", "upper"))
    if slack == 1:
        return (lower <= truth) & (truth <= upper)
    return (estimate + slack * (lower - estimate) <= truth) & (truth <= estimate + slack * (upper - estimate))


def assert_gain(res, truth, within):
    gain = res.get_gain()
    assert holds(gain, truth, 1.5) and abs(gain.estimate.item() - truth) < within
    assert (gain.upper - gain.lower).item() < 8 * within


@seeds
def test_one_row_of_baseline_before_a_step(seed):
    u = np.append(0, np.full(299, 50.0))
    assert_gain(fit(20 + respond(u, np.append(0, 0.7 * lag(30, 300))) + noise(seed, 300, 0.1), u), 0.7, 0.01)


@seeds
@pytest.mark.parametrize("options", [{}, {"noise": "white"}], ids=["auto", "white"])
def test_a_staircase_on_a_plant_that_is_still_settling(seed, options):
    u = np.repeat([0.0, 4, 5, 6, 7, 8], [100, 100, 80, 80, 80, 80])
    y = respond(u, 0.5 * lag(40, 520)) + noise(seed, 520, 0.02)
    assert_gain(fit(y[120:], u[120:], **options), 0.5, 0.03)


@seeds
@pytest.mark.parametrize("kind", ["step", "binary"])
def test_jitter_of_a_billionth_changes_nothing(seed, kind):
    u = 1.0 * (np.arange(300) >= 40) if kind == "step" else np.repeat(noise(seed + 9, 30) > 0, 10) * 1.0
    y = respond(u) + noise(seed, 300, 0.05)
    clean, jittery = fit(y, u), fit(y + noise(seed + 20, 300, 1e-9), u + noise(seed + 30, 300, 1e-9))
    for get in "get_gain", "get_impulse_response":
        one, other = getattr(clean, get)(), getattr(jittery, get)()
        assert (abs(one.to_array() - other.to_array()) <= 0.1 * one.sd + 1e-9).all()


@seeds
def test_the_order_of_inputs_changes_nothing(seed):
    u = {"a": noise(seed, 300), "b": signal.lfilter([1], [1, -0.9], noise(seed + 5, 300)), "c": noise(seed + 9, 300)}
    y = respond(u["a"]) + respond(u["b"], np.append([0, 0, 0], lag(9, 100))) + noise(seed + 20, 300, 0.2)
    one, other = fit(y, u).get_gain(), fit(y, dict(reversed(u.items()))).get_gain()
    assert (abs(one.to_array() - other.to_array()) <= 0.1 * one.sd).all()


@seeds
def test_the_echoes_of_rare_events_are_no_outliers(seed):
    u = 1.0 * (np.random.default_rng(seed).random(600) < 0.04)
    res = fit(respond(u, echoes(150)) + noise(seed, 600, 0.02), u)
    assert_gain(res, 1.6, 0.03)
    assert res.outliers.empty


@seeds
@pytest.mark.parametrize("kind", ["slow", "trending", "step"])
def test_a_second_echo_under_a_slow_input(seed, kind):
    t = np.arange(700)
    slow = signal.lfilter([0.3], [1, -0.95], noise(seed + 9, 700))
    u = {"slow": slow, "trending": t / 100 + 0.3 * slow, "step": 1.0 * (t > 260)}[kind]
    res = fit((respond(u, echoes(60)) + noise(seed, 700, 0.05))[200:], u[200:])
    assert holds(res.get_impulse_response().sel(lag=60), 0.6, 1.5)
    assert_gain(res, 1.6, 0.08)


@pytest.mark.xfail(strict=True, reason="the bands cover about two thirds of a lobe that stands three sd from zero")
def test_a_faint_late_lobe_is_inside_the_band():
    g, covered = np.array([0.5, 0.17, 0.07, 0.07, 0.02, 0.03, 0.03, 0.02, -0.04, 0, -0.11, -0.07, -0.14, -0.08]), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        u = rng.exponential(7.5, 612) * (rng.random(612) < 0.085)
        band = fit(respond(u, g) + noise(seed, 612, 4.8), u).get_impulse_response().sel(lag=range(10, 14))
        covered.append(holds(band, g[10:]))
    assert np.mean(covered) >= 0.8


@seeds
def test_a_long_delay_takes_few_coefficients(seed):
    g = np.append(np.zeros(856), G)
    res = fit(*record(5000, seed, g=g))
    assert_allclose(res.impulse_responses(len(g) - 1), g, atol=0.005)
    assert res.model.problem.design.size < 100


@seeds
def test_a_short_record_of_two_echoes_is_not_interpolated(seed):
    res = fit(*record(125, seed, g=echoes(37)))
    assert res.scale**0.5 == pytest.approx(0.05, abs=0.012)
    assert_gain(res, 1.6, 0.03)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_is_noise(seed):
    u, g = 1.0 * (np.arange(300) >= 100), 0.1 * 0.9 ** np.arange(300)
    res = fit(np.round(respond(u, g) + noise(seed, 300, 0.02), 1), u)
    assert holds(res.get_impulse_response().sel(lag=4), g[4], 2) and res.scale**0.5 > 0.028
    assert_gain(res, 1, 0.025)  # nearly every row rounds alike, so each level is known only to half a step


@seeds
def test_a_ringing_plant_under_a_sweep_with_little_noise(seed):
    t = np.arange(500)
    u, g = np.sin(np.pi * t**2 / 1100), 0.99**t * np.sin((0.4 + seed / 2) * t)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "u never excited")
        band = fit(respond(u, g) + noise(seed, 500, 1e-4), u).get_impulse_response()
    assert_allclose(band.estimate[0, :300], g[:300], atol=0.002)


@seeds
def test_a_tank_holds_its_level(seed):
    u = np.repeat([0.0, 10, 0], [40, 100, 160])
    with pytest.warns(UserWarning, match="integrates u"):
        res = fit(50 + respond(u, np.repeat([0, 0.01], [10, 290])) + noise(seed, 300, 0.1), u)
    assert res.get_gain().estimate.item() == np.inf
    assert_allclose(res.forecast(500, inputs=0.0), 60, atol=0.1)


@seeds
def test_a_response_slower_than_the_record_has_a_band_that_is_open_above(seed):
    u = 1.0 * (np.arange(200) >= 20)
    with pytest.warns(UserWarning, match="died away|integrates"):
        gain = fit(respond(u, lag(1000, 200)) + noise(seed, 200, 0.002), u).get_gain()
    assert 0.1 < gain.lower < 1 and gain.upper == np.inf


@seeds
@pytest.mark.parametrize(
    ("g", "truth"), [(1e-3 * np.arange(900), np.inf), (np.full(600, 0.01), 6)], ids=["ramp", "box"]
)
@pytest.mark.parametrize("past", [0, 600])
def test_a_response_that_never_decays_has_no_finite_limit(seed, g, truth, past):
    u = noise(seed + 9, 300 + past)
    with pytest.warns(UserWarning, match="died away|integrates"):
        gain = fit(respond(u, g)[past:] + noise(seed, 300, 0.01), u[past:]).get_gain()
    assert holds(gain, truth)


def loop(seed, reference, b, a, k, sd, phi, rows):
    """Return y and u, for u(t) = r(t) - k y(t - 1) if b starts with a tap, and otherwise r(t) - k y(t)."""
    r, v = noise(seed + 9, rows + 100, reference), signal.lfilter([sd], [1, -phi], noise(seed, rows + 100))
    controller = [0, k] if b[0] else [k]
    closed = np.polynomial.polynomial.polyadd(a, np.convolve(b, controller))
    y = signal.lfilter(b, closed, r) + signal.lfilter(a, closed, v)
    return y[100:], (r - signal.lfilter(controller, 1, y))[100:]


@seeds
def test_a_loop_with_hardly_any_reference_is_warned_of(seed):
    with pytest.warns(UserWarning, match="feedback"):
        assert holds(fit(*loop(seed, 0.01, [0.3], [1, -0.7], 1.5, 0.05, 0.9, 400)).get_gain(), 1)


@seeds
def test_a_fir_of_an_unstable_plant_says_so_and_has_no_gain(seed):
    with pytest.warns(UserWarning, match=r"unstable, with a pole at about 1\.0[3-7]"):
        gain = fit(*loop(seed, 1, [0, 0.1], [1, -1.05], 3.5, 0.02, 0, 1000), predictor=False).get_gain()
    assert (gain.lower, gain.upper) == (-np.inf, np.inf)


def test_a_plain_effect_in_a_short_record_is_clear_of_zero():
    gains = [fit(*record(160, seed, g=[1, 0.5, 0.25], sd=1)).get_gain() for seed in range(40)]
    assert sum(gain.lower.item() > 0 for gain in gains) >= 36
    assert sum(holds(gain, 1.75) for gain in gains) >= 36


@seeds
def test_a_law_beside_a_level_and_a_seasonal_has_a_useful_band(seed):
    t, petrol = np.arange(192), noise(seed + 9, 192, 0.03).cumsum()
    law, level = 1.0 * (t >= 169), noise(seed + 20, 192, 0.016).cumsum()
    y = 7 + level + 0.15 * np.cos(np.pi * t / 6) - 0.24 * law - 0.3 * petrol + noise(seed, 192, 0.06)
    gain = fit(y, law, trend="level", seasonal=12, exog=petrol).get_gain()
    assert holds(gain, -0.24) and gain.lower > -1 and gain.upper < 0.3


@seeds
def test_a_rough_response_under_a_sweep_raises_no_false_alarm(seed):
    g, t = ssmikf.kernels.DI().draw(1000, beta=0.005, rng=seed)[0], np.arange(9000)
    u = np.sin(np.pi * t**2 / 16_000) * (t < 8000)
    y = signal.fftconvolve(u, g)[:9000]
    res = fit(y + noise(seed, 9000, 0.02 * y.std()), u, 999, kernel="di", initial="pw")
    assert np.linalg.norm(res.impulse_responses(999) - g) < 0.02 * np.linalg.norm(g)
    assert res.checks.empty


@seeds
@pytest.mark.parametrize("phi", [0.0, 0.9])
def test_a_rough_response_is_found_under_a_slow_input_and_a_hidden_past(seed, phi):
    g = noise(seed + 30, 150) * np.exp(-np.arange(150) / 40)
    u = signal.lfilter([1], [1, -phi], noise(seed, 1400))
    y = respond(u, g) + noise(seed + 60, 1400, 0.3)
    band = fit(y[200:], u[200:]).get_impulse_response().isel(input=0).sel(lag=range(100))
    assert np.linalg.norm(band.estimate - g[:100]) < 0.06 * np.linalg.norm(g)
    assert np.mean(holds(band, g[:100])) > 0.85


@seeds
def test_a_slow_smooth_plant_under_slow_noise_is_no_integrator(seed):
    u, g = noise(seed, 600), 20 * lag(20, 400)
    y = respond(u, g) + signal.lfilter([1], [1, -0.9], noise(seed + 60, 600, 0.4))
    assert np.linalg.norm(fit(y[400:], u[400:]).impulse_responses(99) - g[:100]) < 0.4 * np.linalg.norm(g)


@seeds
def test_a_drift_that_outgrows_the_noise_converges(seed):
    u = noise(seed, 400)
    model = ssmikf.FIR(noise(seed + 60, 400).cumsum() + u, u, 0, kernel="di", noise="white", trend="level")
    res = model.fit(dict(zip(model.param_names, model.start_params)) | {"trend.ratio": 5.0})
    assert res.mle_retvals["converged"] and res.mle_retvals["iterations"] < 40
