"""Fits in which the choice of prior or estimator matters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, stats
from simulated import G, lagged, record, respond, taps, three_states

import ssmikf
from ssmikf import databank, kernels

K = np.arange(100)


def error(res, g):
    return np.linalg.norm(taps(res)[0] - g) / np.linalg.norm(g)


def noisy(g, seed, snr=3):
    return record(400, seed, sd=np.linalg.norm(g) / snr**0.5, g=g)


@pytest.mark.parametrize("kernel", ["osc", "osc-rest"])
def test_oscillating_kernels_find_the_frequency_and_halve_the_error(kernel):
    errors = []
    for seed, (r, w) in enumerate(np.random.default_rng(0).uniform([0.93, 0.3], [0.98, 2], (8, 2))):
        g = r**K * np.sin(w * K)
        ours, tc = (ssmikf.FIR(*noisy(g, seed), 99, kernel=name, noise=0).fit() for name in (kernel, "tc"))
        assert ours.kernels["u"].values["omega"] == pytest.approx(w, abs=0.03)
        errors.append([error(ours, g), error(tc, g)])
    assert np.mean(errors, axis=0) @ [2, -1] < 0


def test_a_users_kernel_finds_its_frequency_too():
    g = 0.95**K * np.sin(2.2 * K)
    res = ssmikf.FIR(*noisy(g, 0), 99, kernel=three_states(), noise=0).fit()
    assert res.kernels["u"].values["w"] == pytest.approx(2.2, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_finds_two_resonances(seed):
    g = 0.96**K * np.sin(0.5 * K) + 0.93**K * np.cos(1.9 * K)
    res = ssmikf.FIR(*noisy(g, seed, 10), 99, kernel="osc+osc", noise=0).fit()
    assert_allclose(sorted(kernel.values["omega"] for kernel in res.kernels.values()), [0.5, 1.9], atol=0.03)


def test_a_sum_finds_two_time_scales():
    g = 0.4**K - 0.1 * 0.97**K
    res = ssmikf.FIR(*noisy(g, 0, 100), 99, kernel=kernels.Exp() + kernels.Exp(), noise=0).fit()
    assert_allclose(np.sort(np.exp(-res.params[[1, 3]])), [0.4, 0.97], atol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_what_the_data_do_not_support_shrinks_away(seed):
    (y, u), (_, idle) = record(seed=seed), record(seed=seed + 100)
    alone = ssmikf.FIR(y, u, 30, kernel="exp", noise=0).fit()
    res = ssmikf.FIR(y, np.column_stack([u, idle]), 30, kernel={"u1": "exp+hf", "u2": "dc"}, noise=0).fit()
    assert res.llf > alone.llf - 0.01
    assert_allclose(taps(res), [G[:31], np.zeros(31)], atol=0.006)
    assert np.isfinite(res.get_impulse_response().sd).all() and "FIR Results" in res.summary().as_text()


@pytest.mark.parametrize("kernel, order, number", [("ssmis2", 1, 6), ("ss", 3, 2), ("ss", 3, 18)])
def test_ar_noise_fits_a_slow_system_no_worse_than_the_white_noise_that_it_nests(kernel, order, number):
    data = databank.experiment("D5", number)
    coloured, white = (ssmikf.FIR(data.y, data.u, 250, kernel=kernel, noise=each).fit() for each in (order, "white"))
    assert coloured.llf > white.llf - 0.1


def test_a_marginally_stable_prior_fits_an_integrator():
    rng = np.random.default_rng(0)
    u, g = rng.standard_normal(150), 1 - 0.7 ** np.arange(150)
    res = ssmikf.FIR(
        respond(u, g) + 0.3 * rng.standard_normal(150), u, 149, kernel="rw1", initial="pw", trend="n"
    ).fit()
    assert error(res, g) < 0.06
    assert res.kernels["u"].stability().status == "not stable"


def test_the_two_step_estimator():
    y, u = record(150)
    options = {"kernel": "tc", "noise": "white", "initial": "nw", "trend": "n"}
    phi = lagged(u, range(21))[20:]
    model = ssmikf.FIR(1e3 * y, u, 20, noise_variance="ls", **options)
    res = model.fit()
    assert res.scale == pytest.approx(sm.OLS(1e3 * y[20:], phi).fit().scale)
    sigma = res.scale * (phi @ model.prior_covariance(res.params)["u"] @ phi.T + np.eye(130))
    assert res.llf == pytest.approx(stats.multivariate_normal(cov=sigma).logpdf(1e3 * y[20:]))  # (21)
    assert (ssmikf.cross_check(res) < 1e-8).all(axis=None)
    assert all(model.loglike(res.params * move) < res.llf for move in ([1.2, 1], [0.8, 1], [1, 1.1], [1, 0.9]))
    profiled = ssmikf.FIR(y, u, 20, **options).fit()
    given = ssmikf.FIR(y, u, 20, noise_variance=profiled.scale, **options).fit()
    assert given.llf == pytest.approx(profiled.llf, abs=0.01) and given.df_model == profiled.df_model - 1
    with pytest.raises(ValueError, match="more rows than coefficients"):
        ssmikf.FIR(y[:35], u[:35], 20, noise_variance="ls", **options).fit()


@pytest.mark.parametrize(("ar", "rows", "lags", "delay"), [(0, 150, 200, 0), (0.8, 600, 30, 0), (0, 600, 60, 20)])
def test_an_arx_fit_gives_the_innovations_variance(ar, rows, lags, delay):
    g, ratios = np.append(np.zeros(delay), 0.3 * 0.7 ** np.arange(40)), []
    for seed in range(8):
        y, u = record(rows, seed, sd=0.2, ar=ar, g=g)
        model = ssmikf.FIR(1e3 * y + 5, u, lags, kernel="tc", noise=int(ar > 0), noise_variance="arx")
        ratios.append(model.smooth(model.start_params).scale / 200**2)
    assert np.mean(ratios) == pytest.approx(1, abs=0.12)


def test_the_arx_variance_is_that_of_least_squares(tmp_path):
    rng = np.random.default_rng(0)
    u, x = rng.standard_normal((2, 300))
    y = signal.lfilter([1], [1, -1.5, 0.7], u + 0.1 * rng.standard_normal(300)) + x
    y[[50, 120]] = np.nan
    res = ssmikf.FIR(y, u, 40, exog=x, kernel="dc", noise=2, initial="pw", noise_variance="arx").fit()
    scales = []
    for order in range(2, 7):
        past = [pd.Series(y).shift(lag) for lag in range(1, order + 1)]
        columns = np.column_stack([np.ones(300), *past, lagged(u, range(order + 1)), lagged(x, range(order + 1))])
        scales.append(sm.OLS(y, columns, missing="drop").fit().scale)
    assert np.abs(np.divide(scales, res.scale) - 1).min() < 1e-7
    res.save(tmp_path / "fit.nc")
    assert ssmikf.load(tmp_path / "fit.nc").scale == pytest.approx(res.scale)
    y[::2] = np.nan
    with pytest.raises(ValueError, match="consecutive rows"):
        ssmikf.FIR(y, u, 10, kernel="tc", noise=0, noise_variance="arx").fit()


def test_profile_intervals_end_where_the_likelihood_has_dropped():
    y, u = record(200, ar=0.5)
    res = ssmikf.FIR(y, u, 20, kernel="tc", noise=1).fit()
    for name, ends in zip(res.param_names, res.conf_int(0.1, method="profile")):
        for end in ends:
            drop = res.llf - res.model.fit_constrained({name: end}).llf
            assert 2 * drop == pytest.approx(stats.chi2.ppf(0.9, 1), abs=0.03)
    flat = ssmikf.FIR(y, u, 20, kernel="dc", noise=1).fit().conf_int(method="profile")
    assert flat[2, 0] == pytest.approx(1e-3 / 21)  # one exponential is all the data need


def test_the_transient_may_have_its_own_kernel():
    res = ssmikf.FIR(*record(), 20, kernel={"u": "dc", "transient": "exp"}, noise=0, initial="est").fit()
    assert res.param_names[-2:] == ["transient.snr", "transient.beta"] and res.kernels["transient"].name == "exp"


@pytest.mark.parametrize("name", databank.COLLECTIONS)
def test_the_data_bank(name):
    kind, records = databank.COLLECTIONS[name], list(databank.collection(name, 6))
    assert_allclose(records[2].y, databank.experiment(name, 2).y)
    assert not np.allclose(records[2].y, databank.experiment(name, 2, seed=1).y)
    assert len(records[0].y) == kind.rows and len(records[0].g) == kind.lags
    assert np.mean([r.y.var() / r.noise_variance for r in records]) == pytest.approx(1 + kind.snr, rel=0.15)
    if kind.fast:  # the window holds the whole response, so what is left is the noise
        left = [(r.y - lagged(r.u, r.lags) @ r.g)[kind.lags :].var() / r.noise_variance for r in records]
        assert np.mean(left) == pytest.approx(1, abs=0.15)


def test_the_fit_measure():
    assert_allclose([databank.fit([1, 3], guess) for guess in ([1, 3], [2, 2], [1.5, 2.5])], [100, 0, 50])
