"""Panels: units that share a response."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from scipy import linalg, signal

import ssmikf
from ssmikf import FIR
from ssmikf.cli import main

G = 0.4 * 0.6 ** np.arange(40)


def panel(seed=0, units=40, rows=20, sd=0.3, colour=0.0):
    """The units' levels follow those of their inputs, and each record is cut from a longer run."""
    rng = np.random.default_rng(seed)
    levels = rng.standard_normal((units, 1))
    u = levels + signal.lfilter([0.7], [1, -0.7], rng.standard_normal((units, rows + 50)))
    y = signal.lfilter(G, [1], u) + 5 * levels + signal.lfilter([sd], [1, -colour], rng.standard_normal(u.shape))
    index = pd.MultiIndex.from_product([range(units), pd.date_range("2020", periods=rows)], names=["unit", "day"])
    return pd.DataFrame({"y": y[:, -rows:].ravel(), "u": u[:, -rows:].ravel()}, index)


def design(data, lags):
    columns = [data.u.groupby("unit").shift(lag, fill_value=0) for lag in range(lags)]
    return np.column_stack(columns), pd.get_dummies(data.index.get_level_values("unit")).to_numpy(float)


@pytest.mark.parametrize("noise", [0, 1])
def test_a_panel_is_the_dense_formula_with_an_indicator_for_each_unit(noise):
    data = panel(units=8).drop([(2, "2020-01-20"), (3, "2020-01-20")])
    res = FIR(data.y, data.u, 5, groups="unit", kernel="tc", noise=noise, initial="pw").smooth(
        [3.0, 0.4, 1e9, 2.0, 0.5][: 3 + 2 * noise]
    )
    lagged, units = design(data, 6)
    kernel = ssmikf.kernels.TC().matrix(6, beta=0.4)
    kernel *= 3 / np.trace(kernel) / np.append(lagged[0], lagged[:, 0]).var()
    days = data.groupby("unit").cumcount().to_numpy()
    coloured = noise * 2 * np.exp(-0.5 * np.abs(days[:, None] - days)) * (units @ units.T)
    covariance = lagged @ kernel @ lagged.T + np.eye(len(data)) + coloured
    inverse = linalg.inv(covariance)
    projected = inverse - inverse @ units @ linalg.solve(units.T @ inverse @ units, units.T @ inverse)
    dof = len(data) - 8
    scale = data.y @ projected @ data.y / dof
    logdet = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(units.T @ inverse @ units)[1]
    assert res.llf == pytest.approx(-(dof * (np.log(2 * np.pi * scale) + 1) + logdet) / 2, abs=1e-3)
    band = res.get_impulse_response(conditional=True).isel(input=0)
    link = kernel @ lagged.T
    assert_allclose(band.estimate, link @ projected @ data.y, atol=1e-5)
    assert_allclose(band.sd**2, scale * np.diag(kernel - link @ projected @ link.T), rtol=1e-3)


def test_counts_have_the_glm_with_an_indicator_for_each_unit():
    data = panel(units=10)
    counts = pd.Series(np.random.default_rng(0).poisson(np.exp(2 + 0.3 * data.u)), data.index)
    res = FIR(counts, data.u, 1, groups=0, kernel="di", noise=0, initial="pw", family="poisson").smooth([1e4, 0.1, 1e3])
    glm = sm.GLM(counts.values, np.hstack(design(data, 2)), sm.families.Poisson()).fit()
    assert_allclose(res.impulse_responses(1), glm.params[:2], atol=1e-4)
    assert_allclose(res.fittedvalues, glm.fittedvalues, rtol=1e-3)


@pytest.mark.parametrize(("sd", "colour"), [(0.02, 0.0), (0.5, 0.6)])
def test_the_default_covers_the_gain(sd, colour):
    errors = []
    for seed in range(8):
        data = panel(seed, 100, sd=sd, colour=colour)
        res = FIR(data.y, data.u, groups="unit").fit()
        errors.append(((res.get_gain().estimate - 1) / res.get_gain().sd).item())
        assert ("noise.ratio" in res.model.param_names or not colour) and res.get_gain().sd < sd / 2
    assert np.sqrt(np.mean(np.square(errors))) < 1.8


def test_a_panel_tests_its_input_and_clusters_by_unit():
    data = panel(9, 100)
    res = FIR(data.y, data.u, 8, groups="unit").fit(cov_type="cluster")
    assert res.test_input("u").pvalue < 1e-6 and "100 clusters" in res.summary().as_text()
    assert res.get_gain().sd.item() == pytest.approx(res.model.fit().get_gain().sd.item(), rel=0.3)


