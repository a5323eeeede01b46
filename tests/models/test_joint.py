"""A kernel whose C has a row for each output."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from simulated import lagged, record, taps

import ssmikf
from ssmikf import kernels

T = np.arange(1, 16)


def drift(beta):
    return -beta * np.eye(2)


def rows(rho):
    return [[1, 0], [rho, (1 - rho**2) ** 0.5]]


def half(beta):
    return beta / 2


def start(beta):
    return 1 / beta


BOUNDS = {"beta": (0.01, 2), "rho": (-1, 1)}
PAIR = kernels.SSMi(drift, np.eye(2), rows, start, fade=half, params=BOUNDS)
PLAIN = {"noise": "white", "trend": "n", "initial": "pw"}


def tc(beta):
    return np.exp(-beta * np.maximum.outer(T, T))


def simulated(seed, rho, count=120, sds=(0.3, 3.0)):
    """Return two outputs, their input, and responses that are drawn from correlated TC priors."""
    rng = np.random.default_rng(seed)
    g = np.array(rows(rho)) @ rng.standard_normal((2, 15)) @ np.linalg.cholesky(tc(0.15)).T
    u = rng.standard_normal(count)
    return pd.DataFrame(lagged(u, range(15)) @ g.T + sds * rng.standard_normal((count, 2)), columns=["p", "q"]), u, g


def test_the_kernel_is_the_kronecker_product():
    assert_allclose(0.2 * PAIR.matrix(15, beta=0.2, rho=-0.6), np.kron(tc(0.2), [[1, -0.6], [-0.6, 1]]))
    assert_allclose(0.2 * PAIR.row(1).matrix(15, beta=0.2, rho=-0.6), tc(0.2))
    assert PAIR.draw(5, 3, beta=1, rho=0).shape == (3, 10) and PAIR.stability().status == "stable"
    assert kernels.SSMi(-np.eye(2), lambda t: [np.exp(-t), 1], np.eye(2)).stability().status == "not stable"


def test_the_fit_is_the_optimum_of_the_dense_likelihood():
    y, u, _ = simulated(0, -0.8, 60)
    y.loc[[3, 40], "q"] = np.nan
    res = ssmikf.FIR(y, u, 14, kernel=PAIR, **PLAIN).fit()
    seen = y.notna().to_numpy().T.ravel()
    phi = np.kron(np.eye(2), lagged(u, range(15)))[seen]
    data = y.to_numpy().T.ravel()[seen]

    def parts(point):
        beta, rho, sizes, scales = point[0], point[1], np.exp(point[2:4]), np.exp(point[4:])
        prior = np.kron(np.sqrt(np.outer(sizes, sizes)) * [[1, rho], [rho, 1]], tc(beta) / np.trace(tc(beta)))
        return prior, phi @ prior @ phi.T + np.diag(scales.repeat(60)[seen])

    def deviance(point):
        return -stats.multivariate_normal.logpdf(
            data, cov=stats.Covariance.from_cholesky(np.linalg.cholesky(parts(point)[1]))
        )

    assert list(res.params.index) == ["u.beta", "u.rho", "p.u.snr", "q.u.snr"]
    scales = np.array([each.scale for each in res.channels.values()])
    point = np.concatenate([res.params[:2], np.log(res.params[2:] * scales / np.mean(u**2)), np.log(scales)])
    assert res.llf == pytest.approx(-deviance(point)) and res.model.loglike(res.params) == pytest.approx(res.llf)
    best = optimize.minimize(deviance, point, bounds=[BOUNDS["beta"], (-0.998, 0.998), *[(None, None)] * 4])
    assert -best.fun < res.llf + 0.01
    prior, cov = parts(point)
    gain = linalg.solve(cov, phi @ prior).T
    bands = res.get_impulse_response(conditional=True)
    assert_allclose(bands.estimate.values.ravel(), gain @ data, atol=1e-7)
    assert_allclose(bands.sd.values.ravel() ** 2, np.diag(prior - gain @ phi @ prior), rtol=1e-6)
    assert 0 < res.bse["u.rho"] < 0.5 and "u.rho" in res.summary().as_text()


def test_a_strong_output_helps_a_weak_one_as_far_as_they_are_correlated():
    found, errors, hits = [], np.zeros(2), []
    for seed, rho in enumerate([0.95, -0.95] * 4):
        y, u, g = simulated(seed, rho, sds=(0.3, 5.0))
        joint, apart = (ssmikf.FIR(y, u, 14, kernel=kernel, **PLAIN).fit() for kernel in (PAIR, "tc"))
        found.append(joint.params["u.rho"] / rho)
        errors += [np.linalg.norm(taps(res)[1] - g[1]) for res in (joint, apart)]
        bands = joint.get_impulse_response().isel(input=0)
        hits.append((bands.lower < g) & (g < bands.upper))
    assert np.median(found) > 0.9 and errors[0] < 0.85 * errors[1] and np.mean(hits) > 0.88


def test_new_rows_units_and_saving(tmp_path):
    y, u, _ = simulated(1, 0.9, 160)
    options = {"kernel": PAIR.fixed(beta=0.15) + kernels.Exp(beta=0.5), "noise": 1}
    res = ssmikf.FIR(y[:150], u[:150], 14, **options).fit()
    rescaled = ssmikf.FIR(y[:150] * [1e6, 1], u[:150] / 1e3, 14, **options).smooth(res.params)
    assert_allclose(taps(rescaled), taps(res) * [[[1e9]], [[1e3]]], rtol=1e-6)
    longer = res.append(y[150:], u[150:])
    whole = ssmikf.FIR(y, u, 14, **options).smooth(res.params)
    assert_allclose(taps(longer), taps(whole), atol=0.02)
    assert res.append(y[150:], u[150:], refit=True).llf > longer.llf
    for each in longer, res.extend(y[150:], u[150:]):
        each.save(tmp_path / "fit.nc")
        for copy in ssmikf.load(tmp_path / "fit.nc", [PAIR]), pickle.loads(pickle.dumps(each)):
            assert_allclose(taps(copy), taps(each), atol=1e-8)
            assert_allclose(copy.forecast(2, 1.0), each.forecast(2, 1.0))
    assert_allclose(taps(each), taps(res))
    with pytest.raises(NotImplementedError, match="after apply or extend"):
        _ = each.llf


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (1, {}, "needs a FIR of as many outputs"),
        (3, {}, "2 rows in C, but the outputs are"),
        (2, {"correlated": True}, "correlated=True"),
        (2, {"family": "poisson"}, "family='poisson'"),
        (2, {"lags": 1500}, "stops at 4,000 coefficients"),
    ],
)
def test_what_does_not_suit_several_rows_is_named(outputs, options, message):
    y, u = record(100)
    with pytest.raises(ValueError, match=message):
        ssmikf.FIR(np.tile(y, (outputs, 1)).T, u, **{"lags": 5, "kernel": PAIR, "noise": 0} | options).fit()
