"""Fahrmeir's general model, filtered terms and adaptive terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.initialization import Initialization
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import ssmikf
from ssmikf import Additive
from ssmikf.terms import AR, Lags, Linear, Smooth, StateSpace, Trend, Varying

TRANSITION = np.array([[1, 0, 0], [0, 0.8, 0.3], [0, -0.3, 0.8]])
SHOCKS = np.array([[0.1, 0, 0], [0, 1, 0.2], [0, 0.2, 0.5]])


def series(rows=80):
    x, y = np.random.default_rng(0).standard_normal((2, rows))
    y[[0, 1, 20, 21, 22]] = np.nan
    return pd.Series(y + 2 * x, name="y"), pd.Series(x + 1, name="x")


@pytest.mark.parametrize("diffuse", [False, True])
def test_a_term_of_your_own_is_statsmodels_filter_and_smoother(diffuse, tmp_path):
    y, x = series()
    term = StateSpace(TRANSITION, [x, 1, 0], SHOCKS, [np.inf if diffuse else 4, 2, 1])
    Additive(y[:75], [term], constant=False).smooth([0.7]).save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    size, theirs = 0.7 * res.scale, KalmanSmoother(1, 3, tolerance=0)
    theirs.bind(y.where(y.index < 75).values.copy())
    theirs["design"] = np.array([[x, np.ones(80), np.zeros(80)]])
    theirs["transition"], theirs["selection"] = TRANSITION, np.eye(3)
    theirs["state_cov"], theirs["obs_cov"] = size * SHOCKS, [[res.scale]]
    theirs.initialization = start = Initialization(3)
    start.set(0, "diffuse") if diffuse else start.set(0, "known", stationary_cov=[[4 * size]])
    start.set((1, 3), "known", stationary_cov=size * np.diag([2, 1]))
    theirs = theirs.smooth()
    assert res.llf == pytest.approx(theirs.llf + diffuse * np.log(2 * np.pi) / 2)
    for kind in "smoothed", "filtered", "predicted":
        for state in range(3):
            found = res.get_term("states", conditional=True, kind=kind, state=state).isel(time=slice(3, None))
            assert_allclose(found.estimate, getattr(theirs, f"{kind}_state")[state, 3:75], atol=1e-7)
            assert_allclose(found.sd**2, getattr(theirs, f"{kind}_state_cov")[state, state, 3:75], rtol=1e-6)
    forecast = res.get_forecast(5, {"x": x[75:]}, conditional=True)
    assert_allclose(forecast.predicted_mean, theirs.forecasts[0, 75:])
    assert_allclose(forecast.var_pred_mean, theirs.forecasts_error_cov[0, 0, 75:])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_it_can_state_the_terms_that_are_built_in(family):
    rng = np.random.default_rng(1)
    y = rng.poisson(np.exp(2 + np.sin(np.arange(150) / 15) + 0.2 * rng.standard_normal(150)))
    walk = StateSpace([[1, 1], [0, 1]], [1, 0], [0, 1], name="trend")
    ours = Additive(y, [walk, StateSpace(0.5, [1], start="stationary")], family, constant=False).fit()
    theirs = Additive(y, [Trend(2), AR()], family).fit_constrained({"ar.delta": np.log(2)})
    assert_allclose(ours.get_term("trend").estimate, theirs.get_term("trend").estimate, rtol=5e-3)
    draws = ours.sample(60, 1, warmup=30)["trend"].mean(["chain", "draw"])
    assert (abs(draws - ours.get_term("trend").estimate) < 2 * ours.get_term("trend").sd).all()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_its_design_changes_only_the_states(unit):
    rng = np.random.default_rng(2)
    x = rng.standard_normal(200)
    y = x * rng.standard_normal(200).cumsum() / 5 + rng.standard_normal(200)
    plain, scaled = (Additive(y, [StateSpace(1, [x * each])]).fit() for each in (1, unit))
    assert_allclose(scaled.get_term("states").to_array() * unit, plain.get_term("states").to_array(), atol=1e-3)


def test_a_filtered_term_is_the_last_smoothed_value_of_the_rows_so_far():
    rng = np.random.default_rng(3)
    u, x, y = rng.standard_normal((3, 60))
    u[:30] = u[30:]  # so that the first half measures the input as the whole does
    params = [2.0, 0.5, 0.3, 0.1]

    def fit(rows):
        # Every window is in the frame, and the weights leave the later rows out.
        terms = [Lags(u, 0, "tc"), Varying(np.sign(x), name="x"), Trend(1)]
        return Additive(y + u, terms, weights=1.0 * (np.arange(60) < rows)).smooth(params)

    whole, half = fit(60), fit(30)
    filtered = whole.get_term("x", conditional=True, kind="filtered").sel(time=29)
    smoothed = half.get_term("x", conditional=True).sel(time=29)
    assert filtered.estimate.item() == pytest.approx(smoothed.estimate.item(), abs=1e-3)
    assert filtered.sd.item() ** 2 / whole.scale == pytest.approx(smoothed.sd.item() ** 2 / half.scale, rel=1e-3)


@pytest.mark.parametrize("varying", [False, True])
def test_an_adaptive_term_follows_a_jump_beside_other_terms(varying, tmp_path):
    errors, truth = [], 2.0 * (np.arange(400) >= 200)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x, z, noise = rng.standard_normal((3, 400))
        y = truth * (x if varying else 1) + np.sin(2 * z) + 0.3 * noise
        terms = [Varying(x, adaptive=k, name="jump") if varying else Trend(1, adaptive=k, name="jump") for k in (0, 1)]
        fits = [Additive(y, [Smooth(z, knots=16), term]).fit() for term in terms]
        errors.append([np.std(res.get_term("jump", conditional=True).estimate - truth) for res in fits])
    plain, adaptive = np.median(errors, axis=0)
    assert adaptive < 0.6 * plain
    fits[1].save(tmp_path / "fit.nc")
    assert_allclose(ssmikf.load(tmp_path / "fit.nc").get_term("jump").sd, fits[1].get_term("jump").sd, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y, x: StateSpace([[1, 0]], [1]), "must be a square matrix"),
        (lambda y, x: StateSpace(1.1, [1]), "would explode"),
        (lambda y, x: StateSpace(1, [1, 0]), "an entry for each of the 1 states"),
        (lambda y, x: StateSpace(1, [1], start="stationary"), "inside the unit circle"),
        (lambda y, x: StateSpace(np.eye(2), [1, 0], [[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda y, x: Additive(y, [StateSpace(np.eye(2), [1, 0], [0, 1])]), "no shock of 'states' reaches"),
        (lambda y, x: Additive(y, [StateSpace(1, [1])]), "has a constant already"),
        (lambda y, x: Additive(y, [StateSpace(1, [x])], time=x), "not on a regular grid"),
        (lambda y, x: Additive(y, [StateSpace(1, [x])]).fit().get_term("states", state=1), "states 0 to 0"),
        (lambda y, x: Additive(y, [Linear(x), AR()]).fit().get_term("x", kind="filtered"), "only a term along time"),
        (lambda y, x: Additive(y, [Trend(adaptive=True), AR()]), "the only term along time"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*series())
