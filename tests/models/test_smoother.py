import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import interpolate

from ssmikf import Additive, Smoother, kernels
from ssmikf.terms import Smooth


def wavy(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, rows)
    return np.sin(x) + 0.2 * rng.standard_normal(rows), x


@pytest.mark.parametrize("order", [1, 2])
@given(seed=st.integers(0, 999), power=st.floats(-2, 5))
def test_it_is_the_penalized_least_squares(order, seed, power):
    rng = np.random.default_rng(seed)
    y, weights = rng.standard_normal(60).cumsum(), rng.uniform(0.2, 30, 60)
    y[rng.random(60) < 0.2] = np.nan
    differences, seen = np.diff(np.eye(60), order, axis=0), np.diag(weights * ~np.isnan(y))
    cov = np.linalg.inv(seen + 10**power * differences.T @ differences)
    res = Smoother(y, order=order, weights=weights, smoothing=10**power).fit()
    curve = res.get_curve(conditional=True)
    assert_allclose(curve.estimate, cov @ seen @ np.nan_to_num(y), atol=1e-7)
    assert_allclose(curve.sd**2, res.scale * cov.diagonal(), rtol=1e-6)
    assert res.edf == pytest.approx(np.trace(cov @ seen)) and res.smoothing == pytest.approx(10**power)


def test_off_a_grid_it_is_the_cubic_smoothing_spline():
    y, x = wavy()
    order, new = x.argsort(), np.linspace(x.min(), x.max(), 50)
    spacing = np.ptp(x) / (len(x) - 1)
    spline = interpolate.make_smoothing_spline(x[order], y[order], lam=300 * spacing**3)
    assert_allclose(Smoother(y, x, smoothing=300).fit().get_curve(new).estimate, spline(new), atol=1e-6)


@pytest.mark.parametrize(("order", "level"), [(1, "local level"), (2, "smooth trend")])
def test_the_nile_agrees_with_unobserved_components(order, level):
    flow = sm.datasets.nile.load_pandas().data.volume
    res, theirs = Smoother(flow, order=order).fit(), sm.tsa.UnobservedComponents(flow, level, use_exact_diffuse=True)
    variances = res.scale * np.array([1, res.params.item()])
    if order == 1:
        assert_allclose(variances, [15099, 1469], rtol=0.005)
    peer = theirs.smooth(variances)
    assert theirs.fit(variances, disp=False).llf < peer.llf + 1e-3
    assert res.llf == pytest.approx(peer.llf + order * np.log(2 * np.pi) / 2)
    moments = {
        "smoothed": (peer.smoothed_state, peer.smoothed_state_cov, 0),
        "filtered": (peer.filtered_state, peer.filtered_state_cov, order - 1),
        "predicted": (peer.predicted_state, peer.predicted_state_cov, order),
    }
    for kind, (mean, cov, first) in moments.items():
        curve = res.get_curve(conditional=True, kind=kind)
        assert curve.estimate[:first].isnull().all()
        assert_allclose(curve.estimate[first:], mean[0, first:100], rtol=1e-7)
        assert_allclose(curve.sd[first:] ** 2, cov[0, 0, first:100], rtol=1e-6)
    ours, expected = res.get_forecast(5, conditional=True), peer.get_forecast(5)
    assert_allclose(ours.conf_int(), expected.conf_int(), rtol=1e-7)
    assert ours.predicted_mean.index.equals(expected.predicted_mean.index)


@pytest.mark.parametrize(
    ("kernel", "covariance"),
    [
        (kernels.TC(beta=0.02), lambda t, s: np.exp(-0.02 * np.maximum(t, s))),
        (
            kernels.Osc(alpha=0.001, delta=0.01, omega=0.1),
            lambda t, s: np.exp(-0.001 * (t + s) - 0.01 * abs(t - s)) * np.cos(0.1 * (t - s)),
        ),
        (kernels.SSMiS2(beta=0.01), lambda t, s: np.exp(-0.01 * (t + s)) * (1 - 1 / (np.minimum(t, s) + 1))),
    ],
)
def test_any_sde_kernel_at_any_spacing_is_kriging(kernel, covariance):
    y, x = wavy(50)
    x[:5], new = x[5:10], np.array([1.0, 3.3, 7.0])
    res = Smoother(y, x, kernel=kernel, smoothing=0.1).fit()
    t, at = (1 + (v - x.min()) / np.ptp(x) * 44 for v in (x, new))
    # A wide constant stands for the flat one.
    sigma, link = 10 * covariance(t[:, None], t) + 1e6 + np.eye(50), 10 * covariance(at[:, None], t) + 1e6
    curve, gains = res.get_curve(new, conditional=True), np.linalg.solve(sigma, link.T).T
    assert_allclose(curve.estimate, gains @ y, atol=1e-5)
    assert_allclose(curve.sd**2 / res.scale, 10 * covariance(at, at) + 1e6 - (gains * link).sum(axis=1), rtol=1e-4)


