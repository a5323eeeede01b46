"""Series at different rates: `between` and `aggregate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import respond, taps

import ssmikf

DAYS = pd.date_range("2018-01-01", "2020-12-31")


def fit(y, u, lags=20, **options):
    return ssmikf.FIR(y, u, lags, **{"kernel": "tc", "noise": "white"} | options).fit()


def white(index, seed=0, name="u"):
    return pd.Series(np.random.default_rng(seed).standard_normal(len(index)), index, name=name)


def output(*inputs):
    return (respond(sum(inputs).values) + 0.05 * white(inputs[0].index, 99)).rename("y")


RAIN = white(DAYS, 1, "rain")
MONTHLY = 300 + 100 * white(pd.date_range("2018-01-01", periods=36, freq="MS"), 2, "pump")
HELD = MONTHLY.reindex(DAYS, method="ffill")
SPREAD = HELD / DAYS.days_in_month
CHANGES = white(DAYS, 3, "pump").iloc[np.unique(np.append(0, np.random.default_rng(0).integers(0, 1000, 40)))]
RESTAMPED = {
    "starts": lambda series: series,
    "ends": lambda series: series.set_axis(series.index.shift(1) - pd.Timedelta(days=1)),
    "middles": lambda series: series.set_axis(series.index + pd.Timedelta(days=14)),
    "periods": lambda series: series.to_period(),
    "shuffled": lambda series: series.sample(frac=1, random_state=0),
    "in a wide table": lambda series: series.reindex(DAYS),
}


@pytest.mark.parametrize("beside", [{}, {"rain": RAIN}], ids=["alone", "beside a daily input"])
@pytest.mark.parametrize(
    "pump",
    [
        *(restamp(MONTHLY) for restamp in RESTAMPED.values()),
        CHANGES,
        CHANGES.set_axis(CHANGES.index + pd.to_timedelta(np.arange(len(CHANGES)) * 37, "min")),
        RAIN[::2],
        RAIN[RAIN > -0.1] ** 2,
        (RAIN > 0)[(RAIN > 0).astype(int).diff() != 0],
    ],
    ids=[*RESTAMPED, "on change", "at odd hours", "every other day", "wet days", "a busy switch"],
)
def test_a_coarser_input_is_never_filled_as_gaps(pump, beside):
    with pytest.raises(ValueError, match=r"between=\{'pump'"):
        ssmikf.FIR(output(RAIN), beside | {"pump": pump})


def test_true_gaps_are_still_filled():
    u = RAIN.mask(white(DAYS, 5) > 0.3)
    ssmikf.FIR(output(RAIN), u)
    ssmikf.FIR(output(RAIN), RAIN.mask(DAYS.month > 3))
    ssmikf.FIR(output(RAIN), u.mask(white(DAYS, 6) > 0), between="unknown")


@pytest.mark.parametrize("restamp", RESTAMPED)
@pytest.mark.parametrize(("rule", "daily"), [("hold", HELD), ("spread", SPREAD)], ids=["hold", "spread"])
def test_monthly_values_cover_their_months(rule, daily, restamp):
    y = output(RAIN, daily)
    res = fit(y, {"rain": RAIN, "pump": RESTAMPED[restamp](MONTHLY)}, between={"pump": rule})
    assert_allclose(taps(res), taps(fit(y, {"rain": RAIN, "pump": daily})), atol=1e-6)
    assert_allclose(res.get_gain().estimate, 1, atol=0.03)


LOGS = {
    "hold": CHANGES.reindex(DAYS).ffill(),
    "zero": CHANGES.reindex(DAYS).fillna(0),
    "linear": CHANGES.reindex(DAYS).interpolate(limit_area="inside"),
}


@pytest.mark.parametrize("rule", LOGS)
def test_a_log_and_its_later_entries(rule, tmp_path):
    daily = LOGS[rule]
    y = output(daily.fillna(0))
    expected = taps(fit(y, daily))
    assert_allclose(taps(fit(y, CHANGES, between=rule)), expected, atol=1e-6)
    assert_allclose(taps(fit(y.values, CHANGES.reindex(DAYS).values, between=rule)), expected, atol=1e-6)

    fit(y[:700], CHANGES[: DAYS[699]], between=rule).save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    later = CHANGES[DAYS[700] :]
    assert_allclose(res.forecast(200, later, signal_only=True), y[700:900], atol=0.25)
    assert_allclose(res.append(y[700:900], later).resid[700:], 0, atol=0.25)
    assert_allclose(res.get_response(later).estimate[30:100], y[later.index[0] :][30:100], atol=0.25)
    if rule != "linear":
        assert_allclose(res.forecast(3, later[:0]), res.forecast(3, daily.iloc[699] * (rule == "hold")))


def test_later_totals():
    y = output(SPREAD)
    res = fit(y[:"2020-10"], MONTHLY[:-2], between="spread")
    assert_allclose(res.forecast(61, MONTHLY[-2:]), y["2020-11":], atol=0.25)
    assert_allclose(res.forecast(30, MONTHLY[-2:-1]), y.loc["2020-11"], atol=0.25)
    with pytest.raises(ValueError, match="need the labels"):
        res.forecast(30, 300.0)


def test_a_monthly_series_is_not_held_past_its_last_month():
    assert "unknown pump: 366" in fit(output(HELD), MONTHLY[:24], between="hold").summary().as_text()


def test_a_change_within_a_step_counts_for_its_share():
    log = pd.Series([0.0, 4.0, 0.0], DAYS[0] + pd.to_timedelta([0, 50.75, 200.25], "D"))
    daily = pd.Series(np.select([np.isin(np.arange(1096), [50, 200]), (DAYS[50] < DAYS) & (DAYS[200] > DAYS)], [1, 4]))
    y = output(daily.set_axis(DAYS))
    assert_allclose(taps(fit(y, log, between="hold")), taps(fit(y, daily.values)), atol=1e-6)


def test_a_code_in_a_log_is_unknown_and_not_zero():
    y = output(LOGS["zero"])
    coded = CHANGES.mask(CHANGES.index == CHANGES.index[9], -9999)
    expected = fit(y, LOGS["zero"].mask(CHANGES.index[9] == DAYS))
    assert_allclose(taps(fit(y, coded, between="zero", missing=-9999)), taps(expected))


MONTHS = pd.date_range("1960-01-01", periods=732, freq="MS")
SHORT = np.array([1.0, 0.6, 0.3, 0.1])


def totals(u, freq, how="sum", sd=0.05):
    y = pd.Series(5 + respond(u.values, SHORT), u.index, name="y").resample(freq).agg(how)
    return y + sd * white(y.index, 7).values


@pytest.mark.parametrize("how", ["sum", "mean"])
@pytest.mark.parametrize("stamp", ["QS", "QE", "QS-DEC", "QE-NOV", "BQE", "periods", "last months", "wide"])
def test_quarters_need_no_stamp_convention(stamp, how):
    u = white(MONTHS)
    y = totals(u, stamp if stamp.isupper() and stamp != "BQE" else "QS", how)
    y = {"periods": y.to_period(), "last months": y.shift(2, "MS"), "BQE": y.shift(1, "BQE")}.get(stamp, y)
    res = fit(y[:-4].reindex(MONTHS[:-12]) if stamp == "wide" else y[:-4], u[:-12], 8, aggregate=how)
    assert_allclose(taps(res)[0, :4], SHORT, atol=0.05)
    assert res.resid.index.equals(y.index[:-4]) and res.fittedvalues.index.equals(y.index[:-4])
    forecast = res.get_forecast(3, u[-12:])
    assert forecast.predicted_mean.index.equals(y.index[-4:-1])
    assert_allclose(forecast.predicted_mean, y[-4:-1], atol=0.2)
    assert_allclose(np.ptp(forecast.conf_int(), axis=1), 0.2, rtol=0.3)


def test_totals_read_as_samples_draw_a_warning():
    u = white(MONTHS)
    with pytest.warns(UserWarning, match="aggregate='sum'"):
        ssmikf.FIR(totals(u, "QS"), u)
    with pytest.raises(ValueError, match="aggregate='sum'"):
        ssmikf.FIR(totals(u, "QE"), u)
    ssmikf.FIR(totals(u, "QS"), u, aggregate="none")
    ssmikf.FIR(output(RAIN)[::5], RAIN)


@pytest.mark.parametrize(("fine", "coarse"), [("D", "W"), ("h", "D"), ("10min", "h")])
@pytest.mark.parametrize("restamp", [lambda index: index, lambda index: pd.DatetimeIndex(index.values)])
def test_the_warning_of_totals_goes_by_the_stamps_alone(fine, coarse, restamp):
    u = white(pd.date_range("2020-01-05", periods=1000, freq=fine))
    y = totals(u, coarse)
    with pytest.warns(UserWarning, match="aggregate='sum'"):
        ssmikf.FIR(y.set_axis(restamp(y.index)), u)


@pytest.mark.parametrize(("freq", "wide"), [("W", False), ("W", True), ("MS", False)])
def test_absent_periods_are_not_added_to_the_next(freq, wide):
    u = white(pd.date_range("2000-01-03", periods=7000))
    y = totals(u, freq)
    y = y[(white(y.index, 3) > 0) | y.index.isin(y.index[[0, -1]])]
    res = fit(y.reindex(u.index) if wide else y, u, 8, aggregate="sum")
    assert res.get_gain().estimate.item() == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("fine", "coarse", "how"),
    [
        ("D", "W", "sum"),
        ("D", "W-MON", "mean"),
        ("h", "D", "sum"),
        ("h", "6h", "mean"),
        ("8h", "W", "sum"),
        ("B", "W", "sum"),
    ],
)
def test_periods_of_fixed_length(fine, coarse, how):
    u = white(pd.date_range("2020-01-02", periods=2500, freq=fine))
    res = fit(totals(u, coarse, how, 0.01), u, 8, aggregate=how)
    assert_allclose(taps(res)[0, :4], SHORT, atol=0.06)


@pytest.mark.parametrize("how", ["sum", "mean"])
@pytest.mark.parametrize("stamp", ["MS", "ME"])
def test_periods_of_unequal_length(stamp, how):
    u = 1000 + white(pd.date_range("2000-01-10", "2012-03-20"))
    y = totals(u, stamp, how, 0.01 if how == "sum" else 0.0003)
    res = fit(y[:"2010"], u[:"2010"], 8, aggregate=how)
    assert_allclose(taps(res)[0, :4], SHORT, atol=0.01)
    assert_allclose(res.forecast(12, u), y.loc["2011"], atol=0.05 if how == "sum" else 0.002)
    assert_allclose(taps(res), taps(fit(y[:"2010"], u[:"2010"], 8, aggregate=how, engine="dense")), atol=1e-4)
    assert "unknown u: 1" in res.summary().as_text()


def test_the_effects_of_unequal_sums():
    u = 3 + white(pd.date_range("2000-01-01", "2010-12-31"))
    effects = fit(totals(u, "MS"), u, 8, aggregate="sum").get_effects().estimate
    assert_allclose(effects.sel(effect=["const", "trend.extra_steps"]), [5 * 30, 5], rtol=0.01)


def test_readings_at_irregular_times():
    u = white(DAYS)
    meter = pd.Series(respond(u.values, SHORT), DAYS).cumsum()
    y = meter.iloc[np.cumsum(np.random.default_rng(0).integers(2, 9, 200))].diff()[1:]
    res = fit(y[:-5] + 0.01 * white(y.index[:-5], 1), u, 8, aggregate="sum")
    assert_allclose(taps(res)[0, :4], SHORT, atol=0.02)
    assert res.resid.index.equals(y.index[:-5])


@pytest.mark.parametrize(("index", "freq"), [(MONTHS, "QS"), (pd.date_range("2000", "2011-12-31"), "MS")])
def test_the_default_finds_the_gain_of_totals(index, freq):
    u = white(index)
    y = totals(u, freq)
    res = ssmikf.FIR(y[:-2], u, aggregate="sum").fit()
    assert res.get_gain().estimate.item() == pytest.approx(2, abs=0.03) and res.checks.empty
    assert_allclose(res.get_forecast(2).summary_frame()["mean"], y[-2:], atol=0.2)


def test_stamps_that_could_be_either_end_draw_a_warning():
    u = white(pd.date_range("2020-01-01", periods=600, freq="h"))
    with pytest.warns(UserWarning, match="taken to cover 2020-01-02 00:00:00 to 2020-01-02 05:00:00"):
        ssmikf.FIR(totals(u, "6h")[4:-4], u, aggregate="sum")


@pytest.mark.parametrize(("fine", "coarse"), [("D", "W"), ("MS", "QS-FEB")])
def test_dropping_partial_periods_does_not_turn_the_usual_convention_round(fine, coarse):
    u = white(pd.date_range("1990-04-01", periods=600, freq=fine)[3:])
    with pytest.warns(UserWarning, match="do not say where"):
        res = fit(totals(u, coarse)[1:-1], u, 8, aggregate="sum")
    assert res.get_gain().estimate.item() == pytest.approx(2, abs=0.02)


def test_another_record_keeps_the_models_periods():
    u = white(pd.date_range("2020-01-01", periods=600, freq="h"))
    y = totals(u, "6h").shift(5, "h")
    assert_allclose(fit(y, u, 8, aggregate="sum").apply(y[40:44], u).resid, 0, atol=0.2)


def test_arrays_of_periods():
    u = white(MONTHS)
    y = totals(u, "QS")
    expected = fit(y[:-2], u[:-6], 8, aggregate="sum")
    res = fit(y.values[:-2], u.values[:-6], 8, aggregate="sum")
    assert_allclose(taps(res), taps(expected))
    assert_allclose(res.forecast(2, u.values[-6:]), expected.forecast(2, u))
    assert_allclose(res.append(y.values[-2:], u.values[-6:]).resid, expected.append(y[-2:], u).resid)


def test_everything_comes_by_period(tmp_path):
    u = white(MONTHS)
    y = totals(u, "QS")
    exog = {"monthly": white(MONTHS, 3), "quarterly": white(y.index, 4)}
    y = y + 2 * exog["monthly"].resample("QS").sum() - exog["quarterly"]
    past = {name: each[:"2018"] for name, each in exog.items()}
    fit(y[:"2018"], u[:"2018"], 8, exog=past, aggregate="sum").save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    assert_allclose(res.get_effects().estimate, [15, 2, -1], atol=0.02)
    for ours, expected in (
        (res.forecast("2019", u, exog=exog), y.loc["2019"]),
        (res.predict("2000", "2001-04"), y["2000":"2001-04"]),
        (res.simulate(4, anchor="end", inputs=u, exog=exog), y.loc["2019"]),
        (res.extend(y["2019":], u, exog).fittedvalues, y["2019":]),
        (res.append(y["2019":], u, exog).fittedvalues[1:], y[1:]),
        (res.apply(y["2010":], u, exog).fittedvalues, y["2010":]),
        (res.get_response(u, exog).estimate.to_pandas()[1:], y[1:]),
        (res.get_components().estimate.sum("component").to_pandas(), y[:"2018"]),
    ):
        assert ours.index.equals(expected.index)
        assert_allclose(ours, expected, atol=0.25)
    assert res.plot() and "FIR Results" in res.summary().as_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": "ffill"}, "between must be"),
        ({"between": {"pump": "hold"}}, "between names 'pump'"),
        ({"aggregate": "max"}, "aggregate must be"),
        ({"aggregate": "sum"}, "coarser than the inputs"),
        ({"aggregate": "sum", "family": "poisson"}, "aggregate needs"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(output(RAIN), RAIN, **options)
