"""Frequency responses, periodic inputs and complex signals."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import fft, signal
from simulated import G, lagged, record, respond

import ssmikf
from ssmikf import FIR
from ssmikf.cli import main
from ssmikf.data.spectrum import Spectrum
from ssmikf.problem.fourier import Fourier

LATE = np.pad(G, (7, 0))
LOG = np.geomspace(0.003, 0.5, 70)


def transform(taps, frequencies, first=0):
    return np.exp(-2j * np.pi * np.outer(frequencies, first + np.arange(len(taps)))) @ taps


def circular(rng, count):
    return rng.standard_normal((count, 2)) @ [1, 1j] / 2**0.5


def distance(one, other):
    return np.linalg.norm(np.asarray(one) - np.asarray(other))


def estimated(res, count):
    return res.get_impulse_response(conditional=True).estimate[0].reindex(lag=range(count), fill_value=0).values


def multisine(seed, lines=range(1, 64), g=LATE):
    """Return two periods of 128 rows in the steady state, and the ratio of their spectra at the lines."""
    rng = np.random.default_rng(seed)
    spectrum = np.zeros(65, complex)
    spectrum[lines] = 11 * np.exp(2j * np.pi * rng.random(len(lines)))
    u = np.tile(fft.irfft(spectrum), 8)
    y = respond(u, g)[-256:] + 0.1 * rng.standard_normal(256)
    return y, u[-256:], fft.rfft(y)[::2][lines] / spectrum[lines] / 2


def survives(res, path):
    """Check that results plot, and are the same once saved or pickled. Return their summary."""
    res.save(path / "fit.nc")
    other = pickle.loads(pickle.dumps(ssmikf.load(path / "fit.nc")))
    assert type(other) is type(res)
    xr.testing.assert_allclose(other.get_step_response(), res.get_step_response(), rtol=1e-4, atol=1e-7)
    assert all(axes.lines or axes.collections for axes in res.plot().axes)
    plt.close("all")
    return str(res.summary())


@pytest.mark.parametrize("lags", [range(1), range(-3, 4), range(40, 1041)])
def test_gridding_is_the_fourier_sum(lags):
    rng = np.random.default_rng(0)
    spectrum = Spectrum(np.append(0, LOG), rng.random(71))
    matrix = spectrum.weights[:, None] * transform(np.eye(len(lags)), spectrum.frequencies, lags.start)
    matrix = np.vstack([matrix.real, matrix.imag])
    fourier = Fourier(spectrum, lags)
    np.testing.assert_allclose(fourier(np.eye(len(lags))), matrix, atol=1e-10)
    np.testing.assert_allclose(fourier.adjoint(np.eye(142)), matrix.T, atol=1e-10)


def test_a_frequency_fit_is_weighted_ridge_regression():
    sd = 0.02 * (1 + 5 * LOG)
    measured = transform(G, LOG) + sd * circular(np.random.default_rng(0), 70)
    res = FIR.from_frequency_response(LOG[::-1], measured[::-1], sd[::-1], lags=25, kernel="dc").fit()
    matrix = transform(np.eye(26), LOG)
    rows = np.vstack([matrix.real, matrix.imag[:-1]])
    y = np.append(measured.real, measured.imag[:-1])
    prior = res.scale * res.model.prior_covariance(res.params)["u"]
    covariance = rows @ prior @ rows.T + np.diag(np.tile(res.noise_sd**2 / 2, 2)[:-1])
    taps = prior @ rows.T @ np.linalg.solve(covariance, y)
    np.testing.assert_allclose(estimated(res, 26), taps, atol=1e-8)
    np.testing.assert_allclose(res.fittedvalues, matrix @ taps, atol=1e-7)
    assert res.llf == pytest.approx(
        -(np.linalg.slogdet(2 * np.pi * covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2
    )
    assert 0.999 < (res.noise_sd / sd).min() < 1.2


def test_the_three_domains_agree_and_halve_the_error_of_division():
    frequencies = np.arange(1, 64) / 128
    truth = transform(LATE, frequencies)
    ratios = []
    for seed in range(2):
        y, u, division = multisine(seed)
        in_time = FIR(pd.Series(y), pd.Series(np.tile(u, 2), range(-256, 256))).fit()
        fits = in_time, FIR(y, u, period=128).fit(), FIR.from_frequency_response(frequencies, division).fit()
        reference, *others = (transform(estimated(res, 128), frequencies) for res in fits)
        ratios += [[distance(each, truth), distance(each, reference)] / distance(division, truth) for each in others]
    assert np.max(ratios) < 0.5 and np.median(ratios, axis=0)[1] < 0.05


def test_bands_are_wide_where_nothing_was_measured():
    lines = np.arange(1, 20)
    g = G + 0.1 * (-0.7) ** np.arange(60)
    y, u, division = multisine(0, lines, g)
    with pytest.warns(UserWarning, match="never excited"):
        periodic = FIR(y, u, period=128).fit()
    for res in periodic, FIR.from_frequency_response(lines / 128, division).fit():
        band = res.get_frequency_response([0.08, 0.5]).isel(input=0)
        assert band.sd[1] > 5 * band.sd[0] and band.lower[1] < abs(transform(g, [0.5])[0]) < band.upper[1]


def test_a_continuous_frd_gives_its_plant_in_any_unit(tmp_path):
    control = pytest.importorskip("control")
    omega = np.geomspace(0.02, 4, 60)
    truth = 2 * np.exp(-3j * omega) / (5j * omega + 1)
    measured = truth * (1 + 0.03 * circular(np.random.default_rng(1), 60))
    res = FIR.from_frequency_response(control.frd(measured, omega)).fit()
    assert distance(res.fittedvalues / truth, 1) < distance(measured / truth, 1) / 2
    assert np.median(res.noise_sd / abs(truth)) == pytest.approx(0.03, rel=0.3)
    assert distance(res.to_control()(np.exp(1j * omega * np.pi / 16)) / truth, 1) < 0.2
    other = FIR.from_frequency_response(1e3 * omega / (2 * np.pi), 1e-6 * measured, unit="Hz").fit()
    np.testing.assert_allclose(1e6 * other.fittedvalues.values, res.fittedvalues.values, rtol=3e-3)
    assert "0.003183 to 0.6366" in survives(res, tmp_path)
    with pytest.raises(NotImplementedError, match="no record in time"):
        res.forecast()


def test_an_integrator_is_found_from_its_frequency_response():
    truth = transform(G, LOG) / (1 - np.exp(-2j * np.pi * LOG))
    measured = truth * (1 + 0.02 * circular(np.random.default_rng(0), 70))
    res = FIR.from_frequency_response(LOG, measured, 0.005 * abs(truth)).fit()
    assert list(res.checks.check) == ["integrator", "variance"] and res.get_gain().estimate.item() == np.inf
    np.testing.assert_allclose(res.get_response(np.eye(1, 60)[0]).estimate, G.cumsum(), atol=0.03)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((LOG,), {}, "response is required"),
        ((LOG, LOG[1:]), {}, "one length"),
        ((1j * LOG, LOG), {}, "must be real"),
        ((-LOG, LOG), {}, "not negative"),
        ((LOG, LOG, 0.0), {}, "sd must be positive"),
        ((LOG, 0 * LOG), {}, "zero at every"),
        ((LOG[:3], LOG[:3]), {}, "known at 3"),
        ((10 * LOG, LOG), {}, "pass unit="),
        ((LOG, LOG), {"dt": 2}, "shorter dt"),
        ((LOG, LOG), {"unit": "rpm"}, "unit must be"),
        ((LOG**4, LOG), {}, "so wide a range"),
    ],
)
def test_a_bad_frequency_response_is_refused(arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        FIR.from_frequency_response(*arguments, **options)


def test_a_period_makes_the_regression_circular(tmp_path, capsys):
    y, u, _ = multisine(0, g=0.05 * 0.95 ** np.arange(200))
    options = {"lags": 150, "kernel": "tc", "noise": "white", "trend": "n"}
    res = FIR(y, u, period=128, **options).fit()
    matrix = np.column_stack([np.roll(u, lag) for lag in range(151)])
    prior = res.model.prior_covariance(res.params)["u"]
    taps = prior @ matrix.T @ np.linalg.solve(matrix @ prior @ matrix.T + np.eye(256), y)
    np.testing.assert_allclose(estimated(res, 151), taps, atol=1e-8)
    np.testing.assert_allclose(res.get_response(u[:128]).estimate, (matrix @ taps)[:128], atol=1e-7)
    assert "repeat every 128" in survives(res, tmp_path)
    pd.DataFrame({"y": y, "u": u}).to_csv(tmp_path / "log.csv", index=False)
    assert main(["fit", str(tmp_path / "log.csv"), "--output", "y", "--input", "u", "--period", "128"]) == 0
    assert "repeat every 128" in capsys.readouterr().out
    for period, cause in (100, "does not repeat"), (300, "less than its period"), (1.5, "whole number"):
        with pytest.raises(ValueError, match=cause):
            FIR(y, u, period=period)


def channel(seed, rows=400):
    rng = np.random.default_rng(seed)
    g = np.pad(circular(rng, 12) * 0.75 ** np.arange(12), (3, 0))
    u = circular(rng, rows)
    return respond(u, g) + 0.1 * circular(rng, rows), u, g


def test_a_complex_fit_is_complex_ridge_regression():
    y, u, _ = channel(0)
    res = FIR(y, u, 20, kernel="dc", noise="white", trend="n", initial="pw", pool="prior").fit()
    prior = res.model.parts.prior_covariance(res.params)["u.real"]
    matrix = lagged(u, range(21))
    covariance = np.linalg.solve(np.eye(21) + prior @ matrix.conj().T @ matrix, prior)
    taps = covariance @ matrix.conj().T @ y
    found = res.get_impulse_response(conditional=True).isel(input=0)
    np.testing.assert_allclose(found.estimate, taps, atol=1e-8)
    np.testing.assert_allclose(found.sd, np.sqrt(res.scale * covariance.diagonal().real), rtol=1e-6)
    np.testing.assert_allclose(res.fittedvalues, matrix @ taps, atol=1e-7)
    spectrum = res.get_frequency_response([-0.2, 0.2]).isel(input=0)
    np.testing.assert_allclose(spectrum.estimate * np.exp(1j * spectrum.phase), transform(taps, [-0.2, 0.2]), atol=1e-7)


def test_a_channel_is_found_with_no_settings(tmp_path):
    y, u, g = channel(1)
    times = pd.timedelta_range(0, periods=400, freq="us")
    y = pd.Series(y + 2 - 1j, times, name="rx")
    y.iloc[50] = np.nan
    u = pd.Series(u, times, name="tx")
    res = FIR(y, u).fit()
    frequencies, cross = signal.csd(u.values, y.interpolate().values, nperseg=64, return_onesided=False)
    division = cross / signal.welch(u.values, nperseg=64, return_onesided=False)[1]
    truth = transform(g, frequencies)
    assert distance(transform(estimated(res, 64), frequencies), truth) < distance(division, truth) / 2
    np.testing.assert_allclose(res.get_response(u).estimate[30:], (respond(u.values, g) + 2 - 1j)[30:], atol=0.1)
    assert res.resid.index.equals(times) and "gain of tx, imag" in survives(res, tmp_path)
    turned = FIR(y, 1e3 * np.exp(0.7j) * u).fit()
    np.testing.assert_allclose(1e3 * np.exp(0.7j) * estimated(turned, 30), estimated(res, 30), atol=1e-4)


def test_a_real_plant_under_a_complex_input_is_the_real_fit():
    real, imag = (record(300, seed) for seed in (0, 1))
    y, u = np.array(real) + 1j * np.array(imag)
    theirs = estimated(FIR.from_records([real, imag]).fit(), 60)
    assert distance(estimated(FIR(np.exp(2j) * y, u).fit(), 60), np.exp(2j) * theirs) < 0.005
    noisy = 1j * real[0] + 0.05 * np.random.default_rng(5).standard_normal(300)
    assert distance(estimated(FIR(noisy, real[1]).fit(), 60), 1j * G) < 0.02


def test_complex_values_are_never_cast():
    y, u, _ = channel(0, 100)
    for make, cause in (
        (lambda: FIR(y.real, u), "'y' is not"),
        (lambda: FIR(1j * y.real, u), "real but for one phase"),
        (lambda: FIR(y, u, family="poisson"), "do not go with family"),
        (lambda: FIR(np.column_stack([y, y]), u), "one series"),
        (lambda: FIR(y.astype(object), u.real), "as objects"),
        (lambda: FIR.from_records([(y, u)]), "real numbers"),
    ):
        with pytest.raises(ValueError, match=cause):
            make()
