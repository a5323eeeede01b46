"""Tests of an effect, contrasts and sandwich covariances."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats
from simulated import dated, lagged, record, respond

import ssmikf
from ssmikf import FIR, Additive
from ssmikf.terms import Lags, Smooth

PLAIN = {"kernel": "tc", "noise": 0}


def normals(seed, count=2, rows=200):
    return np.random.default_rng(seed).standard_normal((count, rows))


def walks(seed):
    return FIR(*normals(seed).cumsum(axis=1), 50, kernel="tc", noise=1)


def uneven_noise(seed):
    e, u = normals(seed)
    return FIR(e * u**2, u, 3, **PLAIN)


def confounded(seed):
    a, b, e = normals(seed, 3)
    return FIR(respond(a) + 0.1 * e, {"a": a, "u": a + 0.3 * b}, 15, **PLAIN)


def confounded_by_a_curve(seed):
    x, u, e = normals(seed, 3)
    return Additive(np.sin(x) + 0.2 * e, [Smooth(x, name="x", knots=12), Lags(x + 0.3 * u, 3, "tc")])


def counts(seed):
    return FIR(np.random.default_rng([seed, 1]).poisson(3, 200), normals(seed)[0], 4, family="poisson", **PLAIN)


@pytest.mark.parametrize("model", [walks, uneven_noise, confounded, confounded_by_a_curve, counts])
def test_without_an_effect_p_values_are_spread_out(model):
    pvalues = np.array([model(seed).fit().test_input("u").pvalue for seed in range(30)])
    assert (pvalues < 0.05).sum() <= 5 and 0.3 < pvalues.mean() < 0.7


def test_a_fitted_curve_of_the_input_is_paid_for():
    fits = [FIR(*normals(seed), 0, nonlinear="input", kernel="di", noise=0).fit() for seed in range(8)]
    assert np.mean([res.test_input("u").pvalue for res in fits]) > 0.55


def test_a_single_lag_has_the_p_value_of_least_squares():
    for seed in range(5):
        e, u = normals(seed, rows=14)  # too few rows for any further noise
        y, u = np.sign(e) + 0.5 * np.sign(u), np.sign(u)
        ols = sm.OLS(y, sm.add_constant(u)).fit()
        statistic, pvalue = FIR(y, u, 0, **PLAIN).fit().test_input("u")
        assert statistic <= 13 * np.log(ols.centered_tss / ols.ssr) + 1e-6
        assert pvalue == pytest.approx(min(stats.f.sf(12 * np.expm1(statistic / 13), 1, 12), 0.9))
        assert np.log(pvalue) == pytest.approx(np.log(min(ols.pvalues[1], 0.9)), rel=0.35)


def test_a_weak_decaying_response_is_found_more_often_than_by_an_f_test():
    found = []
    for seed in range(20):
        y, u = record(300, seed, sd=1, g=0.1 * 0.85 ** np.arange(40))
        ols = sm.OLS(y, sm.add_constant(lagged(u, range(31)))).fit()
        found.append([FIR(y, u, 30, **PLAIN).fit().test_input("u").pvalue, ols.f_pvalue])
    ours, theirs = (np.array(found) < 0.05).sum(axis=0)
    assert ours >= 12 and ours > theirs


@pytest.mark.parametrize("kind", ["sinusoid", "late echo", "lead", "listed", "sums", "records"])
def test_a_plain_effect_is_found(kind):
    e, u = normals(0, rows=400)
    days = pd.period_range("2000-01-01", periods=400, freq="D")
    wave = np.sin(np.arange(400) / 3)
    y = respond(u) + 0.1 * e
    model = {
        "sinusoid": lambda: FIR(respond(wave) + 0.1 * e, wave, 20, kernel="tc", noise=2),
        "late echo": lambda: FIR(np.roll(u, 120) + 0.1 * e, u, range(0, 130), kernel="di", noise=0),
        "lead": lambda: FIR(np.roll(u, -2) + e, u, range(-3, 3), **PLAIN),
        "listed": lambda: FIR(np.roll(u, 7) + e, u, [0, 7], **PLAIN),
        "sums": lambda: FIR(
            pd.Series(y, days).groupby(days.asfreq("M")).sum()[:-1], pd.Series(u, days), 1, aggregate="sum", **PLAIN
        ),
        "records": lambda: FIR.from_records([(y[:200], u[:200]), (y[200:], u[200:])], 9, **PLAIN),
    }[kind]()
    assert model.fit().test_input("u").pvalue < (1e-3 if kind == "sums" else 1e-9)


def test_a_long_record_is_read_until_its_effect_is_plain():
    e, a, b = normals(0, 3, 60_000)
    b[:40_000] = 0.0
    res = FIR(a + 0.1 * b + e, {"a": a, "b": b}, 1, **PLAIN).fit()
    assert res.test_input("a").statistic == pytest.approx(2**12 * np.log(2), rel=0.1)
    assert res.test_input("b").statistic == pytest.approx(20_000 * 0.1**2, rel=0.5)


@pytest.fixture(scope="module")
def data():
    y, u = dated(250, ar=0.5)
    return y, u.assign(b=u.b + u.a, idle=normals(9, 1, 250)[0])


@pytest.fixture(scope="module")
def res(data):
    return FIR(*data, 8, kernel="tc", noise=1).fit()


def test_the_p_value_is_in_the_summary_and_has_no_units(data, res):
    y, u = data
    pvalue = res.test_input("idle").pvalue
    rows = [" ".join(line.split()) for line in str(res.summary()).splitlines() if line.startswith("no effect")]
    assert rows[0].endswith("<1e-09") and rows[2].endswith(f" {pvalue:.3g}") and pvalue > 0.01
    for other in (
        FIR(1e6 * y[::-1], 5 + 1e-3 * u, 8, kernel="tc", noise=1),
        FIR(y, u, 8, engine="dense", kernel="tc", noise=1),
    ):
        assert other.smooth(res.params).test_input("idle").pvalue == pytest.approx(pvalue, abs=0.02)
    with pytest.raises(ValueError, match="the input must be"):
        res.test_input("c")
    with pytest.raises(ValueError, match="results of fitting"):
        res.apply(y, u).test_input("a")


def test_categories_and_several_outputs(data):
    y, u = data
    kind = pd.Series(np.array(["p", "q", "r"])[np.digitize(u.idle, [-0.5, 0.5])], y.index, name="kind")
    table = pd.DataFrame({"y": y, "z": normals(3, 1, 250)[0] + 2.0 * (kind == "r")})
    pvalues = FIR(table, kind, 2, **PLAIN).fit().test_input("kind").pvalue
    assert pvalues["z"] < 1e-9 and pvalues["y"] > 0.01
    modes = FIR(table, u.a, 2, correlated=True, **PLAIN).fit()
    assert "no effect" not in str(modes.summary())
    with pytest.raises(ValueError, match="correlated=False"):
        modes.test_input("a")
    assert_allclose(modes.get_contrast({"a": 2}).sd, 2 * modes.get_gain().sd[:, 0])
    assert_allclose(np.diag(modes.cov_response()["z"]), modes.get_impulse_response().sd.sel(output="z")[0] ** 2)


def test_a_wald_test_of_a_size_refuses(res):
    for test in res.t_test, res.wald_test, res.f_test:
        with pytest.raises(ValueError, match="test_input"):
            test("a.snr = 0")
    assert np.isnan(res.pvalues["a.snr"]) and res.pvalues["ar.L1"] < 0.01


@pytest.mark.parametrize("engine", ["information", "dense", "iterative"])
def test_the_covariance_and_contrasts_are_those_of_the_dense_formula(data, engine):
    y, u = data[0], data[1][["a", "b"]]
    model = FIR(y, u, 5, trend="n", initial="pw", engine=engine, **PLAIN)
    res = model.smooth([0.5, 0.3, 0.2, 0.4])
    design = np.hstack([lagged(u[name].values, range(6)) for name in u])
    prior = linalg.block_diag(*model.prior_covariance(res.params).values())
    inverse = np.linalg.inv(design.T @ design + np.linalg.inv(prior))
    cov, mean = res.scale * inverse, inverse @ design.T @ y
    tolerance = 0.15 if engine == "iterative" else 1e-6
    assert_allclose(res.cov_response(conditional=True), cov, atol=tolerance * cov.max())
    for weights, lags, vector in [
        ({"a": 1, "b": -1}, None, np.repeat([1, -1], 6)),
        ({"b": -2}, None, np.repeat([0, -2], 6)),
        ({"a": [1, -1, 5], "b": 2}, [0, 2, 40], np.array([1, 0, -1, 0, 0, 0, 2, 0, 2, 0, 0, 0])),
    ]:
        found = res.get_contrast(weights, lags, conditional=True)
        sd = (vector @ cov @ vector) ** 0.5
        assert_allclose(
            [found.estimate, found.sd, found.upper - found.estimate], [vector @ mean, sd, 1.959964 * sd], tolerance
        )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_default_contrasts_agree_with_the_default_bands(family):
    y, u = record(200, sd=0.2)
    y = np.random.default_rng(0).poisson(np.exp(1 + y)) if family == "poisson" else y
    res = FIR(y, u, family=family).fit()
    assert_allclose(res.get_contrast({"u": 1}).to_array(), res.get_gain().to_array()[:, 0])
    assert_allclose(res.get_contrast({"u": 1}, 3).to_array(), res.get_step_response().to_array()[:, 0, 3], 1e-4)
    assert_allclose(np.diag(res.cov_response(3)), res.get_impulse_response().sd[0, :4] ** 2, 1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -1],), "dict by input"),
        (({"c": 1},), "the input must be"),
        (({"a": [1, 2]}, 4), "one for each"),
        (({"a": 0},), "every weight is zero"),
        (({"a": 1}, [0.5]), "whole number"),
    ],
)
def test_a_bad_contrast_is_refused(res, arguments, message):
    with pytest.raises(ValueError, match=message):
        res.get_contrast(*arguments)


GROUPS = np.arange(300) // 12


@pytest.mark.parametrize("kind", ["fir", "additive", "poisson"])
@pytest.mark.parametrize(
    ("cov_type", "cov_kwds"),
    [("HAC", {"maxlags": 4}), ("HAC", {"maxlags": 0, "use_correction": True}), ("cluster", {"groups": GROUPS})],
)
def test_with_a_wide_prior_the_sandwich_is_that_of_statsmodels(kind, cov_type, cov_kwds, tmp_path):
    e, u = normals(1, rows=300)
    y = 0.3 * u + signal.lfilter([0.5], [1, -0.6], e) * np.abs(u)
    y = np.random.default_rng(0).poisson(np.exp(y)) if kind == "poisson" else y
    design = sm.add_constant(lagged(u, range(3)))[2:]
    theirs = sm.GLM(y[2:], design, sm.families.Poisson()) if kind == "poisson" else sm.OLS(y[2:], design)
    theirs = theirs.fit(cov_type=cov_type, cov_kwds={k: v[2:] if k == "groups" else v for k, v in cov_kwds.items()})
    if kind == "additive":
        model = Additive(y, [Lags(u, 2, "di")])
    else:
        model = FIR(y, u, 2, kernel="di", noise=0, initial="nw", family="poisson" if kind == "poisson" else "gaussian")
    with model.fix_params(dict(zip(model.param_names, [1e4, 0.01]))):
        model.fit(cov_type=cov_type, cov_kwds=cov_kwds).save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    assert res.cov_type == cov_type and "robust to" in str(res.summary())
    assert_allclose(res.cov_response(conditional=True), theirs.cov_params()[1:, 1:], rtol=1e-3, atol=1e-7)
    assert_allclose(res.get_effects(conditional=True).sd, theirs.bse[0], 1e-3)


def test_default_bands_take_the_sandwich_and_append_keeps_it():
    e, u = normals(2, rows=600)
    y = respond(u) + 0.1 * e * u**2
    res = FIR(y[:500], u[:500]).fit(cov_type="HAC")
    white = sm.OLS(y[:500], sm.add_constant(lagged(u[:500], range(20)))).fit(cov_type="HC0")
    assert res.get_impulse_response().sd[0, 0] > 0.6 * white.bse[1]
    assert res.append(y[500:], u[500:]).cov_type == "HAC"


def test_clusters_go_by_label_or_by_record(data):
    y, u = data
    model = FIR(y, u, 3, **PLAIN)
    months = pd.Series(y.index.month, y.index)
    fits = [
        model.fit(cov_type="cluster", cov_kwds={"groups": each})
        for each in (months, months.sample(frac=1, random_state=0))
    ]
    assert_allclose(*(each.get_gain().sd for each in fits))
    with pytest.raises(ValueError, match="no clusters"):
        fits[0].append(*(each[:5].shift(250, freq="D") for each in data))
    trials = FIR.from_records([record(40, seed) for seed in range(6)], 3, **PLAIN).fit(cov_type="cluster")
    assert "each of 6 clusters" in str(trials.summary())
    for cov_type, cov_kwds, message in [
        ("HC9", None, "cov_type must be"),
        ("HAC", {"lags": 2}, "takes the cov_kwds"),
        ("HAC", {"maxlags": -1}, "whole number"),
        ("cluster", None, "needs cov_kwds"),
        ("cluster", {"groups": months.values}, "must be a Series"),
        ("cluster", {"groups": months[9:]}, "no label for some"),
        ("cluster", {"groups": 0 * months}, "two groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(cov_type=cov_type, cov_kwds=cov_kwds)


def test_a_panel_is_tested_within_its_units_and_clustered_by_them():
    index = pd.MultiIndex.from_product([range(40), range(5)], names=["unit", "t"])
    pvalues = []
    for seed in range(12):
        e, u, levels = normals(seed, 3)
        y, u = (pd.Series(each + 5 * levels[:40].repeat(5), index) for each in (e, u))
        model = FIR(y, u, 0, groups="unit", kernel="di", noise=0)
        pvalues.append(model.fit().test_input("u").pvalue)
    assert min(pvalues) > 1e-3 and 0.2 < np.mean(pvalues) < 0.75
    with model.fix_params({"u.snr": 1e6}):
        res = model.fit(cov_type="cluster", cov_kwds={"use_correction": False})
    within = sm.OLS(*(each - each.groupby("unit").transform("mean") for each in (y, u)))
    expected = within.fit(cov_type="cluster", cov_kwds={"groups": index.codes[0], "use_correction": False})
    assert_allclose(res.get_gain(conditional=True).sd, expected.bse, 1e-3)
