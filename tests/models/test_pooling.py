"""Inputs that share a prior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from simulated import lagged

import ssmikf
from ssmikf import FIR
from ssmikf.engines.information.engine import Information
from ssmikf.engines.information.several import Several

K = np.arange(10)


def bands(seed=0, rows=500, count=6, sd=3.0):
    """Return y, correlated inputs, and responses that change slowly from one input to the next."""
    rng = np.random.default_rng(seed)
    u = signal.lfilter([0.6], [1, -0.8], rng.standard_normal((rows + 10, count + 20)), axis=1)[:, 20:]
    g = 0.3 * np.outer(1 + 0.4 * np.sin(np.arange(count) / 2), K * 0.55**K)
    y = signal.fftconvolve(u, g.T, axes=0).sum(axis=1)[10 : rows + 10]
    return y + sd * rng.standard_normal(rows), u[10:], g


@pytest.mark.parametrize("pool", ["prior", "smooth"])
@pytest.mark.parametrize("lags", [6, range(-2, 5)])
def test_a_pool_agrees_with_the_dense_engine_and_has_the_right_gradient(pool, lags):
    y, u, _ = bands(rows=120, count=3, sd=0.3)
    res = FIR(y, u, lags, kernel="dc", noise=1, pool=pool).fit()
    assert res.model.param_names[0] == "pooled.snr" and ("pooled.across" in res.model.param_names) == (pool == "smooth")
    assert (ssmikf.cross_check(res) < 1e-6).all(axis=None)
    z = np.linspace(0.3, -1, len(res.params))
    rises = [[res.model.loglike(z + sign * step, False) for sign in (1, -1)] for step in 1e-5 * np.eye(len(z))]
    assert_allclose(res.model.score(z, False), np.subtract(*np.transpose(rises)) / 2e-5, atol=1e-4)


def test_the_smooth_prior_is_a_kronecker_product():
    y, u, _ = bands(rows=100, count=3)
    res = FIR(y, u, 4, kernel="tc", noise=0, trend="n", initial="pw", pool="smooth").smooth([0.5, 0.3, 0.2])
    kernel = ssmikf.kernels.TC().matrix(5, beta=0.3)
    sizes = np.sqrt((u**2).mean(axis=0))
    across = np.exp(-0.2 * np.abs(K[:3, None] - K[:3])) / np.outer(sizes, sizes)
    prior = np.kron(across, 0.5 * kernel / np.trace(kernel))
    design = np.hstack([lagged(each, range(5)) for each in u.T])
    expected = prior @ design.T @ np.linalg.solve(design @ prior @ design.T + np.eye(100), y)
    assert_allclose(res.get_impulse_response().estimate.values.ravel(), expected, atol=1e-8)


def test_the_default_pools_weak_related_inputs_and_gains_by_it():
    errors = []
    for seed in range(3):
        y, u, g = bands(seed)
        fits = FIR(y, u, 9).fit(), FIR(y, u, 9, pool="none").fit()
        assert "pooled.snr" in fits[0].model.param_names and "u1.snr" in fits[1].model.param_names
        errors.append([np.linalg.norm(res.get_impulse_response(conditional=True).estimate - g) for res in fits])
    assert np.divide(*np.mean(errors, axis=0)) < 0.75


def test_the_default_leaves_unlike_inputs_apart():
    rng = np.random.default_rng(0)
    u = rng.standard_normal((400, 4))
    y = signal.lfilter([1], [1, -0.8], u[:, 0]) + 0.2 * np.roll(u[:, 1], 6) + 0.05 * rng.standard_normal(400)
    assert "pooled.snr" not in FIR(y, u, 30).param_names


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_pool_forecasts_is_saved_and_has_no_units(family, tmp_path):
    clean, u, _ = bands(1, 305, 4, sd=0.0)
    rng = np.random.default_rng(0)
    mean = np.exp(clean + 4) if family == "poisson" else 50 + 50 * clean
    y = rng.poisson(mean) if family == "poisson" else mean + rng.standard_normal(305)
    res = FIR(y[:300], u[:300], family=family, pool="smooth").fit()
    res.save(tmp_path / "fit.nc")
    again = ssmikf.load(tmp_path / "fit.nc")
    assert_allclose(again.forecast(5, u[300:]), mean[300:], rtol=0.12, atol=1)
    assert again.llf == pytest.approx(res.llf) and "smooth across inputs" in again.summary().as_text().replace(
        "\n", " "
    )
    units = np.array([1e3, 1, 1e-3, 7])
    scaled = FIR(y[:300], u[:300] * units, family=family, pool="smooth").fit()
    assert_allclose(scaled.get_gain().estimate * units, res.get_gain().estimate, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "all"}, "pool must be one of"),
        ({"lags": {"u1": 3, "u2": 4}}, "the same lags"),
        ({"kernel": "tc+osc"}, "share one kernel"),
        ({"engine": "iterative"}, "pool='none'"),
    ],
)
def test_what_a_pool_refuses(options, message):
    y, u, _ = bands(rows=100, count=2)
    with pytest.raises(ValueError, match=message):
        FIR(y, u, **{"lags": 3, "pool": "prior"} | options).fit()


def channels(seed=0, rows=1500, outputs=5, colour=0.0):
    """Return weak outputs of the same inputs, those inputs, and the responses."""
    rng = np.random.default_rng(seed)
    clean, u, g = bands(seed, rows, sd=0.0)
    sizes = rng.uniform(0.7, 1.3, outputs)
    noise = signal.lfilter([3], [1, -colour], rng.standard_normal((rows, outputs)), axis=0)
    return np.outer(clean, sizes) + noise, u, np.multiply.outer(sizes, g)


def shares(res):
    return [
        not any(name.endswith("across") for name in each.model.param_names) and each.model.problem.prior.pooled
        for each in res.channels.values()
    ]


def test_outputs_share_a_pooled_shape_and_agree_with_the_dense_engine(tmp_path):
    y, u, g = channels(rows=500)
    res = FIR(y, u, 9, pool="smooth").fit()
    assert all(shares(res))
    taps = res.get_impulse_response()
    assert np.linalg.norm(taps.estimate - g) < 0.5 * np.linalg.norm(g)
    first = res.channels["y1"]
    assert (ssmikf.cross_check(first) < 1e-6).all(axis=None)
    alone = FIR(y[:, 0], u, 9, kernel=first.model.problem.spec.kernels["u1"], noise=0, pool="none").fit()
    assert_allclose([first.llf, *first.params, *first.bse], [alone.llf, *alone.params, *alone.bse], rtol=1e-2)
    assert_allclose(first.get_gain().sd, alone.get_gain().sd, rtol=1e-2)
    res.save(tmp_path / "fit.nc")
    assert_allclose(ssmikf.load(tmp_path / "fit.nc").get_impulse_response().sd, taps.sd, rtol=1e-5)
    assert "pooled.snr" in str(res.summary())
    assert_allclose(first.append(y[:5, 0], u[:5]).get_gain().estimate, first.get_gain().estimate, atol=0.05)
    turned = FIR(1e3 * y[:, ::-1], u, 9, pool="smooth").fit().get_impulse_response().estimate
    assert_allclose(turned[::-1] / 1e3, taps.estimate, atol=2e-3)


def test_an_output_unlike_the_others_gets_its_own_noise_or_prior():
    y, u, _ = channels(outputs=11)
    y[:, 0] = channels(colour=0.7)[0][:, 0]
    y[700, 1] += 100
    y[:, 2] += np.convolve(u[:, 0], np.pad([1.0], (60, 0)))[: len(y)]
    y[:, 3] += np.convolve(u[:, 4], (-1.0) ** K)[: len(y)] / 2
    model = FIR(y, u, pool="smooth")
    problems = [each.problem for each in model.channels.values()]
    assert problems[0].noise.order == 1 and problems[0].prior.size == 1
    assert problems[1].records[0].outliers.tolist() == [700]
    assert [problem.prior.size > 1 for problem in problems[2:]] == [True, True] + [False] * 7


def test_the_likelihood_of_several_outputs_is_the_sum_of_theirs():
    y, u, _ = channels(rows=200, outputs=3)
    problems = [FIR(each, u, 5, kernel="dc", noise=1, pool="smooth").problem for each in y.T]
    engine = Several(problems)
    z = np.array([-3, -1, -0.5, -1.5, *engine.noise])
    found = engine.differentiate(z)
    each = [Information(problem).differentiate(z) for problem in problems]
    assert_allclose(found.llf, sum(one.llf for one in each))
    assert_allclose(found.gradient[:-1], sum(one.gradient for one in each)[:-1], atol=1e-6)