def test_an_oscillating_kernel_finds_its_frequency():
    rng, t = np.random.default_rng(1), np.arange(400)
    res = Smoother(np.sin(0.7 * t) + rng.standard_normal(400), kernel="osc").fit()
    assert res.params[-1] == pytest.approx(0.7, abs=0.01)


@given(st.sampled_from([1e-9, 1.0, 1e9]), st.sampled_from([1e-6, 1e6]), st.integers(0, 9))
def test_units_and_order_change_nothing(y_unit, x_unit, seed):
    y, x = wavy()
    x, shuffled = x.round(1), np.random.default_rng(seed).permutation(len(x))
    plain = Smoother(y, x).fit().get_curve()
    res = Smoother(pd.Series(y_unit * (y + 1e4)), pd.Series(x_unit * (x + 50))[shuffled], weights=1e5).fit()
    assert_allclose(res.get_curve().estimate / y_unit - 1e4, plain.estimate, atol=1e-6)
    assert_allclose(res.get_curve().sd / y_unit, plain.sd.values, rtol=1e-4)


def test_dates_count_by_the_calendar_and_forecasts_carry_them():
    y = pd.Series(wavy(48)[0], pd.date_range("2001-01-01", periods=48, freq="MS"))
    res, plain = (
        Smoother(y.drop(y.index[7:11])[::-1]).fit(),
        Smoother(y.mask((y.index >= "2001-08") & (y.index < "2001-12")).values).fit(),
    )
    assert_allclose(res.get_curve(y.index).estimate, plain.get_curve().estimate, atol=1e-6)
    assert list(res.forecast(2).index) == [pd.Timestamp("2005-01-01"), pd.Timestamp("2005-02-01")]
    assert_allclose(res.forecast(2), plain.forecast(2), atol=1e-6)
    assert_allclose(res.predict(["2005-01-01"]), plain.forecast(1), atol=1e-6)


@pytest.mark.parametrize("smoothing", [1e25, 1e300])
def test_enormous_smoothing_gives_the_line(smoothing):
    y, x = wavy(20_000)
    curve, line = (
        Smoother(y, x, smoothing=smoothing).fit().get_curve(conditional=True),
        sm.OLS(y, sm.add_constant(x)).fit(),
    )
    expected = line.get_prediction(sm.add_constant(curve.x.values))
    assert_allclose(curve.estimate, expected.predicted_mean, atol=1e-8)
    assert_allclose(curve.sd, expected.se_mean, rtol=1e-6)


@pytest.mark.parametrize("gap", [1e3, 1e5, 1e8])
def test_across_a_long_gap_each_side_is_smoothed_as_if_alone(gap):
    rng, t = np.random.default_rng(0), np.arange(200.0)
    y = np.sin(t / 9) + 0.1 * rng.standard_normal((2, 200))
    res = Smoother(y.ravel(), np.append(t, t + gap), smoothing=30).fit()
    both, alone = res.get_curve(conditional=True), Smoother(y[1], t, smoothing=30).fit()
    scale = (res.scale / alone.scale) ** 0.5
    assert (both.sd > 0).all() and res.get_curve(gap / 2).sd > 10
    assert_allclose(both.estimate[200:], alone.get_curve().estimate, atol=0.01)
    assert_allclose(both.sd[200:], scale * alone.get_curve(conditional=True).sd.values, rtol=0.02)


@pytest.mark.parametrize(
    "y", [np.arange(20.0), np.full(20, 3.0), np.zeros(20), np.arange(20.0) ** 2, np.array([1.0, 3, 2])]
)
def test_data_without_noise_come_back(y):
    curve = Smoother(y).fit().get_curve()
    assert np.isfinite(curve.sd).all()
    assert len(y) == 3 or np.abs(curve.estimate - y).max() < 1e-4


