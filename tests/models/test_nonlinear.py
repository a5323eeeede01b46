"""Static curves, surfaces over value and lag, and responses by regime."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import G, lagged, record, respond

import ssmikf
from ssmikf import FIR, Additive
from ssmikf.cli import main
from ssmikf.terms import Lags

CURVES = {"clipped": lambda u: np.clip(u, -0.7, 0.7), "even": np.square}


def through(curve, seed=0, rows=500, sd=0.02):
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows + 60)
    return (respond(CURVES[curve](u)) + sd * rng.standard_normal(len(u)))[60:], u[60:]


@pytest.mark.parametrize("curve", CURVES)
def test_a_static_curve_is_found(curve):
    for seed in range(2):
        res = FIR(*through(curve, seed), nonlinear="input").fit()
        clean, v = through(curve, 100 + seed, sd=0.0)
        assert np.std((res.get_response(v).estimate - clean)[30:]) < 0.05 * clean.std()
        band = res.get_nonlinearity(at=np.linspace(-2, 2, 21))
        assert abs(np.corrcoef(band.estimate, CURVES[curve](band.value))[0, 1]) > 0.998 and 0 < band.sd.max() < 0.2


@pytest.mark.parametrize("options", [{}, {"trend": "n", "initial": "pw"}])
@pytest.mark.parametrize("kind", ["staircase", "bursts"])
def test_inputs_of_few_or_skewed_values_have_a_curve(kind, options):
    rng = np.random.default_rng(0)
    u = (
        np.repeat([0, 1, 2, 0.5, 3, 1.5], 50)
        if kind == "staircase"
        else rng.exponential(1, 300) * (rng.random(300) < 0.4)
    )
    res = FIR(respond(np.sqrt(u)) + 0.02 * rng.standard_normal(300), u, 20, nonlinear="input", **options).fit()
    assert_allclose(res.get_surface([0.5, 1.5], 0, cumulative=True).estimate[:, -1], np.sqrt([0.5, 1.5]), atol=0.07)


def test_counts_have_a_static_curve():
    clean, u = through("clipped", sd=0.0)
    res = FIR(np.random.default_rng(0).poisson(np.exp(6 + clean)), u, 12, family="poisson", nonlinear="input").fit()
    risks = res.get_relative_risk(at=[-1.5, 0.35, 1.5], reference=0, cumulative=True).isel(lag=-1)
    assert_allclose(np.log(risks.estimate), [-0.7, 0.35, 0.7], atol=0.1)


def test_the_default_says_that_an_input_is_not_linear():
    y, u = through("clipped")
    with pytest.warns(UserWarning, match="u does not act linearly"):
        assert "nonlinear" in FIR(y, u).fit().checks.check.values
    with pytest.warns(UserWarning, match="u does not act linearly"):
        res = FIR(np.random.default_rng(0).poisson(np.exp(4 + y)), u, 8, family="poisson").fit()
    assert "does not act linearly" in res.summary().as_text()


def test_a_variance_that_follows_the_input_is_no_curve():
    for seed in range(5):
        clean, u = record(seed=seed, sd=0.0)
        y = clean + 0.1 * u**2 * np.random.default_rng(100 + seed).standard_t(3, len(u))
        assert "nonlinear" not in FIR(y, u, 20, kernel="tc", noise=0).fit().checks.check.values


def test_a_curve_is_kept_and_has_no_units(tmp_path):
    y, u = through("clipped", 3, 305)
    res = FIR(y[:300], u[:300], 20, kernel="tc", noise=0, nonlinear="input").fit()
    assert (ssmikf.cross_check(res, ["dense"]) < 1e-6).all(axis=None)
    res.save(tmp_path / "fit.nc")
    again = ssmikf.load(tmp_path / "fit.nc")
    assert_allclose(again.forecast(5, u[300:]), y[300:], atol=0.07)
    assert_allclose(again.forecast(40, 1.5)[-1], 0.7, atol=0.07)
    assert again.append(y[300:], u[300:]).resid[-5:].std() < 0.05 and "get_nonlinearity" in again.summary().as_text()
    assert_allclose(again.get_surface([-2, 2], 0).estimate[:, :3], np.outer([-0.7, 0.7], G[:3]), atol=0.025)
    other = FIR(1e3 * y[:300], 1e-4 * u[:300] + 5, 20, kernel="tc", noise=0, nonlinear="input").fit()
    assert_allclose(other.forecast(5, 1e-4 * u[300:] + 5) / 1e3, again.forecast(5, u[300:]), atol=1e-3)
    assert len(again.plot().axes) > 5
    plt.close("all")


def heat_and_cold(u):
    """Heat acts at once and cold later: the log rate's change at lags 0 to 11, for each value."""
    k = np.arange(12)
    return np.outer(np.logaddexp(0, 3 * (u - 1)) / 8, 0.4**k) + np.outer(np.logaddexp(0, -2 * u) / 25, k * 0.6**k)


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_a_surface_is_found(family, tmp_path):
    covered = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        u = rng.standard_normal(704)
        eta = 5 + sum(np.roll(each, k) for k, each in enumerate(heat_and_cold(u).T))
        y = rng.poisson(np.exp(eta)) if family == "poisson" else eta + 0.08 * rng.standard_normal(704)
        res = FIR(y[:700], u[:700], 11, family=family, noise=0, nonlinear={"u": "surface"}).fit()
        band = res.get_surface([-2, -1, 1, 2], 0)
        true = heat_and_cold(band.value.values) - heat_and_cold(np.zeros(1))
        assert np.linalg.norm(band.estimate - true) < 0.25 * np.linalg.norm(true)
        covered.append(((band.lower <= true) & (true <= band.upper)).mean())
    assert np.mean(covered) > 0.8
    res.save(tmp_path / "fit.nc")
    again = ssmikf.load(tmp_path / "fit.nc")
    assert "see get_surface" in again.summary().as_text().replace("\n", " ") and again.test_input("u").pvalue < 1e-6
    assert again.plot().axes
    plt.close("all")
    forecast = again.forecast(4, u[700:])
    assert_allclose(np.log(forecast) if family == "poisson" else forecast, eta[700:], atol=0.1)
    if family == "poisson":
        risks = again.get_relative_risk(at=band.value, reference=0, cumulative=True)
        assert_allclose(np.log(risks.estimate), band.estimate.cumsum("lag"), atol=1e-6)
    else:
        assert (ssmikf.cross_check(again) < 1e-6).all(axis=None)


