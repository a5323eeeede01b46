import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, signal
from simulated import KERNELS, record, respond, taps
from statsmodels.tsa.arima_process import arma_acf, arma_acovf

import ssmikf
from ssmikf import progress
from ssmikf.engines.information.moments import Moments
from ssmikf.engines.iterative import krylov
from ssmikf.engines.iterative.engine import Iterative
from ssmikf.engines.iterative.products import Products
from ssmikf.engines.iterative.spectra import Whittle
from ssmikf.kalman import banded

ROWS, LAGS = 1500, 150
RNG = np.random.default_rng(0)
WHITE, OTHER, NOISE = RNG.standard_normal((3, ROWS))
G = signal.lfilter([1], [1, -0.9], RNG.standard_normal(LAGS)) * np.exp(-5 * np.arange(LAGS) / LAGS)
INPUTS = {
    "white": WHITE,
    "coloured": signal.lfilter([1], [1, -0.9], WHITE),
    "band-limited": signal.sosfilt(signal.butter(8, 0.25, output="sos"), WHITE),
    "held": np.repeat(np.sign(WHITE), 8)[:ROWS],
    "swept": np.sin(1.4 * np.arange(ROWS) ** 2 / ROWS),
    "periodic": np.resize(np.sign(WHITE[:63]), ROWS),
    "bursty": WHITE**2 * np.repeat(OTHER > 1.3, 10)[:ROWS],
}


def output(u):
    return respond(u, G) + 0.3 * respond(u, G).std() * NOISE


def both(y, u, lags=LAGS - 1, **options):
    """Return an iterative fit, and the exact answer at its hyperparameters."""
    options = {"kernel": "dc", "noise": 0} | options
    ours = ssmikf.FIR(y, u, lags, engine="iterative", **options).fit()
    return ours, ssmikf.FIR(y, u, lags, engine="information", **options).smooth(ours.params)


def assert_close(ours, exact):
    bands, truth = (res.get_impulse_response(conditional=True) for res in (ours, exact))
    assert (((bands.estimate - truth.estimate) / truth.sd) ** 2).mean() < 0.1**2
    assert (abs(bands.sd / truth.sd - 1) > 0.1).sum() <= 0.05 * truth.sd.count()
    assert abs(ours.llf - exact.llf) < 3.5 * ours.llf_se + 1e-3
    assert exact.model.fit(ours.params).llf < exact.llf + 0.7


@given(st.integers(0, 5), st.sampled_from([6, 9, 40]), st.sampled_from(["dc", "ss3", "osc"]))
def test_the_banded_smoother(order, length, name):
    rng = np.random.default_rng(order)
    polynomial = np.atleast_1d(np.poly(rng.uniform(-0.8, 0.8, order)))
    correlation = linalg.toeplitz(arma_acf(polynomial, [1], length))
    band = banded.Band.inverse_of_ar(polynomial, 1 / arma_acovf(polynomial, [1], 1)[0], length)
    kernel = ssmikf.kernels.get(name)
    kernel = kernel.fixed(**{hyper.name: 0.1 for hyper in kernel.hypers(length)})
    scale, data, prior = rng.uniform(0, 9, length), rng.standard_normal(length), kernel.matrix(length)
    sigma = scale * prior * scale[:, None] + np.linalg.inv(correlation)
    square, logdet, factor = banded.run(kernel.chain(length), scale, band, data, keep=2)
    assert_allclose(band.multiply(data), np.linalg.solve(correlation, data), atol=1e-8)
    assert_allclose([square, logdet], [data @ np.linalg.solve(sigma, data), np.linalg.slogdet(sigma)[1]])
    assert_allclose(factor.solve(data[None])[0], np.linalg.solve(sigma, data), atol=1e-9)
    assert_allclose(factor.variances(), np.diag(prior - prior * scale @ np.linalg.solve(sigma, (prior * scale).T)))


@given(st.integers(0, 3), st.booleans(), st.sampled_from(["auto", "nw", "est"]), st.sampled_from([60, 400]))
def test_fft_products_equal_the_gram_matrix(order, gaps, initial, rows):
    y = np.where(gaps & (OTHER > 1), np.nan, NOISE)[:rows]
    lags = {"u1": range(-4, 20), "u2": range(3, 12)}
    u = np.column_stack([WHITE, OTHER])[:rows]
    problem = ssmikf.FIR(y, u, lags, kernel="dc", noise=order, trend="ct", initial=initial).problem
    z = np.linspace(0.8, -0.3, order)
    expected, products = (
        Moments(problem.design, problem.noise).whitened(z).gram,
        Products(problem.design, problem.noise, z),
    )
    assert_allclose(products(np.eye(problem.design.size)), expected[:-1, :-1], atol=1e-8)
    assert_allclose(products.border[-1], expected[-1], atol=1e-8)


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input(kind):
    assert_close(*both(output(INPUTS[kind]), INPUTS[kind]))


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel(kernel):
    assert_close(*both(output(WHITE), WHITE, kernel=KERNELS[kernel], initial="pw"))


@pytest.mark.parametrize(
    "options",
    [
        {"initial": "nw", "trend": "ct"},
        {"initial": "est", "trend": "n"},
        {"lags": range(-20, LAGS)},
        {"noise_variance": 9},
    ],
)
def test_other_settings(options):
    assert_close(*both(output(WHITE), WHITE, **options))


@pytest.mark.parametrize("missing", [False, True])
def test_two_inputs_and_coloured_noise(missing):
    u = np.column_stack([WHITE, WHITE + OTHER])
    y = respond(u[:, 0], G) + respond(u[:, 1], G[::2]) + signal.lfilter([3], [1, -0.8, 0.2], NOISE)
    assert_close(*both(np.where(missing & (OTHER[::-1] > 1.5), np.nan, y), u, noise=2))


