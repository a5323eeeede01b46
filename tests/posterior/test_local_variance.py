"""The log variance of an adaptive walk, and priors on variances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ssmikf
from ssmikf import FIR, Additive, Smoother
from ssmikf.terms import Linear

PRIORS = {
    "scale": stats.invgamma(4, scale=300),
    "curve.variance": stats.invgamma(3, scale=900),
    "log_variance.variance": stats.invgamma(3, scale=1),
}


def from_the_prior(rng, rows, size=None):
    """Return draws of the variances under PRIORS, and of h as a first-order walk."""
    out = {name: prior.rvs(size, random_state=rng) for name, prior in PRIORS.items()}
    logs = rng.standard_normal((rows - 1, *np.shape(out["scale"]))).cumsum(axis=0) * out["log_variance.variance"] ** 0.5
    return out, logs - logs.mean(axis=0) + np.log(out["curve.variance"])


def log_likelihoods(y, scales, variances):
    """Return the density of the differences of a first-order walk in noise, for each row of shock `variances`."""
    difference = np.diff(np.eye(len(y)), axis=0)
    cov = scales[:, None, None] * (difference @ difference.T) + variances[:, :, None] * np.eye(len(y) - 1)
    return -(np.linalg.slogdet(cov)[1] + np.linalg.solve(cov, np.diff(y)[None, :, None])[..., 0] @ np.diff(y)) / 2


def assert_moments(draws, values, logs, tolerance):
    """Compare the mean and sd of some draws with those of weighted values."""
    weights = np.exp(logs - logs.max())
    mean = np.average(values, weights=weights)
    sd = np.average((values - mean) ** 2, weights=weights) ** 0.5
    assert abs(np.mean(draws) - mean) < tolerance * sd and abs(np.std(draws) / sd - 1) < tolerance


def calibration_ranks(repeats, thinning=4):
    ranks = []
    for seed in range(repeats):
        rng = np.random.default_rng([11, seed])
        truth, logs = from_the_prior(rng, 14)
        curve = np.append(0, np.exp(logs / 2) * rng.standard_normal(13)).cumsum()
        res = Smoother(curve + truth["scale"] ** 0.5 * rng.standard_normal(14), order=1, adaptive=True).fit()
        draws = res.sample(9 * thinning, 1, warmup=15, priors=PRIORS, rng=seed)
        kept = draws.isel(chain=0, draw=slice(thinning - 1, None, thinning))
        below = [kept[name] < truth[name] for name in ("scale", "log_variance.variance")]
        below += [kept.log_variance[:, 0] < logs[0], kept.log_variance[:, 7] < logs[7], kept.curve[:, 7] < curve[7]]
        ranks.append(np.sum(below, axis=1))
    return np.transpose(ranks)


def test_the_true_log_variance_ranks_uniformly_among_its_draws():
    for ranks in calibration_ranks(30):
        assert stats.chisquare(np.bincount(ranks // 2, minlength=5)).pvalue > 0.001


def test_second_order_draws_are_those_of_importance_sampling():
    rng = np.random.default_rng(2)
    y = 10 * rng.standard_normal(12) + 150 * (np.arange(12) > 4)
    variances, logs = from_the_prior(rng, 12, 100_000)
    shape = (logs - logs[0]).cumsum(axis=0)
    line = np.arange(11)[:, None] - 5  # whose slope has a flat prior
    shape += line * (rng.uniform(-3, 3, 100_000) - (line * shape).sum(axis=0) / (line**2).sum())
    logs = shape - shape.mean(axis=0) + logs.mean(axis=0)
    weights = log_likelihoods(y, variances["scale"], np.exp(logs.T))
    draws = Smoother(y, order=1, adaptive=2).fit().sample(600, 1, warmup=100, priors=PRIORS)
    for name in "scale", "log_variance.variance":
        assert_moments(np.log(draws[name].values), np.log(variances[name]), weights, 0.35)
    for k in 0, 4, 10:
        assert_moments(draws.log_variance.values[..., k], logs[k], weights, 0.35)


def test_inverse_gamma_priors_give_the_posterior_of_a_grid():
    y = 30 * np.random.default_rng(0).standard_normal(10)
    priors = {name: PRIORS[name] for name in ("scale", "curve.variance")}
    draws = Smoother(y, order=1, weights=4).fit().sample(1000, 1, warmup=100, priors=priors)
    scale, variance = (each.ravel() for each in np.meshgrid(*[np.geomspace(10, 1e5, 80)] * 2))
    logs = log_likelihoods(y, scale / 4, np.outer(variance, np.ones(9))) + np.log(scale * variance)
    logs += priors["scale"].logpdf(scale) + priors["curve.variance"].logpdf(variance)
    assert_moments(np.log(draws.scale.values), np.log(scale), logs, 0.25)
    assert_moments(np.log(draws.scale * draws["curve.ratio"] / 4).values, np.log(variance), logs, 0.25)


def test_an_inverse_gamma_prior_is_conjugate_in_a_regression():
    x, y = 10 * np.random.default_rng(0).standard_normal((2, 12))
    draws = Additive(y, [Linear(x)]).fit().sample(800, 1, warmup=10, priors={"scale": PRIORS["scale"]})
    exact = stats.invgamma(4 + 10 / 2, scale=300 + np.polyfit(x, y, 1, full=True)[1].item() / 2)
    assert stats.kstest(draws.scale.values[0, ::4], exact.cdf).pvalue > 0.001
    sure = {"scale": stats.invgamma(1000, scale=50_000)}
    assert_allclose(FIR(y, x, 2, kernel="tc", noise=0).fit().sample(20, 1, warmup=60, priors=sure).scale, 50, rtol=0.2)


def test_a_second_order_log_variance_follows_a_gradual_change(tmp_path):
    logs = np.linspace(-2, 8, 399)
    errors = np.zeros(2)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        y = np.append(0, np.exp(logs / 2) * rng.standard_normal(399)).cumsum() + 0.3 * rng.standard_normal(400)
        fits = [Smoother(y, order=1, adaptive=order).fit() for order in (1, 2)]
        errors += [np.abs(np.log(res.scale / res.smoothing) - logs).mean() / 4 for res in fits]
    assert errors[1] < min(0.3, errors[0] / 1.2)
    fits[1].save(tmp_path / "fit.nc")
    loaded = ssmikf.load(tmp_path / "fit.nc")
    assert_allclose(loaded.get_curve().sd, fits[1].get_curve().sd)
    assert_allclose(*(res.sample(3, 1, warmup=0).log_variance for res in (loaded, fits[1])), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "priors", "message"),
    [
        ({"adaptive": 3}, {}, "order of 1 or 2"),
        ({}, {"log_variance.variance": PRIORS["scale"]}, "may be given only for"),
        ({"family": "poisson"}, {"scale": PRIORS["scale"]}, "may be given only for"),
        ({}, dict.fromkeys(["curve.ratio", "curve.variance"], PRIORS["scale"]), "not for both"),
        ({}, {"scale": (2, 1)}, "SciPy distribution"),
        ({"adaptive": True}, {"scale": stats.uniform(1e9, 1)}, "no weight"),
    ],
)
def test_bad_priors_are_named(options, priors, message):
    y = np.random.default_rng(0).poisson(5, 20)
    with pytest.raises((ValueError, TypeError), match=message):
        Smoother(y, **options).fit().sample(2, 1, warmup=2, priors=priors)