def test_results_depend_on_neither_order_nor_labels_nor_units():
    data = panel()
    expected = FIR(data.y, data.u, groups="unit").fit()
    shuffled = data.sample(frac=1, random_state=0)
    long = data.reset_index()
    by_day = long.sort_values(["day", "unit"], ignore_index=True)
    dated = shuffled.reset_index("unit")
    for y, u, groups in [
        (shuffled.y.swaplevel(), data.u, "unit"),
        (long.y.values, long.u.values, long.unit.values),
        (by_day.y, by_day.u[::-1], by_day.unit),
        (dated.y, dated.u, dated.unit),
    ]:
        res = FIR(1e4 * y + 1e6, 1e4 * u - 7, groups=groups).fit()
        assert_allclose(res.impulse_responses(8), expected.impulse_responses(8), atol=1e-3)
        assert np.std(1e4 * y + 1e6 - res.fittedvalues) < 0.35e4


def test_a_panel_forecasts_and_is_saved_and_shown(tmp_path):
    data = panel(1, sd=0.05, rows=24)
    past = data[data.index.get_level_values("day") <= "2020-01-20"]
    res = FIR(past.y, past.u, groups="unit").fit()
    res.save(tmp_path / "fit.nc")
    again = ssmikf.load(tmp_path / "fit.nc")
    forecast = again.get_forecast(4, data.u)
    errors = (data.y - forecast.predicted_mean).dropna()
    assert len(errors) == 160 and errors.std() < 0.07 and 0.8 < (errors / forecast.se_mean).std() < 1.2
    assert_allclose(res.forecast(4, data.u), forecast.predicted_mean, atol=1e-6)
    levels = again.get_levels()
    assert np.corrcoef(levels.estimate, past.y.groupby("unit").mean())[0, 1] > 0.99 and levels.sd.max() < 0.1
    assert_allclose(again.get_components().estimate.sum("component"), past.y, atol=1e-5)
    assert "Units: 40" in again.summary().as_text() and again.plot().axes and again.simulate(2, 0.0, anchor="end").size
    plt.close("all")
    with pytest.raises(ValueError, match="'u' is not known far enough"):
        res.forecast(2)


def test_several_outputs_a_shared_input_and_gaps():
    data = panel(2)
    rng = np.random.default_rng(0)
    shock = pd.Series(rng.standard_normal(25), pd.date_range("2019-12-27", periods=25))
    outputs = pd.DataFrame({"y": data.y + 2 * shock.shift().reindex(data.index, level="day"), "z": -data.y})
    res = FIR(outputs, {"u": data.u.mask(rng.random(800) < 0.02), "shock": shock}, groups="unit").fit()
    assert_allclose(res.get_gain().estimate, [[1, 2], [-1, 0]], atol=0.15)
    assert res.forecast(1, 0.0).shape == (40, 2) and "Units" in res.summary().as_text()
    assert res.plot().axes and res.plot_residuals().axes and list(res.checks.columns[:2]) == ["output", "input"]
    plt.close("all")


def test_trials_share_each_channels_response():
    data = panel(3, 12).to_xarray().rename(unit="trial", day="time")
    outputs = xr.concat([data.y, 3 - 2 * data.y], "channel")
    fits = ssmikf.fit_many(outputs, data.u, 10, groups="trial")
    alone = FIR(data.y.to_series(), data.u.to_series(), 10, groups="trial").fit().get_impulse_response()
    assert_allclose(fits.estimate, [alone.estimate, -2 * alone.estimate], atol=2e-3)
    assert (ssmikf.fit_many(outputs, data.u.values[0], 3, groups="trial").status == "ok").all()


