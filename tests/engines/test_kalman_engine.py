import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated import KERNELS, G, record, respond, taps

import ssmikf

T = np.arange(160.0) - 8
SIGNALS = {
    "pulse": T == 0,
    "step": 3.0 * (T >= 0),
    "ramp": np.maximum(T, 0) / 7,
    "exponential": (T >= 0) * 0.95**T,
    "sinusoids": (T >= 0) * (np.sin(0.3 * T) + np.cos(1.1 * T + 1)),
    "burst": ((T >= 0) & (T < 9)) * np.cos(T**2),
}


def experiment(signal, **options):
    u = 1.0 * SIGNALS[signal]
    y = 2 + respond(u) + record(160, g=[0.0], sd=0.02)[0]
    y[[40, 41, 90]] = np.nan
    return ssmikf.FIR(y, u, options.pop("lags", 60), **{"kernel": "dc", "noise": 0, "engine": "kalman"} | options)


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("signal", SIGNALS)
def test_it_agrees_with_dense_and_with_statsmodels_smoother(signal, noise):
    model = experiment(signal, noise=noise)
    res = model.smooth([0.5, 0.05, 0.2] + [0.5, -0.2][:noise])
    assert (ssmikf.cross_check(res, ["dense", "statsmodels", "information"]) < 1e-8).all(axis=None)
    plain = model.to_statespace()
    assert plain.k_states <= 12
    assert_allclose(plain.get_taps(plain.smooth(res.params, cov_type="none"))["u"], taps(res)[0], atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("signal", ["pulse", "step"])
def test_every_kernel_at_very_slow_and_very_fast_decay(kernel, signal):
    model = experiment(signal, kernel=KERNELS[kernel], lags=range(2, 50), trend="ct")
    for bound in model._space.lower, model._space.upper:
        z = np.where([name.endswith("snr") for name in model.param_names], 0.0, bound)
        assert (ssmikf.cross_check(model.smooth(z, transformed=False), ["dense"]) < 1e-8).all(axis=None)


@pytest.mark.parametrize("signal", SIGNALS)
def test_pre_windowing_beside_a_constant_still_starts_from_rest(signal):
    res = experiment(signal, initial="pw").smooth([0.5, 0.05, 0.2])
    assert (ssmikf.cross_check(res, ["dense"]) < 1e-8).all(axis=None)


def test_two_inputs_a_transient_and_a_window_past_the_record():
    u = np.column_stack([SIGNALS["step"], np.roll(SIGNALS["burst"], 70)])
    y = respond(u[:, 0]) - respond(u[:, 1]) + record(160, g=[0.0])[0]
    model = ssmikf.FIR(y, u, {"u1": 30, "u2": 200}, kernel="tc", noise=1, trend="n", initial="est", engine="kalman")
    assert (ssmikf.cross_check(model.smooth(model.start_params), ["dense"]) < 1e-8).all(axis=None)


@pytest.mark.parametrize("signal", ["pulse", "step", "burst"])
def test_fits_and_derived_bands_match_the_information_engine(signal):
    ours, theirs = (experiment(signal, kernel="tc", noise=1, engine=name).fit() for name in ("kalman", "information"))
    assert ours.llf == pytest.approx(theirs.llf, abs=0.01)
    assert_allclose(taps(ours)[0], G[:60].tolist() + [0], atol=0.04)
    ours = ours.model.smooth(theirs.params)
    for method, tolerance in ("get_step_response", 1e-7), ("get_gain", 1e-7), ("get_frequency_response", 0.06):
        assert_allclose(*(getattr(res, method)(conditional=True).sd for res in (ours, theirs)), rtol=tolerance)
    assert_allclose(ours.get_gain().sd, theirs.get_gain().sd, rtol=0.05)
    forecasts = [res.get_forecast(5, inputs=1.0) for res in (ours, theirs)]
    assert_allclose(forecasts[0].predicted_mean, forecasts[1].predicted_mean)
    assert_allclose(forecasts[0].se_mean, forecasts[1].se_mean, rtol=0.06)
    assert "kalman" in ours.summary().as_text()


def test_an_input_is_verified_before_it_is_trusted():
    u = SIGNALS["step"].copy()
    u[120] *= 1 + 1e-6
    for inputs in u, record(160)[1]:
        with pytest.raises(ValueError, match="engine 'kalman' needs.*engine='iterative'"):
            ssmikf.FIR(record(160)[0], inputs, 20, engine="kalman").fit()


@pytest.mark.parametrize("signal, initial", [("pulse", "auto"), ("step", "auto"), ("step", "pw")])
def test_a_long_test_is_chosen_automatically_and_recovered(signal, initial):
    k = np.arange(20_000)
    g, u = np.exp(-k / 4000) * np.cos(k / 1500), 1.0 * (k == 10 if signal == "pulse" else k >= 10)
    y = respond(u, g) + 0.1 * np.random.default_rng(0).standard_normal(len(k))
    res = ssmikf.FIR(y, u, 19_000, kernel="ss", noise=0, initial=initial).fit()
    bands = res.get_impulse_response().isel(input=0)
    assert res.engine == "kalman"
    assert np.linalg.norm(bands.estimate - g[:19_001]) < 0.03 * np.linalg.norm(g)
    assert (abs(bands.estimate - g[:19_001]) < 2 * bands.sd).mean() > 0.85