def test_derived_bands_forecasts_and_summary():
    ours, exact = both(output(WHITE), WHITE, noise=1)
    for method, tolerance in ("get_impulse_response", 0.1), ("get_step_response", 0.15), ("get_gain", 0.03):
        assert_allclose(getattr(ours, method)().sd, getattr(exact, method)().sd, rtol=tolerance)
    assert (abs(ours.get_frequency_response().sd / exact.get_frequency_response().sd - 1) < 0.15).mean() > 0.95
    forecasts = [res.get_forecast(20, inputs=OTHER[:20]) for res in (ours, exact)]
    assert_allclose(forecasts[0].predicted_mean, forecasts[1].predicted_mean, atol=0.02)
    assert_allclose(forecasts[0].se_mean, forecasts[1].se_mean, rtol=0.02)
    assert_allclose(ours.bse, exact.bse, rtol=0.15)
    assert "Monte Carlo error" in ours.summary().as_text()
    assert ours.get_impulse_response().equals(both(output(WHITE), WHITE, noise=1)[0].get_impulse_response())


def tones(rows):
    """Notes far above a hiss, whose peaks no short autoregression resolves."""
    rng = np.random.default_rng(1)
    poles = [[1, -1.996 * np.cos(omega), 0.996] for omega in rng.uniform(0.05, 0.6, 12)]
    return sum(signal.lfilter([1], each, rng.standard_normal(rows)) for each in poles) + rng.standard_normal(rows)


def reverberant(u, lags):
    rng = np.random.default_rng(2)
    clean = signal.fftconvolve(u, rng.standard_normal(lags) * np.exp(-5 * np.arange(lags) / lags))[: len(u)]
    return clean + 0.03 * clean.std() * rng.standard_normal(len(u))


def test_the_equalizer_is_a_triangular_change_of_variables_that_saves_iterations(monkeypatch):
    u = tones(8000)
    ours, exact = both(reverberant(u, 600), u, 599, initial="pw")
    assert_close(ours, exact)
    system = ours.estimate.posterior.system
    (equalizer,) = system.equalizers.values()
    matrix = equalizer.apply(np.eye(600)).T
    assert_allclose(equalizer.transposed(np.eye(600)), matrix, atol=1e-12)
    assert_allclose(np.tril(matrix, -1), 0, atol=1e-12)
    assert equalizer.logdet == pytest.approx(np.linalg.slogdet(matrix)[1])
    counts = []
    monkeypatch.setattr(krylov, "tick", lambda: counts.append(len(system.equalizers)))
    system.probe(np.random.default_rng(0), 1)
    monkeypatch.setattr(system, "equalizers", {})
    system.probe(np.random.default_rng(0), 1)
    assert counts.count(1) < 0.7 * counts.count(0)


def test_whittles_likelihood_follows_the_filters():
    u = signal.lfilter([1], [1, -0.7], np.random.default_rng(3).standard_normal(40_000))
    problem = ssmikf.FIR(reverberant(u, 8000), u, 7999, kernel="dc", noise=0, initial="pw").problem
    z = np.array([6.0, -7.4, 0.5])
    local = Iterative(problem).approximate(z, rough=True)
    whittle = Whittle(local.surrogates[0], problem.prior.blocks[0], local.data[0])
    for point in z, z + 0.4, z - 0.2:
        exact = local.surrogates[0].run(problem.prior.chains(point)[0], local.data[0])[:2]
        assert_allclose(whittle(point), exact, rtol=0.03)


def test_the_constant_has_its_exact_sd():
    ours, exact = both(output(WHITE + 2), WHITE + 2)
    assert_allclose(*(res.get_effects(conditional=True).sd for res in (ours, exact)), rtol=0.01)


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(krylov, "MAX_ITERATIONS", 3)
    with pytest.raises(RuntimeError, match="did not converge"):
        both(output(INPUTS["swept"]), INPUTS["swept"])


def test_a_long_response_needs_no_matrix():
    g = np.random.default_rng(1).standard_normal(20_000) * np.exp(-np.arange(20_000) / 4000)
    y, u = record(100_000, g=g, sd=5)
    with pytest.raises(ValueError, match="engine 'information' would need.*engine='iterative'"):
        ssmikf.FIR(y, u, len(g) - 1, engine="information").fit()
    ssmikf.FIR(y[:20_000], u[:20_000], 5000, kernel="di", noise=0).fit().summary()  # compile first
    tracemalloc.start()
    res = ssmikf.FIR(y, u, len(g) - 1, kernel="di", noise=0).fit()
    res.summary(), res.get_impulse_response(), res.get_step_response(), res.get_forecast(10, inputs=0.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert res.engine == "iterative" and peak < 8 * len(g) ** 2 / 8
    assert np.linalg.norm(taps(res) - g) < 0.07 * np.linalg.norm(g)


@pytest.mark.parametrize("watched", [True, False])
def test_a_long_fit_shows_a_bar_only_on_a_terminal(monkeypatch, watched):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: watched})()
    monkeypatch.setattr(progress, "DELAY", 0.0)
    monkeypatch.setattr("sys.stderr", stream)
    ssmikf.FIR(*record(), 20).fit()
    assert ("fit" in stream.getvalue()) == watched


def test_a_start_too_wide_to_solve_is_tamed():
    u = np.repeat([0.0, 1, 0], [200, 9800, 10_000])
    y = respond(u, np.exp(-np.arange(7000) / 1000) / 1000) + 0.1 * np.random.default_rng(0).standard_normal(len(u))
    model = ssmikf.FIR(y, u, 7000, kernel="dc", noise=0, engine="iterative")
    assert model.fit(start_params=[1e12, 1e-5, 1e-6]).llf == pytest.approx(model.fit().llf, abs=1)