def test_the_command_takes_groups(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = panel()
    data.assign(y=data.y.mask(data.index.get_level_values("day") > "2020-01-18")).to_csv("long.csv")
    options = "--output y --input u --groups unit --save fit.nc --backtest -2"
    assert main(["fit", "long.csv", *options.split()]) == 0
    printed = capsys.readouterr().out
    assert "Units: 40" in printed and "coverage" in printed
    for files in [], ["long.csv"]:
        assert main(["predict", "fit.nc", *files, "--steps", "2", "--table", "out.csv"]) == 0
        table = pd.read_csv("out.csv", index_col=["unit", "day"], parse_dates=["day"])
        assert len(table) == 80 and (table.estimate - data.y).std() < 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "firm"}, "level of endog's MultiIndex"),
        ({"groups": [1, 2]}, "2 labels"),
        ({"exog": np.arange(800) // 20}, "constant in each unit"),
        ({"inputs": np.arange(800) // 20}, "constant in each unit"),
        ({"aggregate": "sum"}, "does not go with aggregate"),
        ({"family": "t"}, "with groups, family"),
    ],
)
def test_what_a_panel_refuses(options, message):
    data = panel()
    with pytest.raises(ValueError, match=message):
        FIR(data.y, **{"inputs": data.u, "groups": "unit"} | options)


def split(data, days=15):
    early = data.groupby("unit").cumcount() < days
    return data[early], data[~early]


@pytest.mark.parametrize("labelled", [True, False])
def test_append_gives_the_fit_of_all_rows_at_the_same_hyperparameters(labelled):
    data = panel(units=12)
    early, late = split(data)
    early, late = early.drop(11), pd.concat([early.loc[[11]], late])
    options = {"lags": 6, "kernel": "tc", "noise": 0, "initial": "pw"}
    if labelled:
        res = FIR(early.y, early.u, groups="unit", **options).fit()
        longer = res.append(late.y.swaplevel(), late.u)
    else:
        late = late.sort_index()
        res = FIR(early.y.values, early.u.values, groups=early.index.get_level_values(0), **options).fit()
        longer = res.append(late.y.values, late.u.values, groups=late.index.get_level_values(0))
    whole = FIR(data.y, data.u, groups="unit", **options).smooth(np.asarray(res.params))
    assert_allclose(longer.llf, whole.llf)
    assert_allclose(longer.forecast(2, 1.0), whole.forecast(2, 1.0), atol=1e-6)
    assert len(longer.resid) == len(data)


def test_new_rows_are_refused_if_they_repeat_or_lack_inputs():
    early, late = split(panel(units=6))
    res = FIR(early.y, early.u, 3, groups="unit", kernel="tc", noise=0).fit()
    for message, call in {
        "already": lambda: res.append(early.y, early.u),
        "'u' is not known": lambda: res.append(late.y),
        "groups=": lambda: res.append(late.y.values, late.u.values),
        "need inputs": lambda: res.apply(late.y),
        "resample": lambda: res.apply(early.y[::3], early.u[::3]),
        "use append": lambda: res.apply(late.y, late.u).forecast(1, 0.0),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_apply_keeps_the_response_and_gives_each_unit_a_constant(tmp_path):
    data = panel(units=10)
    other = panel(1, units=4, rows=12).rename(lambda day: day - pd.Timedelta(days=900), level="day")
    res = FIR(data.y, data.u, 5, groups="unit", kernel="tc", noise=0, initial="pw").fit()
    applied = res.apply(other.y, other.u)
    left = other.y - design(other, 6)[0] @ res.impulse_responses(5).to_numpy()
    assert_allclose(applied.resid, left - left.groupby("unit").transform("mean"), atol=1e-5)
    both = pd.concat([data, other.rename(lambda unit: unit + 10, level="unit")])
    joint = FIR(both.y, both.u, 5, groups="unit", kernel="tc", noise=0, initial="pw").smooth(res.params)
    assert applied.llf == pytest.approx(joint.llf - res.llf, abs=1)
    applied.save(tmp_path / "applied.nc")
    assert_allclose(ssmikf.load(tmp_path / "applied.nc").resid, applied.resid, atol=1e-8)
    assert "Units" in str(applied.summary()) and applied.plot().axes
    plt.close("all")
    assert res.apply(other.y, other.u, refit=True).nobs == 48


def test_a_backtest_is_the_forecast_of_a_fit_to_the_earlier_rows():
    data = panel(units=30, colour=0.6)
    early, late = split(data, 16)
    scores = FIR(data.y, data.u, groups="unit").fit().backtest("2020-01-17", 2)
    expected = FIR(early.y, data.u, groups="unit").fit().get_forecast(2)
    first = scores.isel(origin=0).transpose("unit", "step")
    assert_allclose(first.estimate.values.ravel(), expected.predicted_mean, atol=0.01)
    assert_allclose(first.sd.values.ravel(), expected.se_mean, rtol=0.02)
    assert scores.sizes == {"origin": 4, "step": 2, "unit": 30} and (scores.coverage > 0.87).all()


@pytest.mark.parametrize("seed", range(2))
def test_the_checks_find_each_fault_and_none_in_a_clean_panel(seed):
    data = panel(seed, units=100)
    shock = pd.Series(np.random.default_rng(seed + 9).standard_normal(len(data)), data.index)
    led = data.u + 0.5 * shock.groupby("unit").shift(fill_value=0)

    def found(y, u=data.u, lags=12):
        return set(FIR(y, u, lags, groups="unit", kernel="tc", noise=0).fit().checks.check)

    assert found(data.y) == set()
    assert "window" in found(data.y, lags=1)
    assert found(0.5 * led + shock, led) == {"feedback"}
    assert "nonlinear" in found(np.tanh(data.u) + 0.1 * shock)
    with pytest.warns(UserWarning, match="not act linearly"):
        assert "linearly" in str(FIR(np.tanh(data.u) + 0.1 * shock, data.u, groups="unit").fit().summary())


def test_default_bands_allow_for_units_of_different_sizes():
    rng = np.random.default_rng(0)
    units = np.arange(150).repeat(12)
    sizes = rng.lognormal(0, 0.6, 150)[units]
    u, noise = sizes * rng.standard_normal((2, len(units)))
    res = FIR(u + noise, u, 0, groups=units, kernel="tc", noise=0).fit()
    white = sm.OLS(u + noise, np.column_stack([u, np.eye(150)[units]])).fit()
    assert white.HC3_se[0] > 1.5 * white.bse[0]
    assert res.get_gain().sd.item() == pytest.approx(white.HC3_se[0], rel=0.15)
    assert res.checks.check.tolist() == ["variance"]