def test_a_long_run_of_missing_rows_is_the_same_from_either_end():
    rng = np.random.default_rng(1)
    y = np.sin(np.arange(100_400) / 9) + 0.1 * rng.standard_normal(100_400)
    y[200:-200] = np.nan
    forwards, backwards = (Smoother(each, smoothing=30).fit().get_curve(conditional=True) for each in (y, y[::-1]))
    assert_allclose(forwards.sd, backwards.sd[::-1], rtol=0.02)
    assert (np.abs(forwards.estimate.values - backwards.estimate.values[::-1]) < 1e-3 * forwards.sd).all()


def test_default_bands_cover_the_curve():
    covered = []
    for seed in range(60):
        y, x = wavy(80, seed)
        curve = Smoother(y, x).fit().get_curve()
        covered.append(((curve.lower < np.sin(curve.x)) & (np.sin(curve.x) < curve.upper)).mean())
    assert 0.93 < np.mean(covered) < 0.995


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_adaptive_smoothing_keeps_a_jump_sharp_and_the_rest_calm(family):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 600)
    truth = 20 + 5 * np.sin(4 * x) + 30 * (x > 0.4)
    y = truth + 3 * rng.standard_normal(600) if family == "gaussian" else rng.poisson(truth)
    fits = [Smoother(y, x, family=family, adaptive=adaptive).fit() for adaptive in (False, True)]
    plain, local = (np.std(res.get_curve().estimate - truth) for res in fits)
    assert local < 0.75 * plain
    assert fits[1].smoothing.idxmin() == pytest.approx(0.4, abs=0.01)
    assert_allclose(fits[1].get_curve(x[::50]).estimate, fits[1].get_curve().estimate[::50], rtol=1e-6)


def test_results_pickle():
    res = Smoother(*wavy(), adaptive=True).fit()
    assert pickle.loads(pickle.dumps(res)).get_curve().equals(res.get_curve())


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2, np.inf, 3], {}, "'y' holds an infinite value.*row 2"),
        ([1, 2, "a", 3], {}, "'y' holds text"),
        ([], {}, "empty"),
        ([1, np.nan, np.nan, 2], {}, "only 2 rows.*2 left out for missing y"),
        ([1, 2, 4, 3], {"x": [1, 1, 1, 1]}, "'x' is constant"),
        ([1, 2, 4, 3], {"x": [1, 2, 3]}, "'x' has 3 rows"),
        ([1, 2, 4, 3], {"x": [1, 2, np.inf, 3]}, "'x' holds an infinite"),
        ([1, 2, 4, 3], {"x": list("abcd")}, "numbers or dates"),
        ([1, 2, 4, 3], {"weights": [1, -1, 1, 1]}, "must not be negative.*row 1"),
        ([1, 2, 4, 3], {"order": 3}, "order must be 1 or 2"),
        ([1, 2, 4, 3], {"kernel": "di"}, "not an SDE"),
        ([1, 2, 4, 3], {"smoothing": 0}, "positive"),
        ([1, 2, 4, 3], {"exposure": 2}, "takes weights, not exposure"),
        ([1, 2.5, 4, 3], {"family": "poisson"}, "whole numbers.*row 1"),
        ([1, 2, 4, 3], {"family": "binomial", "trials": 3}, "must not exceed.*row 2"),
        ([1, 2, 4, 3], {"family": "poisson", "exposure": [1, 0, 1, 1]}, "positive exposure.*row 1"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        Smoother(y, **options).fit()


@pytest.mark.parametrize(("gap", "knots"), [(1e5, False), (1e9, False), (1e5, True), (1e7, True), (1e10, True)])
def test_a_long_gap_costs_no_accuracy(gap, knots):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 6, 300)
    y = np.sin(x) + 0.1 * rng.standard_normal(300)
    moved = x + gap * (x > 3)
    res = (Additive(y, [Smooth(moved)]) if knots else Smoother(y, moved)).fit()
    assert np.std(res.fittedvalues - np.sin(x)) < 0.025


def test_a_straight_line_stays_free_across_a_long_gap():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 6, 300) + 1e7 * rng.integers(0, 3, 300)
    res = Additive(2 * x + 0.1 * rng.standard_normal(300), [Smooth(x)]).fit()
    assert np.std(res.fittedvalues - 2 * x) < 0.02
