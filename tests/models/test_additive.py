import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, stats
from simulated import record

import ssmikf
from ssmikf import Additive
from ssmikf.terms import AR, Categorical, Lags, Linear, Random, Seasonal, Smooth, Trend, Varying


@pytest.fixture(scope="module")
def table():
    rng, t = np.random.default_rng(0), np.arange(500)
    data = pd.DataFrame(rng.standard_normal((500, 3)), pd.date_range("2000-01-01", periods=500), ["u", "v", "w"])
    data = data.assign(x=rng.uniform(0, 6, 500), kind=rng.choice(list("abc"), 500), group=rng.integers(20, size=500))
    truth = {
        "u": 0.5 * 0.6 ** np.arange(11),
        "x": lambda x: np.sin(x) - np.sin(data.x).mean(),
        "v": np.cos(t / 100),
        "group": 0.7 * stats.zscore(rng.standard_normal(20)),
        "seasonal7": np.sin(2 * np.pi * t / 7),
        "kind": np.array([0, 1, -1]),
        "w": 2.0,
    }
    y = np.convolve(data.u, truth["u"])[:500] + np.sin(data.x) + truth["v"] * data.v + truth["group"][data.group]
    y += truth["seasonal7"] + data.kind.map({"a": 0, "b": 1, "c": -1}) + 2 * data.w + (t / 300) ** 2
    return data.assign(y=y + 0.3 * rng.standard_normal(500)), truth


def everything(data):
    return [
        Lags(data.u, 10),
        Smooth(data.x),
        Varying(data.v),
        Random(data.group),
        Seasonal(7),
        Trend(),
        Categorical(data.kind),
        Linear(data.w),
    ]


@pytest.fixture(scope="module")
def res(table):
    return Additive(table[0].y[:480], everything(table[0][:480])).fit()


def test_each_term_comes_back_by_name(table, res):
    for name, truth in table[1].items():
        term = res.get_term(name)
        truth = truth(term.x.values) if callable(truth) else truth[:480] if "time" in term.dims else truth
        assert np.sqrt(((term.estimate - truth) ** 2).mean()) < (0.25 if name == "group" else 0.1), name
        assert ((term.lower <= truth) & (truth <= term.upper)).mean() > 0.8, name
    assert_allclose(res.get_term("u").estimate, res.get_impulse_response().estimate[0])
    assert "Rows left out for unknown u: 10" in str(res.summary())


def test_new_rows_are_matched_by_name_and_date(table, res):
    new = table[0][480:]
    predicted = res.get_prediction(new.iloc[::-1, ::-1])
    assert (predicted.predicted_mean - new.y).std() < 0.55
    assert_allclose(res.get_forecast(20, table[0]).conf_int(), predicted.conf_int()[::-1])
    assert_allclose(res.predict(table[0][100:110]), res.fittedvalues[100:110])
    assert res.resid[:10].isna().all() and res.resid.std() < 0.3
    with pytest.raises(ValueError, match="'u' is not known far enough"):
        res.forecast(5, new.drop(columns="u"))
    with pytest.raises(ValueError, match="level 'z', which was not fitted"):
        res.predict(new.assign(kind="z"))
    known, stranger = (res.get_prediction(new.assign(group=k), conditional=True).var_pred_mean for k in (3, 99))
    assert_allclose(stranger - known, res.scale * res.params["group.snr"], rtol=0.1)


def test_row_order_and_units_change_nothing(table, res):
    data = table[0][:480].sample(frac=1, random_state=0)
    data = data.assign(u=1e9 * data.u + 1e12, x=1e-9 * data.x, v=1e6 * data.v, w=data.w + 1e6)
    other = Additive(1e-6 * data.y, everything(data.sample(frac=1, random_state=1))).fit()
    assert_allclose(1e6 * other.fittedvalues.sort_index(), res.fittedvalues, atol=1e-4)


def test_everything_equals_the_dense_formulas():
    rng, rows = np.random.default_rng(1), 90
    time, x, group = rng.integers(40, size=rows), rng.integers(12, size=rows), rng.integers(6, size=rows)
    (v, y), weights, ring = (
        rng.standard_normal((2, rows)),
        rng.uniform(1, 2, rows),
        {k: [(k + 1) % 6] for k in range(6)},
    )
    terms = [Smooth(x, 1, name="x"), Random(group, ring), Varying(v, name="v"), Seasonal(5, 1), AR()]
    model, params = Additive(y, terms, time=time, weights=weights / weights.mean()), [0.7, 0.4, 0.05, 0.02, 0.3, 0.2]
    t = time - time.min()
    early, apart, turned = np.minimum.outer(t, t), t[:, None] - t, np.exp(2j * np.pi * t / 5)
    graph = np.linalg.pinv(linalg.circulant([2, -1, 0, 0, 0, -1]))
    parts = {
        "x": 0.7 * np.minimum.outer(x, x) / 5.5,
        "group": 0.4 * graph[np.ix_(group, group)] / graph[0, 0],
        "v": 0.05 * early * np.outer(v, v) / np.mean(v**2),
        "seasonal5": 0.02 * early * np.cos(2 * np.pi * apart / 5),
        "ar": 0.3 * np.exp(-0.2 * np.abs(apart)),
    }
    sigma = sum(parts.values()) + np.diag(weights.mean() / weights)
    flat = np.column_stack([np.ones(rows), v, turned.real, turned.imag])
    gls, res = sm.GLS(y, flat, sigma).fit(), model.smooth(params)
    logdets = np.linalg.slogdet(sigma)[1] - np.linalg.slogdet(gls.normalized_cov_params)[1]
    assert res.llf == pytest.approx(-((rows - 4) * (np.log(2 * np.pi * gls.scale) + 1) + logdets) / 2)
    assert_allclose(res.get_effects(conditional=True)[["estimate", "sd"]].to_array(), [gls.params, gls.bse], 1e-7)
    precision = np.linalg.inv(sigma)
    precision -= precision @ flat @ gls.normalized_cov_params @ flat.T @ precision
    for name, at in ("ar", time), ("group", group):
        term, cov = res.get_term(name, at, conditional=True), parts[name]
        assert_allclose(term.estimate, cov @ precision @ y, atol=1e-8)
        assert_allclose(term.sd**2, gls.scale * np.diag(cov - cov @ precision @ cov), 1e-7)


