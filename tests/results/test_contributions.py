"""Contributions and their totals, backtests, formulas and R²."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg
from simulated import dated, lagged

import ssmikf
from ssmikf import FIR, Additive
from ssmikf.terms import AR, Lags

PLAIN = {"kernel": "tc", "noise": 0}
Y, U = dated(120, ar=0.5)
U = U + [4, 2]
COUNTS = pd.Series(np.random.default_rng(0).poisson(np.exp(Y - 1)), Y.index, name="y")


def test_totals_and_their_bands_are_those_of_the_dense_formula():
    model = FIR(Y, U, 4, trend="level", initial="nw", **PLAIN)
    res = model.smooth([20, 0.4, 10, 0.5, 0.3])
    found = res.get_components(conditional=True, baseline={"a": 0, "b": 1}, totals=4).isel(period=slice(1, None))
    rows = np.arange(116)
    designs = [lagged(U[name].values - level, range(5))[4:] for name, level in [("a", 0), ("b", 1)]]
    covs = [each @ prior @ each.T for each, prior in zip(designs, model.prior_covariance(res.params).values())]
    covs += [1e7 + 0.3 * np.minimum.outer(rows, rows), np.eye(116)]
    sums = np.kron(np.eye(29), np.ones(4))
    for name, cov in zip(["a", "b", "trend", "noise"], covs):
        gain = linalg.solve(sum(covs), cov).T
        part = found.sel(component=name)
        assert_allclose(part.estimate, sums @ gain @ Y[4:], atol=1e-4)
        sd = np.sqrt(res.scale * np.diag(sums @ (cov - gain @ cov) @ sums.T))
        assert_allclose(part.sd, sd, 1e-3 if name in U else 0.08)


@pytest.mark.parametrize(
    "model",
    [
        lambda: FIR(Y, U, 4, **PLAIN),
        lambda: FIR(Y, U, 4, trend="n", **PLAIN),
        lambda: FIR(COUNTS, U, 4, family="poisson", **PLAIN),
        lambda: Additive(Y, [Lags(U.a, 4, "tc"), Lags(U.b, 4, "tc")]),
        lambda: FIR(pd.DataFrame({"y": Y, "z": COUNTS}), U, 4, correlated=True, **PLAIN),
    ],
)
def test_a_part_is_the_response_to_the_input_less_its_baseline(model):
    res = model().fit()
    parts = res.get_components(conditional=True, baseline=1).estimate
    expected = res.get_impulse_response().estimate.sel(input="a").values @ lagged(U.a.values - 1, range(5)).T
    assert_allclose(parts.sel(component="a")[..., 4:], expected[..., 4:], atol=1e-8)
    whole = res.get_components(conditional=True).estimate.sum("component")
    assert_allclose(parts.sum("component"), whole, atol=1e-8)


@pytest.mark.parametrize("nonlinear", ["input", "surface"])
def test_a_baseline_goes_through_the_inputs_curve(nonlinear):
    u, e = np.random.default_rng(0).standard_normal((2, 200))
    res = FIR(u**2 + 0.05 * e, u, 0, nonlinear=nonlinear, kernel="di", noise=0).fit()
    parts = res.get_components(conditional=True, baseline=1).estimate.drop_sel(component=["trend", "noise"])
    assert_allclose(parts.sum("component"), u**2 - 1, atol=0.3)


def test_summed_periods_of_unequal_length_count_every_step():
    y, u = (each.to_period("D") for each in dated(731))
    res = FIR(y.groupby(y.index.asfreq("M")).sum(), u + 3, 2, aggregate="sum", **PLAIN).fit()
    part = res.get_components(baseline=0, totals="Y").estimate.sel(component="a")
    assert part[1] == pytest.approx(np.convolve(u.a + 3, res.impulse_responses(2))[366:731].sum())


def test_default_totals_have_the_gains_band():
    res = FIR(Y, U).fit()
    total = res.get_components(baseline=-1e4, totals="all").sel(component="a") / (120 * 1e4)
    gain = res.get_gain().sel(input="a")
    assert total.estimate.item() == pytest.approx(gain.estimate.item(), rel=1e-3)
    assert (total.upper - total.lower).item() > 0.99 * (gain.upper - gain.lower).item()
    for options, message in [
        ({"baseline": {"c": 0}}, "an input in baseline"),
        ({"baseline": "zero"}, "finite number"),
        ({"totals": "fortnight"}, "period of the calendar"),
        ({"totals": 0}, "number of rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            res.get_components(**options)


@pytest.mark.parametrize(
    "options",
    [{}, {"pool": "prior", "lags": 3} | PLAIN, {"family": "poisson", "lags": 3, "exposure": 1 + U.b**2} | PLAIN],
)
def test_a_backtest_forecasts_from_the_earlier_rows_alone(options, tmp_path):
    y = COUNTS if "family" in options else Y
    FIR(y, U, **options).fit().save(tmp_path / "fit.nc")
    found = ssmikf.load(tmp_path / "fit.nc").backtest(y.index[100], 5, every=9, alpha=0.2)
    size = {"exposure": options["exposure"]} if "family" in options else {}
    first = FIR(y[:100], U, **options).fit()
    for origin, res in (100, first), (109, first.append(y[100:109], **size)):
        forecast = res.get_forecast(5, **size)
        row = found.sel(origin=y.index[origin])
        assert_allclose(row.error, y[origin : origin + 5] - forecast.predicted_mean, atol=1e-5)
        assert_allclose(np.transpose([row.lower, row.upper]), forecast.conf_int(0.2), 1e-4)
    assert found.observed[-1].notnull().values.tolist() == [True, True, False, False, False]
    assert_allclose(found.rmse, np.sqrt(np.nanmean(found.error**2, axis=0)))


def test_backtests_cover_and_refuse():
    fits = [FIR(*dated(160, seed, ar=0.6), 20, kernel="tc", noise=1).fit() for seed in range(3)]
    assert 0.68 < np.mean([res.backtest(-60, 2, every=2, alpha=0.2).coverage for res in fits]) < 0.92
    for arguments, message in [((0,), "after the first row"), ((160,), "no later than"), ((100, 0), "steps must be")]:
        with pytest.raises(ValueError, match=message):
            fits[0].backtest(*arguments)


def test_rsquared_is_that_of_weighted_least_squares():
    weights = 1 + U.b**2
    res = FIR(Y, U.a, 2, kernel="di", noise=0, initial="nw", weights=weights).smooth([1e8, 0.01])
    expected = sm.WLS(Y[2:], sm.add_constant(lagged(U.a.values, range(3)))[2:], weights[2:]).fit().rsquared
    assert res.rsquared == pytest.approx(expected)
    assert Additive(Y, [Lags(U.a, 2, "di")], weights=weights).smooth([1e8, 0.01]).rsquared == pytest.approx(expected)


def test_correlated_noise_earns_no_rsquared():
    y = dated(120, ar=0.98)[0] - dated(120)[0]
    for model in FIR(y, U.b, 1, kernel="tc", noise=1), Additive(y, [Lags(U.b, 1, "tc"), AR()]):
        res = model.fit()
        assert res.rsquared < 0.2 and res.mse < 0.5 * y.var()


def test_a_formula_gives_the_same_model_whatever_the_names():
    odd = "a ~ b + exit(')"
    data = pd.DataFrame({"yield": Y, odd: U.a, "µ.g": U.b, "day": Y.index.day % 3, "x 1": np.arange(120.0) ** 2})
    formula = f"yield ~ lags(`{odd}`, range(1, 4), 'dc') + lags(µ.g, '2D', kernel='tc') + C(day) + Q('x 1') - 1"
    exog = {"day": data.day.astype("category"), "x 1": data["x 1"]}
    lags = {odd: range(1, 4), "µ.g": 2}
    plain = FIR(data["yield"], data[list(lags)], lags, kernel={odd: "dc", "µ.g": "tc"}, exog=exog, trend="n", noise=0)
    model = FIR.from_formula(formula, data, noise=0)
    assert (model.param_names, model.exog_names, model.lags) == (plain.param_names, plain.exog_names, plain.lags)
    assert model.loglike(plain.start_params) == pytest.approx(plain.loglike(plain.start_params))
    assert FIR.from_formula("a + b ~ lags(y)", U.assign(y=Y), lags=2, **PLAIN).endog_names == ["a", "b"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a", "no lagged input"),
        ("y lags(a)", "cannot read the formula"),
        ("y ~ lags(c)", "not 'c'"),
        ("y ~ lags(a) + a", "twice"),
        ("y ~ lags(a) - b", "only the constant"),
        ("y ~ lags(a) + a * b", r"cannot read 'a \* b'"),
        ("y ~ lags(np.log(a))", r"cannot read 'np.log\(a\)'"),
        ("y ~ lags(a, print(1))", "cannot read"),
        ("y ~ lags(a, 3)", "sets 'lags' already"),
    ],
)
def test_a_bad_formula_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        FIR.from_formula(formula, U.assign(y=Y), lags=2)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_backtests_of_terms_are_forecasts_from_the_earlier_rows(family):
    rng = np.random.default_rng(0)
    u = pd.Series(rng.standard_normal(90), pd.date_range("2021", periods=90), name="u")
    y = pd.Series(rng.poisson(np.exp(2 + 0.3 * u + np.sin(np.arange(90) / 9))), u.index)
    for make in (
        lambda rows: ssmikf.Smoother(rows, family=family),
        lambda rows: ssmikf.Additive(rows, [ssmikf.terms.Lags(u, 2), ssmikf.terms.Trend(1)], family),
    ):
        scores = make(y.sample(frac=1, random_state=0)).fit().backtest("2021-03-26", 3, every=2, refit=True)
        for origin in 0, 1:
            expected = make(y[: 84 + 2 * origin]).fit().get_forecast(3)
            np.testing.assert_allclose(scores.estimate[origin], expected.predicted_mean, rtol=0.02)
            np.testing.assert_allclose(scores.sd[origin], expected.se_mean, rtol=0.03)
        np.testing.assert_allclose(scores.observed[1], y[86:89])
    with pytest.raises(ValueError, match="one row at each time"):
        ssmikf.Smoother(y.values, np.arange(90) // 2).fit().backtest(-3)
