"""`weights=` on a FIR, against statsmodels' WLS and the dense formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal

import ssmikf
from ssmikf import FIR, kernels

G = 0.7 ** np.arange(30)
PLAIN = {"kernel": kernels.DI(beta=1e-3), "noise": "white", "initial": "nw"}


def uneven(seed, rows=300, ar=0.0):
    rng = np.random.default_rng(seed)
    days = pd.date_range("2020", periods=rows)
    u = rng.standard_normal(rows)
    weights = np.exp(rng.uniform(-1, 5, rows))
    y = 3 + signal.lfilter(G, 1, u) + signal.lfilter([2], [1, -ar], rng.standard_normal(rows) / np.sqrt(weights))
    return pd.Series(y, days, name="y"), pd.Series(u, days, name="u"), pd.Series(weights, days)


def test_under_a_vague_prior_it_is_weighted_least_squares():
    y, u, weights = uneven(0)
    columns = sm.add_constant(pd.DataFrame({lag: u.shift(lag) for lag in range(12)}))
    wls = sm.WLS(y[11:290], columns[11:290], weights[11:290]).fit()
    res = FIR(y[:290], u, 11, weights=weights[::-1], noise_variance=wls.scale, **PLAIN).smooth([1e9])
    response = res.get_impulse_response(conditional=True).isel(input=0)
    assert_allclose(response.estimate, wls.params.iloc[1:], atol=1e-7)
    assert_allclose(response.sd, wls.bse.iloc[1:], rtol=1e-6)
    assert res.scale == pytest.approx(wls.scale)
    expected = wls.get_prediction(columns[290:], weights=weights[290:].values)
    assert_allclose(res.get_forecast(10, weights=weights, conditional=True).se_mean, expected.se_obs, rtol=1e-6)
    with pytest.raises(ValueError, match="must be positive"):
        res.get_forecast(10, weights=0)
    paths = res.simulate(10, anchor="end", weights=weights, repetitions=4000)
    assert_allclose(paths.std(axis=1), expected.se_obs, rtol=0.06)
    assert FIR(y[:290], u, 11, weights=weights, noise_variance="ls", **PLAIN).fit().scale == pytest.approx(wls.scale)


def test_the_engines_agree_under_ar_noise():
    y, u, weights = uneven(1, 150, ar=0.6)
    res = FIR(y, u, 15, kernel="tc", noise=1, weights=weights).fit()
    assert ssmikf.cross_check(res, ["dense"]).max(axis=None) < 1e-7


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_only_the_scale_depends_on_the_unit_of_the_weights(unit):
    y, u, weights = uneven(2)
    plain, scaled = (FIR(y, u, 20, kernel="tc", noise=1, weights=each).fit() for each in (weights, unit * weights))
    assert scaled.llf == pytest.approx(plain.llf) and scaled.scale == pytest.approx(unit * plain.scale)
    assert_allclose(scaled.get_impulse_response().to_array(), plain.get_impulse_response().to_array(), atol=1e-7)


def test_the_default_gains_from_weights():
    errors, scales = [], []
    for seed in range(4):
        y, u, weights = uneven(seed)
        fits = [FIR(y, u, weights=each).fit() for each in (weights, None)]
        errors.append([np.linalg.norm(res.impulse_responses(29) - G) for res in fits])
        scales.append(fits[0].scale)
        assert fits[0].outliers.empty and fits[0].standardized_forecasts_error.std() == pytest.approx(1, abs=0.1)
    weighted, plain = np.mean(errors, axis=0)
    assert weighted < 0.7 * plain and np.mean(scales) == pytest.approx(4, rel=0.15)


def test_a_weight_of_zero_skips_the_row():
    y, u, weights = uneven(3)
    skipped = np.arange(300) % 11 == 5
    one = FIR(y + 1e3 * skipped, u, 9, weights=weights.mask(skipped, 0), missing="none", **PLAIN)
    assert one.loglike([5.0]) == pytest.approx(FIR(y.mask(skipped), u, 9, weights=weights, **PLAIN).loglike([5.0]))


def test_weights_go_with_new_rows_records_and_files(tmp_path):
    y, u, weights = uneven(4, 2400)
    whole = FIR(y, u, 9, weights=weights, **PLAIN).smooth([1e9])
    first = FIR(y[:2300], u, 9, weights=weights, **PLAIN).smooth([1e9])
    appended = first.append(y[2300:], weights=weights.values[2300:])
    pieces = [(y[:99], u), (y[99:], u)]
    halves = FIR.from_records(pieces, 9, shared_constant=True, weights=[weights, weights], **PLAIN).smooth([1e9])
    appended.save(tmp_path / "fit.nc")
    for res in appended, halves, ssmikf.load(tmp_path / "fit.nc"):
        assert_allclose(res.impulse_responses(9), whole.impulse_responses(9), atol=1e-7)
        assert res.scale == pytest.approx(whole.scale)
    for new in first.extend(y[2300:], weights=weights), first.apply(y[2300:], u, weights=weights):
        assert new.standardized_forecasts_error.std() == pytest.approx(1, abs=0.2)


def test_a_period_has_one_weight():
    y, u, weights = uneven(5, 7 * 60)
    totals, precisions = (each[4:-3].resample("W-SAT").sum().to_period() for each in (y, weights))
    options = {"kernel": "tc", "noise": "white", "aggregate": "sum"}
    spoiled = totals + 1e3 * (np.arange(len(totals)) == 20)
    one = FIR(spoiled, u, 9, weights=precisions.mask(spoiled != totals, 0), missing="none", **options)
    other = FIR(totals.mask(spoiled != totals), u, 9, weights=precisions, **options)
    assert one.loglike([5.0, 0.3]) == pytest.approx(other.loglike([5.0, 0.3]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -np.ones(50)}, "weights must not be negative, but row 2020-01-01"),
        ({"weights": np.ones(49)}, "'weights' has 49 rows and 50 are needed"),
        ({"weights": 0}, "every weight is zero"),
        ({"weights": 1, "family": "t"}, "estimates a weight for each row"),
        ({"weights": 1, "engine": "iterative"}, "weights"),
        ({"weights": 1, "engine": "kalman"}, "weights"),
        ({"exposure": 2}, "takes weights, not exposure"),
    ],
)
def test_bad_weights_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        FIR(*uneven(0, 50)[:2], 3, kernel="tc", noise=0, **options).fit()
