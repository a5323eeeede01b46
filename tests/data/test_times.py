"""Stamps of every kind, and limits."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from simulated import dated, record, taps

import ssmikf


def fit(y, u, lags=10, **options):
    return ssmikf.FIR(y, u, lags, kernel="tc", noise="white", **options).fit()


def arrow(values):
    return pd.Index(pd.arrays.ArrowExtensionArray(pa.array(values)))


def calendar(start, freq, name):
    return xr.date_range(start, periods=405, freq=freq, calendar=name, use_cftime=True)


HOURS = pd.date_range("2021-10-25", periods=405, freq="h", tz="Europe/Paris")
DAYS = pd.date_range("2021-01-01", periods=405)
STAMPS = {
    "four centuries": pd.date_range("1600-01-01", periods=405, freq="YS", unit="s"),
    "four centuries of nanoseconds": pd.date_range("1700-01-01", periods=405, freq="365D", unit="us").as_unit("ns"),
    "centuries by the hour": pd.date_range("1600-01-01", periods=405, freq="9001h", unit="us"),
    **{freq: pd.date_range("1990-01-01", periods=405, freq=freq) for freq in ("BME", "BMS")},
    "BQE": pd.date_range("1900-01-01", periods=405, freq="BQE"),
    "days without leap years": calendar("2000-01-01", "D", "noleap"),
    "hours of a 360-day year": calendar("0001-02-25", "6h", "360_day"),
    "months of a 360-day year": calendar("0850-01-01", "MS", "360_day"),
    "month ends without leap years": calendar("1850-01-01", "ME", "noleap"),
}
CASES = {name: (index, index) for name, index in STAMPS.items()} | {
    "Arrow stamps": (arrow(HOURS), HOURS),
    "Arrow dates": (arrow(DAYS.date), DAYS),
    "Arrow durations": (arrow(DAYS - DAYS[0]), DAYS - DAYS[0]),
    "Arrow integers": (arrow(np.arange(405)), pd.RangeIndex(405)),
    "text across a clock change": (HOURS.map(pd.Timestamp.isoformat), HOURS),
    "text of days across a clock change": (DAYS.tz_localize("CET").astype(str), DAYS.tz_localize("CET")),
}


@pytest.mark.parametrize("kind", CASES)
def test_gaps_stay_open_and_labels_stay_put(kind, tmp_path):
    index, labels = CASES[kind]
    y, u = record(405)
    present = np.flatnonzero((np.arange(400) % 7 != 3) | (np.arange(400) > 390))
    known = np.delete(np.arange(405), [100, 101])
    fit(pd.Series(y, index).iloc[present], pd.Series(u, index).iloc[known]).save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    expected = fit(pd.Series(y).iloc[present], pd.Series(u).iloc[known])
    assert_allclose(taps(res), taps(expected))
    assert list(res.resid.index) == list(labels[present])
    assert list(res.forecast(5).index) == list(labels[400:])
    assert_allclose(res.predict(res.resid.index[9]).iloc[0], expected.predict(present[9]).iloc[0])
    assert_allclose(taps(res.append(pd.Series(y, index).iloc[400:])), taps(expected.append(y[400:])))
    assert "FIR Results" in res.summary().as_text()


@pytest.mark.parametrize("offset", ["1h", "30D", "2191D", "-30D"])
@pytest.mark.parametrize("series", ["y", "u", "yu"])
def test_a_stray_stamp_is_named(series, offset):
    stamps = pd.date_range("2020-01-01", periods=200, freq="s")
    stray = stamps[-1] + pd.Timedelta(offset)
    bad = stamps[:-1].append(pd.DatetimeIndex([stray]))
    y, u = (pd.Series(values, bad if name in series else stamps) for name, values in zip("yu", record(200)))
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"stamped {stray}"):
        ssmikf.FIR(y, u)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_a_model_calendar_is_drawn():
    y, u = (pd.Series(values, STAMPS["days without leap years"]) for values in record(405))
    assert fit(y, u).plot_fit().axes[0].lines[0].get_xdata()[365] == 2001


def test_a_stray_stamp_in_later_data_is_named():
    stamps = pd.date_range("2020-01-01", periods=200, freq="s")
    y, u = (pd.Series(values, stamps) for values in record(200))
    with pytest.raises(ValueError, match="stamped 2025"):
        fit(y[:-1], u).append(y[-1:].shift(2000, "D"))


def test_a_long_pause_is_no_stray_stamp():
    rows = np.append(np.arange(200), 3000 + np.arange(200))
    y, u = (pd.Series(values).iloc[rows] for values in record(3200))
    gain = fit(y, u, 20).get_gain()
    assert gain.estimate.item() == pytest.approx(1, abs=0.03) and gain.sd.item() < 0.02


@pytest.mark.parametrize(
    ("freq", "lags", "last"),
    [
        ("D", "30D", 30),
        ("6h", pd.Timedelta(days=2), 8),
        ("10ms", "0.3s", 30),
        ("W", "30D", 4),
        ("MS", "365D", 12),
        ("ME", "2 years", 24),
        ("B", "14D", 10),
        ("h", {"u": np.timedelta64(150, "m")}, 2),
    ],
)
def test_lags_as_a_duration(freq, lags, last):
    y, u = (pd.Series(values, pd.date_range("2000", periods=400, freq=freq)) for values in record())
    assert ssmikf.FIR(y, u, lags, kernel="tc", noise=0).lags == {"u": range(last + 1)}


def test_a_duration_needs_times():
    with pytest.raises(ValueError, match="must be labelled by dates"):
        ssmikf.FIR(*record(), "30D")
    for lags in "30", "-3D", "soon":
        with pytest.raises(ValueError, match="lags must be"):
            ssmikf.FIR(*dated(), lags)


def test_the_history_is_not_taken_for_the_future():
    y, u = record(405)
    res = fit(y[:400], u[:400])
    for history in u[:400], u[:403], u[350:400]:
        with pytest.raises(ValueError, match="repeat the history"):
            res.forecast(5, inputs=history)
    assert_allclose(res.forecast(5, inputs=u), res.forecast(5, inputs=u[400:]))
    assert_allclose(res.forecast(5, inputs=u[::-1][:400]), res.forecast(5, inputs=u[::-1][:5]))


def test_errors_name_the_real_cause():
    y, u = record()
    for endog, inputs in (y[None], u), (y, u[None]), (y[None], u[None]), ([list(y)], u):
        with pytest.raises(ValueError, match=r"shape \(1, 400\).*transpose"):
            ssmikf.FIR(endog, inputs)
    with pytest.raises(ValueError, match="transpose"):
        ssmikf.FIR(y, np.array([u, u**2]))
    with pytest.raises(ValueError, match="no exog.*inputs="):
        fit(y, u).forecast(5, exog=u[:5])


def test_limits():
    y, u = record(100)
    with pytest.raises(ValueError, match="5,000 inputs and only 100 rows"):
        ssmikf.FIR(y, pd.DataFrame(np.random.default_rng(0).standard_normal((100, 5000))))
    res = fit(y, u)
    for call in (
        lambda: res.forecast(10**9, 0.0),
        lambda: res.predict(0, 10**9, inputs=0.0),
        lambda: res.simulate(10**9, inputs=0.0),
        lambda: ssmikf.Smoother(y).fit().forecast(10**9),
        lambda: fit(np.rint(np.exp(y)), u, family="poisson").forecast(10**9, 0.0),
    ):
        with pytest.raises(ValueError, match="a forecast stops at 20,000,000 steps"):
            call()
