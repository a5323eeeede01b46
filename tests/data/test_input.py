"""Units, labels, shapes and bad input."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulated import G, dated, record, respond, taps

import ssmikf


def fit(y, u, lags=20, **options):
    return ssmikf.FIR(y, u, lags, **options).fit()


@pytest.fixture(scope="module")
def plain():
    return fit(*record())


@pytest.mark.parametrize(
    ("y_unit", "u_unit", "offset"), [(1e-9, 1, 0), (1e9, 1, 0), (1, 1e-9, 0), (1e-9, 1e9, 0), (1, 1, 1e6), (-1, 1, 0)]
)
def test_units(plain, y_unit, u_unit, offset):
    y, u = record()
    res = fit(y * y_unit + offset, u * u_unit + offset)
    ours, expected = res.get_impulse_response(), plain.get_impulse_response()
    assert_allclose(ours.estimate * u_unit / y_unit, expected.estimate, atol=1e-7)
    assert_allclose(ours.sd * abs(u_unit / y_unit), expected.sd, rtol=1e-3)
    assert res.llf + 399 * np.log(abs(y_unit)) == pytest.approx(plain.llf)


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32", "Int64", "object", "str"])
def test_dtypes(dtype):
    y, u = (pd.Series(np.rint(7000 * series)) for series in record())
    assert_allclose(taps(fit(y.astype(dtype), u.astype(dtype))), taps(fit(y, u)))


def test_containers():
    y, u = dated()
    expected = taps(fit(y, u))
    array = xr.DataArray(u, dims=("time", "input"))
    for inputs in u.values, dict(u), [u.a, u.b], u.to_xarray(), array, array.T:
        assert_allclose(taps(fit(y, inputs)), expected)
    for endog in y.values, list(y), y.to_frame(), y.to_xarray(), y.set_axis(y.index.astype(str)):
        assert_allclose(taps(fit(endog, u)), expected)


@given(st.integers(0, 99))
def test_row_order_does_not_matter(seed):
    y, u = dated(60)
    res = fit(y.sample(frac=1, random_state=seed), u.sample(frac=1, random_state=seed + 1), 5, kernel="tc", noise=0)
    assert res.llf == pytest.approx(fit(y, u, 5, kernel="tc", noise=0).llf)


def test_series_five_days_apart_are_matched_by_date():
    y, u = dated()
    for endog, inputs in (y[5:], u[:-5]), (y[:-5], u[5:]):
        assert_allclose(taps(fit(endog, inputs))[0], G[:21], atol=0.01)


INDEXES = {
    "no freq": pd.DatetimeIndex(list(pd.date_range("2020-01-01", periods=205))),
    "hours over a clock change": pd.date_range("2021-03-25", periods=205, freq="h", tz="Europe/Paris"),
    "days over a clock change": pd.date_range("2021-02-01", periods=205, freq="D", tz="Europe/Paris"),
    "business days": pd.bdate_range("2020-01-01", periods=205),
    "weeks": pd.date_range("2020-01-05", periods=205, freq="W"),
    "month starts": pd.date_range("1990-01-01", periods=205, freq="MS"),
    "quarter ends": pd.date_range("1950-03-31", periods=205, freq="QE"),
    "periods": pd.period_range("1990-01", periods=205, freq="M"),
    "durations": pd.timedelta_range(0, periods=205, freq="10ms"),
    "years": pd.Index(np.arange(1800, 2005)),
    "seconds": pd.Index(np.arange(205) * 0.08),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_lags_count_time_and_forecasts_carry_labels(kind):
    y, u = record(205)
    y, u = pd.Series(y, INDEXES[kind]), pd.Series(u, INDEXES[kind])
    present = np.random.default_rng(0).random(200) > 0.2
    present[[0, -1]] = True
    res = fit(y[:200][present] if kind != "seconds" else y.iloc[:200][present], u, kernel="tc", noise=1)
    expected = fit(np.where(present, y.values[:200], np.nan), u.values[:200], kernel="tc", noise=1)
    assert_allclose(taps(res), taps(expected))
    assert len(res.resid) == present.sum()
    labels, expected = res.forecast(5).index, INDEXES[kind][200:]
    assert np.allclose(labels, expected) if kind == "seconds" else labels.equals(expected)


def test_stamps_that_jitter(plain):
    y, u = record()
    seconds = np.cumsum(1 + 0.01 * np.random.default_rng(0).standard_normal(400))
    assert_allclose(taps(fit(pd.Series(y, seconds), pd.Series(u, seconds))), taps(plain))


def test_stamps_that_cannot_be_matched_are_named():
    y, u = dated(50)
    with pytest.raises(ValueError, match="'y' has duplicate time stamps: 2020-01-04"):
        fit(pd.concat([y, y[3:4]]), u)
    with pytest.raises(ValueError, match="stamped 2020-01-01 09:00:00.*2020-01-01 01:00:00"):
        fit(y.shift(9, "h"), u.shift(1, "h"))
    with pytest.raises(ValueError, match="'a' .2020-01-01.*'y' .2021.*no overlap"):
        fit(y.shift(400, "D"), u)
    with pytest.raises(ValueError, match="labelled by numbers.*dates"):
        fit(y.reset_index(drop=True), u)
    with pytest.raises(ValueError, match="'u' has 49 rows and 'y' has 50"):
        fit(y.values, u.a.values[1:])


def test_bad_values_are_named():
    y, u = dated(50)
    with pytest.raises(ValueError, match="'b' holds an infinite value.*2020-01-08"):
        fit(y, u.assign(b=u.b.mask(u.index >= "2020-01-08", np.inf)))
    with pytest.raises(ValueError, match=r"'a' holds text \(n/a\).*2020-01-03"):
        fit(y, u.assign(a=u.a.astype(object).mask(u.index == "2020-01-03", "n/a")))
    with pytest.raises(ValueError, match="'y' is empty"):
        fit(y[:0], u)
    with pytest.raises(ValueError, match="'y' is empty"):
        fit(y * np.nan, u)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": -1}, "lags must be"),
        ({"lags": [1, 2.5]}, "lags must be"),
        ({"lags": {"c": 3}}, "lags names 'c'"),
        ({"lags": 10**9}, "lags stop at"),
        ({"lags": 60, "initial": "nw"}, "only 0 rows can be used"),
        ({"noise": "pink"}, "noise must be"),
        ({"trend": "t"}, "trend must be"),
        ({"engine": "fast"}, "engine must be"),
        ({"exog": np.ones(50)}, "'x' is constant"),
        ({"exog": np.arange(50), "trend": "ct"}, "'x' is a linear combination"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(*dated(50), **options)


def test_small_and_clean_records():
    y, u = record()
    assert_allclose(taps(fit(*record(g=[2.0]), 0)), 2, atol=0.01)
    short = fit(y[:12], u[:12])
    assert np.isfinite(short.get_impulse_response().sd).all() and "FIR Results" in short.summary().as_text()
    exact = fit(respond(u, G[:21]), u)
    assert_allclose(exact.get_impulse_response().estimate[0], G[:21], atol=1e-5)
    assert np.isfinite(exact.get_impulse_response().sd).all() and "FIR Results" in exact.summary().as_text()


def test_inputs_that_cannot_be_told_apart():
    y, u = dated()
    with pytest.raises(ValueError, match="'b' is constant"):
        fit(y, u.assign(b=0.1).b)
    with pytest.warns(UserWarning, match="'a' and 'c' are identical"):
        res = fit(y, u.assign(c=u.a))
    assert res.get_gain().estimate.sel(input=["a", "c"]).sum() == pytest.approx(1, abs=0.03)


def test_unknown_input_is_never_a_silent_zero():
    y, u = dated()
    u = u + 10
    u.iloc[200, 0] = np.nan
    res = fit(y, u[50:])
    assert_allclose(taps(res)[0], G[:21], atol=0.012)
    assert "left out for unknown a" in res.summary().as_text()


def test_the_callers_arrays_are_not_kept():
    y, u = record()
    res = fit(y, u)
    before = res.forecast(3, inputs=0.0)
    y[:], u[:] = 0, 0
    assert_allclose(res.forecast(3, inputs=0.0), before)
