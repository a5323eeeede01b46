import pickle
import sys

import control
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from simulated import dated, record
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ssmikf import FIR
from ssmikf.io.systems import realize
from ssmikf.sklearn import FIRRegressor


def taps(system, lags):
    """Return a system's response, shape (outputs, inputs, lags)."""
    return np.transpose(signal.dimpulse((system.A, system.B, system.C, system.D, 1), n=lags)[1], (2, 0, 1))


@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (1, 2), (3, 2)])
def test_the_system_has_the_estimated_response_in_any_units(outputs, inputs):
    rng = np.random.default_rng(0)
    u = rng.standard_normal((600, inputs))
    y = signal.lfilter(
        [0, 1], [1, -0.6], u @ rng.uniform(1, 2, (inputs, outputs)), axis=0
    ) + 0.05 * rng.standard_normal((600, outputs))
    index = pd.date_range("2020", periods=600, freq="250ms")
    res = FIR(
        pd.DataFrame(y * 1e-9 ** np.arange(outputs), index), u * [1, 1e9][:inputs], range(1, 25), kernel="tc", noise=0
    ).fit()
    band = res.get_impulse_response(conditional=True)
    estimate, sd = (band[name].values.reshape(outputs, inputs, 24) for name in ("estimate", "sd"))
    for system in res.to_dlti(), res.to_control():
        assert system.dt == 0.25
        assert_allclose(taps(system, 25)[..., 1:], estimate, rtol=1e-9)
    reduced = res.to_control("auto")
    assert isinstance(reduced, control.StateSpace) and reduced.nstates <= 3 and reduced.input_labels[0].startswith("u")
    assert (np.linalg.norm(taps(reduced, 25)[..., 1:] - estimate, axis=-1) <= np.linalg.norm(sd, axis=-1)).all()
    assert np.abs(reduced.poles() - 0.6).min() < 0.02


def test_a_long_response_is_reduced_to_its_poles():
    rng = np.random.default_rng(1)
    u, pole = rng.standard_normal(60_000), 0.999 * np.exp(0.01j)
    res = FIR(
        signal.lfilter([1e-2], np.poly([pole, pole.conjugate()]), u) + rng.standard_normal(60_000),
        u,
        6000,
        kernel="ss",
        noise=0,
        initial="pw",
    ).fit()
    with pytest.raises(ValueError, match="pass order="):
        res.to_dlti()
    assert np.abs(np.linalg.eigvals(res.to_dlti(2, dt=5).A) - pole).min() < 5e-5


@pytest.mark.parametrize("order", [None, 100])
@pytest.mark.parametrize("unit", [1, 1e-15])
def test_scipy_gives_the_frequency_response_of_a_long_system(order, unit):
    y, u = record(1500, g=0.97 ** np.arange(200) * np.cos(0.2 * np.arange(200)))
    res = FIR(unit * y, u, 200, kernel="di", noise=0).fit()
    expected = res.get_frequency_response(np.linspace(0, 0.5, 41), conditional=True).estimate[0] / unit
    system, angles = pickle.loads(pickle.dumps(res.to_dlti(order))), np.linspace(0, np.pi, 41)
    for _, found in system.freqresp(angles), signal.dfreqresp(system, angles):
        assert_allclose(np.abs(found) / unit, expected, atol=0.1 if order else 1e-9)
    assert len((system * signal.dlti(0.5, 1, 1, 0, dt=1)).A) == len(system.A) + 1


@pytest.mark.parametrize("options", [{}, {"lags": 90, "kernel": "di", "noise": 0}])
def test_the_automatic_order_holds_a_long_delay(options):
    res = FIR(*record(1000, g=np.append(np.zeros(60), 0.3 * 0.7 ** np.arange(30))), **options).fit()
    band = res.get_impulse_response().isel(input=0, lag=slice(91))
    system = res.to_dlti("auto")
    found = taps(system, band.sizes["lag"])[0, 0]
    assert 60 <= len(system.A) <= 80
    assert (np.abs(found - band.estimate) <= 3 * band.sd + 1e-12).all()


def test_each_input_keeps_its_own_delay():
    response = np.zeros((150, 2, 3))
    for j, delay in enumerate([0, 70, 5]):
        response[delay : delay + 60, :, j] = np.outer(0.5 ** np.arange(60), [1, j + 2])
    system = realize(response, np.full(response.shape, 1e-6), np.zeros(3, bool), "auto")
    assert len(system.A) <= 69 + 4 + 2
    assert_allclose(taps(system, 150), response.transpose(1, 2, 0), atol=1e-5)


def sampled(numerator, denominator, u, delay=0):
    b, a, _ = signal.cont2discrete((numerator, denominator), 1)
    return signal.lfilter(np.append(np.zeros(delay), b[0]), a, u)


@pytest.mark.parametrize("options", [{}, {"lags": 400, "kernel": "tc", "noise": 0}])
def test_one_state_keeps_the_gain_the_time_constant_and_the_delay(options):
    rng = np.random.default_rng(0)
    u = rng.standard_normal(200).repeat(10)
    y = sampled([2], [50, 1], u, 60) + 0.01 * rng.standard_normal(2000)
    res = FIR(y, u, **options).fit()
    gain = res.get_gain().estimate.item()
    system = res.to_control(1)
    assert system.dcgain() == pytest.approx(gain, rel=2e-4) and abs(system.nstates - 61) <= 1
    assert -1 / np.log(np.abs(system.poles()).max()) == pytest.approx(50, rel=0.02)
    s = 1j * np.geomspace(1e-4, 0.04, 20)
    continuous = res.to_control(1, dt=2, continuous=True)
    assert continuous.isctime(strict=True) and continuous.nstates == 7
    assert_allclose(continuous(s), 2 * np.exp(-120 * s) / (100 * s + 1), rtol=0.05)
    assert_allclose(
        signal.step(res.to_lti(pade=5), T=np.arange(300.0))[1][100:],
        sampled([2], [50, 1], np.ones(300), 60)[100:],
        atol=0.02,
    )


