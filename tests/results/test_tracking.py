"""Forgetting, and the check for a response that changes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from simulated import G, lagged, record, respond

import ssmikf
from ssmikf import FIR

PLAIN = {"lags": 20, "kernel": "tc", "initial": "pw"}


def switched(after, rows=1000, row=500, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows)
    return np.where(np.arange(rows) < row, respond(u), respond(u, after)) + 0.05 * rng.standard_normal(rows), u


@pytest.mark.parametrize("factor", [0.6, 0.99, 1.0])
def test_forgetting_is_discounted_ridge_regression(factor):
    y, u = switched(-G, 2000, 1800)
    first = FIR(y[:1500], u[:1500], noise="white", trend="n", **PLAIN).fit()
    res = first.append(y[1500:1700], u[1500:1700], forgetting=factor).append(y[1700:], u[1700:])
    weights = factor ** np.arange(2000.0)[::-1]
    table = lagged(u, range(21))
    prior = res.model.prior_covariance(res.params)["u"]
    gram = table.T * weights @ table
    covariance = np.linalg.solve(np.eye(21) + prior @ gram, prior)
    taps = covariance @ (table.T * weights @ y)
    rows = round(weights.sum())
    scale = weights * y @ (y - table @ taps) / rows
    found = res.get_impulse_response(conditional=True).isel(input=0)
    np.testing.assert_allclose(found.estimate, taps, atol=1e-3)
    if factor > 0.9:
        np.testing.assert_allclose(found.sd, np.sqrt(scale * covariance.diagonal()), rtol=1e-3)
        llf = -(rows * (np.log(2 * np.pi * scale) + 1) + np.linalg.slogdet(np.eye(21) + prior @ gram)[1]) / 2
        assert res.llf == pytest.approx(llf, abs=0.02)


@pytest.mark.parametrize("options", [{"noise": 2, **PLAIN}, {"noise": (1, 0, 1), **PLAIN}, {}])
def test_the_dense_engine_agrees_on_a_record_with_gaps(options):
    y, u = record(500, ar=0.6)
    y[[150, 151, 400, 499]] = np.nan
    res = FIR(y[:300], u[:300], **options).fit().append(y[300:], u[300:], forgetting=0.98)
    assert ssmikf.cross_check(res, ["dense"]).to_numpy().max() < 1e-5


def test_only_the_memory_is_held_and_it_saves(tmp_path):
    y, u = (pd.Series(each, pd.date_range("2020", periods=9000, freq="h")) for each in record(9000))
    res = FIR(y[:4000], u[:4000], noise=1, **PLAIN).fit().append(y[4000:5000], u[4000:5000])
    sizes = []
    for row in 5000, 6000, 7000:
        res = res.append(y[row : row + 1000], u[row : row + 1000], forgetting=0.99)
        sizes.append(len(pickle.dumps(res)))
    assert res.nobs == 1152 and np.ptp(sizes) < 100 and res.resid.index[-1] == y.index[7999]
    res.save(tmp_path / "fit.nc")
    ours, theirs = (each.append(y[8000:], u[8000:]) for each in (res, ssmikf.load(tmp_path / "fit.nc")))
    assert theirs.nobs == 1152 and theirs.llf == pytest.approx(ours.llf)
    assert "0.99 times" in str(theirs.summary())
    later = res.extend(y[8000:8100], u[8000:8100])
    assert later.llf == pytest.approx(-50 * np.log(2 * np.pi * np.e * 0.05**2), abs=25)


def test_a_response_that_moves_to_other_lags_is_followed():
    after = np.pad(-G, (30, 0))
    y, u = switched(after, 2500)
    res = FIR(y[:500], u[:500]).fit()
    for row in range(500, 2500, 500):
        res = res.append(y[row : row + 500], u[row : row + 500], forgetting=0.995)
    assert np.linalg.norm(res.impulse_responses(89) - after) < 0.05 * np.linalg.norm(after)
    assert res.checks.empty


def test_a_level_shift_may_pass_out_of_memory():
    y, u = record(2000)
    y[150:] += 1
    first = FIR(y[:300], u[:300]).fit()
    res = first.append(y[300:], u[300:], forgetting=0.99)
    assert [len(each.get_effects().effect) for each in (first, res)] == [2, 1]
    assert res.get_effects().estimate.item() == pytest.approx(1, abs=0.03)


def test_what_cannot_forget_says_why():
    y, u = record(200)
    res = FIR(y, u, noise="white", **PLAIN).fit()
    for factor in 0, 1.1, "0.9", np.nan, True:
        with pytest.raises(ValueError, match="forgetting must be"):
            res.append(y, u, forgetting=factor)
    with pytest.raises(ValueError, match="one record"):
        res.apply(y, u).append(y, u, forgetting=0.9)
    with pytest.raises(ValueError, match="forget"):
        res.append(y, u, forgetting=0.9).test_input("u")


@pytest.mark.parametrize("after", [1.5 * G, -G, np.pad(G, (2, 0))])
def test_a_change_is_reported_near_its_row(after):
    res = FIR(*switched(after)).fit()
    (text,) = res.checks.text[res.checks.check == "change"]
    assert abs(int(text.split("row ")[1].split()[0]) - 500) < 100
    assert "changes within the record" in " ".join(str(res.summary()).split())


def test_noise_that_the_model_gets_wrong_is_no_change():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        u, noise = signal.lfilter([1], [1, -0.7], rng.standard_normal((2, 800)))
        y = respond(u) + noise * np.geomspace(0.1, 3, 800) + 3 * (np.arange(800) > 300)
        assert "change" not in set(FIR(y, u, noise="white", **PLAIN).fit().checks.check)