def test_a_lagged_term_is_the_fir():
    y, u = record()
    ours = Additive(y, [Lags(u, 20, "tc")]).fit()
    fir = ssmikf.FIR(y, u, 20, kernel="tc", noise="white", initial="nw").fit()
    assert ours.llf == pytest.approx(fir.llf, abs=0.01)
    assert_allclose(ours.get_gain().to_array(), fir.get_gain().to_array(), rtol=0.02)


def test_random_effects_are_the_mixed_model():
    rng = np.random.default_rng(2)
    group, x = rng.integers(60, size=600), rng.standard_normal(600)
    y = rng.standard_normal(60)[group] + x + rng.standard_normal(600)
    res, mixed = Additive(y, [Linear(x), Random(group)]).fit(), sm.MixedLM(y, sm.add_constant(x), group).fit()
    assert res.llf == pytest.approx(mixed.llf, abs=1e-3)
    assert_allclose(res.get_term("group").estimate, [each.item() for each in mixed.random_effects.values()], atol=5e-3)


def test_a_graph_in_pieces_gives_every_node_an_effect():
    rng, graph = np.random.default_rng(3), {"a": ["b"], "b": ["c"], "d": ["e"], "island": [], "unseen": ["a"]}
    effects, group = (
        {"a": 1, "b": 1.2, "c": 1.4, "d": -2, "e": -2, "island": 4},
        np.repeat(["a", "b", "c", "d", "e", "island"], 40),
    )
    res = Additive(pd.Series(group).map(effects).values + 0.2 * rng.standard_normal(240), [Random(group, graph)]).fit()
    assert_allclose(res.predict({"group": [*effects, "unseen"]}), [*effects.values(), 1], atol=0.1)


def test_beyond_its_data_a_smooth_is_as_unsure_as_the_smoother():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 6, 60)
    y, new = np.sin(x) + 0.2 * rng.standard_normal(60), [-3.0, 9.0]
    ours, exact = (
        Additive(y, [Smooth(x)]).fit().get_prediction({"x": new}),
        ssmikf.Smoother(y, x).fit().get_prediction(new),
    )
    assert_allclose(ours.se_mean, exact.se_mean, rtol=0.1)
    assert np.abs(ours.predicted_mean - exact.predicted_mean).max() < 0.1


def test_values_that_differ_only_by_rounding_are_ties():
    rng = np.random.default_rng(5)
    first, second = rng.integers(8, size=(2, 200))
    y = np.sin((first + second) / 3) + 0.2 * rng.standard_normal(200)
    fits = [Additive(y, [Smooth(x)]).fit() for x in (first + second, 0.1 * first + 0.1 * second - 0.7)]
    assert_allclose(fits[0].fittedvalues, fits[1].fittedvalues, atol=1e-6)


X = np.arange(20.0)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([Linear(X), Smooth(X)], "2 terms are named 'x'"),
        ([Linear(X), Smooth(X, name="s")], "'s.slope' is a linear combination"),
        ([Linear(pd.Series(X, name="a")), Linear(pd.Series(-X, name="a"), name="b")], "different series named 'a'"),
        ([Linear(0 * X + 2)], "'x' is constant"),
        ([Lags(0 * X, 2)], "'u' is constant"),
        ([Categorical(0 * X)], "one level"),
        ([Smooth(X % 2)], "only 2 values"),
        ([Linear(X[:5])], "'x' has 5 rows"),
        ([Linear(pd.Series(X, X + 100))], "no overlap"),
        ([Random(X % 3, {0: [1]})], "level 2.0, which is not in the graph"),
        ([Lags(X**2, 30)], "only 0 rows.*unknown u"),
    ],
)
def test_bad_terms_are_named(terms, message):
    with pytest.raises(ValueError, match=message):
        Additive(pd.Series(np.sin(X)), terms)


def test_sizes_past_the_limits_are_refused_at_once():
    with pytest.raises(ValueError, match="limit is 8,000"):
        Additive(np.arange(9000.0) % 7, [Random(np.arange(9000)), Trend()])
    with pytest.raises(ValueError, match="limit of 500,000,000"):
        Additive(np.arange(1e5), [Lags(np.arange(1e5), 6000)])