def test_too_few_states_lengthen_the_delay_and_keep_the_gain():
    g = sampled([3], np.poly([-0.1] * 4) * 1e4, np.eye(1, 400)[0])[:, None, None]
    steps = taps(realize(g, 1e-6 + 0 * g, np.zeros(1, bool), 1), 400)[0, 0].cumsum()
    assert steps[-1] == pytest.approx(3, rel=1e-3) and np.abs(steps - g.ravel().cumsum()).max() < 0.4


def test_a_continuous_system_has_the_same_samples():
    k = np.arange(200)[:, None, None]
    g = np.array([[1.0, 2], [-3, 0.5]]) * 0.9**k * np.cos(0.5 * k) + np.array([[1.0, 0], [1, 0]]) * (-0.6) ** k
    discrete, continuous = (realize(g, 1e-7 + 0 * g, np.array([False, True]), "auto", each) for each in (None, 0.1))
    again = signal.StateSpace(*signal.cont2discrete(tuple(continuous), 0.1)[:4])
    assert_allclose(taps(again, 60), taps(discrete, 60), atol=1e-8)


def test_each_output_keeps_its_own_delay():
    g = np.zeros((200, 2, 1))
    g[4:, 0, 0] = 0.8 ** np.arange(196)
    g[41:, 1, 0] = 1e6 * 0.5 ** np.arange(159)
    system = realize(g, 1e-6 * g.max(axis=0) + 0 * g, np.zeros(1, bool), 2)
    assert len(system.A) == 2 + 3 + 37
    assert_allclose(taps(system, 200) / [[[1]], [[1e6]]], g.transpose(1, 2, 0) / [[[1]], [[1e6]]], atol=1e-6)


def test_an_unstable_plant_is_exported_with_its_pole():
    setpoint, shocks = np.random.default_rng(0).standard_normal((2, 600))
    y = signal.lfilter([1], [1, -0.5], np.append(0, setpoint[:-1]) + 0.02 * shocks)
    with pytest.warns(UserWarning, match="unstable"):
        res = FIR(y, setpoint - 0.6 * y, predictor=True).fit()
    assert_allclose(taps(res.to_dlti(1), 30)[0, 0, 1:], 1.1 ** np.arange(29), rtol=0.05)
    assert res.to_control(continuous=True).poles().real.max() == pytest.approx(np.log(1.1), rel=0.03)
    with pytest.raises(ValueError, match="give a horizon"):
        res.compare()
    assert "One-step fit" in res.summary().as_text()


def test_a_smooth_response_is_exported_however_long_its_window():
    response = 0.998 ** np.arange(9000.0)[:, None, None]
    assert_allclose(realize(response, 0 * response, np.zeros(1, bool), None).A, [[0.998]])


def test_an_integrating_plant_keeps_its_integrator():
    u, noise = np.random.default_rng(0).standard_normal((2, 400))
    with pytest.warns(UserWarning, match="integrates u"):
        res = FIR(u.cumsum() + 0.05 * noise, u).fit()
    assert np.isinf(res.get_gain().estimate)
    assert_allclose(taps(res.to_dlti(), 300)[0, 0], res.impulse_responses(299), atol=1e-12)


def test_leads_are_no_system():
    with pytest.raises(ValueError, match="not a causal"):
        FIR(*record(), range(-2, 20), kernel="tc").fit().to_dlti()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "control", None)
    with pytest.raises(ImportError, match=r"pip install 'ssmikf\[control\]'"):
        FIR(*record(), 9, kernel="tc").fit().to_control()


def test_the_regressor_works_in_pipelines_and_searches():
    y, u = record()
    pipeline = make_pipeline(StandardScaler(), FIRRegressor(kernel="tc", noise="white", continues=True))
    search = GridSearchCV(pipeline, {"firregressor__lags": [1, 20]}, cv=TimeSeriesSplit(3)).fit(u[:, None], y)
    assert search.best_params_ == {"firregressor__lags": 20} and search.best_score_ > 0.97


def test_labels_tell_the_regressor_whether_rows_carry_on():
    y, u = dated()
    X, model = u, FIRRegressor(20, kernel="tc", noise="white")
    fitted = clone(model).fit(X[:300], y[:300])
    assert_allclose(fitted.predict(X[300:][::-1])[::-1], fitted.results_.forecast(100, X))
    assert_allclose(fitted.predict(-X[:50][::-1])[::-1], fitted.results_.get_response(-X[:50]).estimate)
    assert cross_val_score(model, X, y, cv=KFold(4)).min() > 0.9


def test_the_regressor_follows_scikit_learn_on_feature_names():
    y, X = dated(200)
    model = FIRRegressor(10, kernel="tc", noise="white")
    named, plain = clone(model).fit(X, y), clone(model).fit(X.to_numpy(), y)
    expected = named.predict(X)
    assert list(named.feature_names_in_) == ["a", "b"] and not hasattr(plain, "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_allclose(plain.predict(X), expected)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_allclose(named.predict(X.to_numpy()), expected)
    with pytest.raises(ValueError, match="same order"):
        named.predict(X[["b", "a"]])
    numbered = clone(model).fit(X.set_axis([0, 1], axis=1), y)  # numbers are no names, so position counts
    assert_allclose(numbered.predict(X.set_axis([1, 0], axis=1)), expected)
