import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from simulated import G, dated, lagged, record, respond, taps
from statsmodels.datasets import macrodata

import ssmikf


@pytest.fixture(scope="module")
def case():
    """A fit, and its posterior covariance worked out by hand."""
    y, u = record(100)
    model = ssmikf.FIR(y, u, range(-2, 12), kernel="tc", noise="white", trend="n", initial="pw")
    res, phi = model.fit(), lagged(u, range(-2, 12))
    kernel = model.prior_covariance(res.params)["u"]
    return res, res.scale * kernel @ np.linalg.inv(np.eye(14) + phi.T @ phi @ kernel)


def test_linear_functions_respect_the_correlation_between_lags(case):
    res, cov = case
    new = np.random.default_rng(1).standard_normal(30)
    for data, matrix in [
        (res.get_impulse_response(conditional=True), np.eye(14)),
        (res.get_step_response(conditional=True), np.tril(np.ones((14, 14)))),
        (res.get_gain(conditional=True), np.ones((1, 14))),
        (res.get_response(new, conditional=True), lagged(new, range(-2, 12))),
    ]:
        assert_allclose(data.estimate.values.ravel(), matrix @ taps(res)[0], atol=1e-12)
        assert_allclose(data.sd.values.ravel() ** 2, np.diag(matrix @ cov @ matrix.T), rtol=1e-6, atol=1e-16)
        assert_allclose(data.upper - data.estimate, 1.959964 * data.sd, rtol=1e-6)


def test_frequency_response_against_sampling(case):
    res, cov = case
    grid = res.get_frequency_response(conditional=True).isel(input=0, frequency=[0, 20, 70])
    f = grid.frequency.values
    chosen = res.get_frequency_response(f, conditional=True).isel(input=0)
    for name in grid:
        assert_allclose(chosen[name], grid[name], atol=1e-10)
    expected = signal.freqz(taps(res)[0], worN=2 * np.pi * f)[1] * np.exp(4j * np.pi * f)
    assert_allclose(grid.estimate * np.exp(1j * grid.phase), expected)
    draws = np.random.default_rng(0).multivariate_normal(taps(res)[0], cov, 20_000)
    values = draws @ np.exp(-2j * np.pi * np.outer(np.arange(-2, 12), f))
    assert_allclose(np.abs(values).std(axis=0), grid.sd, rtol=0.03)
    assert_allclose(np.quantile(np.angle(values), 0.975, axis=0), grid.phase_upper, atol=0.003)


def test_a_delay_of_three_peaks_at_plus_three_and_a_lead_below_zero():
    _, u = record()
    for shift in (3, -4):
        y = lagged(u, [shift])[:, 0] + record(seed=1, g=[0.0])[0]
        response = ssmikf.FIR(y, u, range(-6, 9)).fit().get_impulse_response()
        assert response.estimate.idxmax("lag").item() == shift


def test_each_input_has_its_own_window_and_kernel():
    y, u = dated()
    res = ssmikf.FIR(y, u, {"a": 25, "b": range(1, 4)}, kernel={"a": "ss", "b": "dc"}, noise="white").fit()
    response = res.get_impulse_response().estimate
    assert list(res.params.index) == ["a.snr", "a.beta", "b.snr", "b.alpha", "b.delta"]
    assert_allclose(response.sel(input="a"), G[:26], atol=0.01)
    assert_allclose(response.sel(input="b")[:5], [np.nan, -0.3, -0.2, 0, np.nan], atol=0.01)
    assert_allclose(res.impulse_responses(5, "b"), [0, -0.3, -0.2, 0, 0, 0], atol=0.01)
    assert_allclose(res.impulse_responses(40, cumulative=True).iloc[-1], res.get_gain().estimate[0])
    assert_allclose(res.get_effects().estimate, 3, atol=0.01)


def test_default_bands_cover_and_are_wider_than_conditional_ones():
    hits, ratios = [], []
    for seed in range(40):
        res = ssmikf.FIR(*record(150, seed, sd=0.2), 20, kernel="tc", noise="white").fit()
        bands = res.get_impulse_response().isel(input=0, lag=slice(12))
        hits.append((bands.lower <= G[:12]) & (G[:12] <= bands.upper))
        ratios.append(bands.sd / res.get_impulse_response(conditional=True).sd[0, :12])
    assert 0.92 < np.mean(hits) < 0.995
    # The noise variance's own uncertainty gives every lag under 1% more. The rest is the averaging.
    assert np.min(ratios) > 1 and np.mean(np.max(ratios, axis=1)) > 1.1


def test_the_transient_repairs_what_prewindowing_gets_wrong():
    g = 0.9 ** np.arange(60)
    errors = {"auto": 0.0, "pw": 0.0, "est": 0.0}
    for initial in errors:
        for seed in range(5):
            res = ssmikf.FIR(*record(120, seed, g=g), 59, kernel="tc", noise=0, initial=initial).fit()
            errors[initial] += np.linalg.norm(taps(res) - g)
    assert max(errors["auto"], errors["est"]) < errors["pw"] / 2


def test_earlier_input_is_used_as_it_is():
    y, u = dated()
    early = ssmikf.FIR(y[20:], u, 20, kernel="tc", noise="white").fit()
    cut = ssmikf.FIR(y, u, 20, kernel="tc", noise="white", initial="nw").fit()
    assert early.llf == pytest.approx(cut.llf)
    assert "given" in early.summary().as_text()


@pytest.mark.parametrize("shape", ["step", "pulse", "pulse in the first row"])
def test_a_test_signal_starts_from_rest(shape):
    t = np.arange(120)
    u = {"step": t >= 10, "pulse": t == 10, "pulse in the first row": t == 0}[shape] * 1.0
    y = respond(u) + 5 + 0.002 * np.random.default_rng(0).standard_normal(120)
    assert_allclose(taps(ssmikf.FIR(y, u + 40, 30).fit())[0], G[:31], atol=0.006)


def test_okuns_law():
    data = macrodata.load_pandas().data
    res = ssmikf.FIR(data["unemp"].diff(), 100 * data["realgdp"].pct_change(), 8).fit()
    assert_allclose(res.impulse_responses(2), [-0.20, -0.12, -0.06], atol=0.015)
    assert_allclose(res.get_gain().estimate, -0.44, atol=0.02)