@pytest.mark.parametrize("kind", ["input", "surface"])
def test_a_baseline_is_a_value_of_the_input_itself(kind):
    parts = FIR(*through("even", rows=300), 20, kernel="tc", noise=0, nonlinear=kind).fit().get_components(baseline=1.5)
    assert_allclose(parts.estimate.sel(component="trend"), 1.5**2, atol=0.05)


def test_the_command_takes_a_curve(tmp_path, capsys):
    y, u = through("clipped", rows=200)
    pd.DataFrame({"y": y, "u": u}).to_csv(path := str(tmp_path / "in.csv"), index=False)
    model = str(tmp_path / "fit.nc")
    assert main(["fit", path, "--output=y", "--input=u", "--lags=15", "--nonlinear=u=input", "--save", model]) == 0
    assert "acts on a curve" in capsys.readouterr().out and main(["predict", model, path]) == 0


def test_what_has_no_curve():
    y, u = record(100)
    with pytest.raises(ValueError, match="at most two values"):
        FIR(y, u > 0, nonlinear="input")
    with pytest.raises(ValueError, match="nonlinear must be one of"):
        FIR(y, u, nonlinear=True)
    with pytest.raises(ValueError, match="every input acts linearly"):
        FIR(y, u, 20, kernel="tc", noise=0).fit().get_nonlinearity()


def test_a_response_by_regime_is_the_regression_on_interactions(tmp_path):
    rng = np.random.default_rng(0)
    u = pd.Series(rng.standard_normal(400) + 50, name="u")
    season = pd.Series(np.where(np.arange(400) // 50 % 2, "winter", "summer"), name="season")
    clean = pd.Series(np.where(season == "winter", respond(u, -G[:4]), respond(u, G[:4])))
    y = clean[:396] + 0.05 * rng.standard_normal(396)
    res = Additive(y, [Lags(u, 3, "di", by=season)]).smooth([1e8, 0.1] * 2)
    columns = np.column_stack([lagged(u, range(4)), np.ones(400)])
    for level in "summer", "winter":
        rows = np.flatnonzero(season[:396] == level)[3 * (level == "summer") :]
        expected = np.linalg.lstsq(columns[rows], y[rows], rcond=None)[0]
        assert_allclose(res.impulse_responses(3, f"u[{level}]"), expected[:4], atol=1e-6)
    Additive(y[4:], [Lags(u, "auto", by=season)]).fit().save(tmp_path / "fit.nc")
    again = ssmikf.load(tmp_path / "fit.nc")
    assert_allclose(again.forecast(4, {"season": "winter"}), clean[396:], atol=0.06)
    assert "gain of u[winter]" in again.summary().as_text()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("steep", [True, False])
def test_the_knots_of_a_surface_go_where_it_bends(steep, seed):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, 1200)
    at = np.linspace(-1, 1, 41)
    f = (lambda x: np.exp(14 * (x - 1))) if steep else (lambda x: np.exp(-((x / 0.25) ** 2)))
    y = np.convolve(f(u), [0.5, 0.3, 0.2])[:1200] + 0.02 * rng.standard_normal(1200)
    res = FIR(y, u, 3, kernel="tc", noise=0, nonlinear="surface").fit()
    curve = res.get_surface(at, reference=0, cumulative=True).estimate.isel(lag=-1)
    assert np.mean((curve - f(at) + f(0)) ** 2) < 0.035**2  # the other placement has an error of over 0.05
