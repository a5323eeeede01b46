"""The samplers, by simulation-based calibration, and the particle filter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from ssmikf import FIR, Additive, Smoother, kernels
from ssmikf.terms import Random, Trend

SIZE = stats.lognorm(1.0, scale=0.1)
REPEATS, KEPT, THINNING = 120, 9, 6


def walk(rng, rows, order, variance):
    steps = variance**0.5 * rng.standard_normal(rows)
    return steps.cumsum() if order == 1 else steps.cumsum().cumsum()


def smoother(rng):
    ratio = SIZE.rvs(random_state=rng)
    curve = 3 * walk(rng, 25, 2, ratio)
    return (
        Smoother(curve + 3 * rng.standard_normal(25)),
        {"curve.ratio": SIZE},
        {"curve.ratio": ratio, "scale": 9, "curve": curve},
    )


def counts(rng, family="poisson"):
    ratio, dispersion = SIZE.rvs(2, random_state=rng) * [1, 3]
    rate = np.exp(walk(rng, 20, 1, ratio) + rng.uniform(0, 2))
    priors, truth = {"curve.ratio": SIZE}, {"curve.ratio": ratio, "curve": rate}
    if family == "negbin":
        priors["dispersion"], truth["dispersion"] = stats.lognorm(1.0, scale=0.3), dispersion
        rate = rate * rng.gamma(1 / dispersion, dispersion, 20)
    return Smoother(rng.poisson(rate), order=1, family=family), priors, truth


def overdispersed(rng):
    return counts(rng, "negbin")


def additive(rng):
    (ratio, snr), group = SIZE.rvs(2, random_state=rng) * [1, 5], np.arange(40) % 5
    effects = snr**0.5 * rng.standard_normal(5)
    trend = walk(rng, 40, 1, ratio)
    y = rng.binomial(4, special.expit(trend - trend.mean() + rng.uniform(-1, 1) + effects[group]))
    priors = {"trend.ratio": SIZE, "group.snr": stats.lognorm(1.0, scale=0.5)}
    return (
        Additive(y, [Trend(1), Random(group)], "binomial", trials=4),
        priors,
        {"trend.ratio": ratio, "group.snr": snr, "group": effects},
    )


def fir(rng):
    priors = {"u.snr": stats.lognorm(1.0), "u.beta": stats.lognorm(0.7, scale=0.5), "ar.L1": stats.uniform(-0.8, 1.6)}
    truth = {name: prior.rvs(random_state=rng) for name, prior in priors.items()}
    kernel, u, noise = kernels.TC(beta=truth["u.beta"]), rng.standard_normal(40), rng.standard_normal(140)
    truth["u"] = kernel.draw(6, rng=rng)[0] * (truth["u.snr"] / np.trace(kernel.matrix(6)) / np.mean(u**2)) ** 0.5
    noise = np.convolve(noise, truth["ar.L1"] ** np.arange(100))[100:140]
    y = np.convolve(u, truth["u"])[:40] + noise
    return FIR(y, u, 5, kernel="tc", noise=1, trend="n", initial="pw"), priors, truth | {"scale": 1}


@pytest.mark.parametrize("simulate", [smoother, counts, overdispersed, additive, fir])
def test_the_truth_ranks_uniformly_among_the_draws(simulate):
    ranks = []
    for seed in range(REPEATS):
        model, priors, truth = simulate(np.random.default_rng([7, seed]))
        start = [priors[name].median() for name in model.param_names]
        draws = model.smooth(start).sample(KEPT * THINNING, 1, warmup=20, priors=priors, rng=seed)
        kept = draws.isel(chain=0, draw=slice(THINNING - 1, None, THINNING))
        ranks.append([np.ravel((kept[name].values < value).sum(axis=0))[-1] for name, value in truth.items()])
    for name, column in zip(truth, np.transpose(ranks)):
        assert stats.chisquare(np.bincount(column // 2, minlength=5)).pvalue > 0.002, name


def test_the_sampler_corrects_the_laplace_approximation():
    # With a flat prior on the log rate, the posterior of a rate after 2 events is exactly Gamma(2).
    draws = Additive(np.array([0, 2, 0, 0]), [], "poisson").fit().sample(2000, 1)
    assert stats.kstest(np.exp(draws.effects.values.ravel()[::2]), stats.gamma(2, scale=1 / 4).cdf).pvalue > 0.01


def test_draws_are_seeded_and_in_the_users_units():
    rng = np.random.default_rng(0)
    u = 1e3 * rng.standard_normal(200) + 50
    res = FIR(7 + np.convolve(u, [0.1, 0.05])[:200] + rng.standard_normal(200), u, 3, kernel="tc", noise=0).fit()
    draws = res.sample(200, 2, warmup=50)
    assert draws.equals(res.sample(200, 2, warmup=50)) and not draws.u[0].equals(draws.u[1])
    assert draws.u.dims == ("chain", "draw", "u.lag")
    assert_allclose(draws.u.std(["chain", "draw"])[:2], res.get_impulse_response().sd[0, :2], rtol=0.15)
    assert_allclose(draws.effects.mean(), res.get_effects().estimate, atol=0.03)
    assert_allclose(draws.scale.mean(), res.scale, rtol=0.05)


def test_adaptive_draws_stay_near_the_adaptive_fit():
    rng, truth = np.random.default_rng(1), 6.0 * (np.arange(150) > 70)
    res = Smoother(truth + rng.standard_normal(150), order=1, adaptive=True).fit()
    draws = res.sample(150, 2, warmup=100).curve
    assert np.std(draws.mean(["chain", "draw"]) - truth) < 0.3
    assert 0.5 < np.median(draws.std(["chain", "draw"]) / res.get_curve().sd) < 1.5


@pytest.mark.parametrize("method", ["bootstrap", "auxiliary"])
def test_particles_converge_to_the_kalman_filter(method):
    rng = np.random.default_rng(2)
    x, weights = rng.uniform(0, 60, 60).round(), rng.uniform(1, 4, 60)
    res = Smoother(100 * np.sin(x / 6) + 30 * rng.standard_normal(60), x, weights=weights, smoothing=20).fit()
    exact, errors = res.get_curve(kind="filtered", conditional=True)[["estimate", "sd"]].isel(x=slice(2, None)), []
    for particles in 300, 30_000:
        cloud = res.particle_filter(particles, method=method)
        errors.append((abs(cloud.curve - exact) / exact.sd).mean().to_array().max())
    assert errors[1] < min(0.02, errors[0] / 4)
    assert cloud.llf == pytest.approx(res.llf, abs=0.2)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "negbin"])
def test_updating_on_line_checks_the_laplace_likelihood(family):
    rng, rate = np.random.default_rng(3), np.exp(1 + np.sin(np.arange(90) / 8))
    y, size = rng.poisson(rate) * 1.0, {"trials": 20} if family == "binomial" else {}
    y[70] = np.nan
    whole = Smoother(y, order=1, family=family, **size).fit()
    cloud = Smoother(y[:60], order=1, family=family, **size).smooth(whole.params).particle_filter()
    cloud.update(y[60], **size)
    last = cloud.update(y[61:], **size).isel(x=-1)
    assert last.x == 89 and len(cloud.curve.x) == 90
    assert last.estimate.item() == pytest.approx(whole.get_curve().estimate[-1].item(), rel=0.08)
    assert cloud.llf == pytest.approx(whole.llf, abs=0.5)
    with pytest.raises(ValueError, match="has reached 89"):
        cloud.update(1, x=3, **size)


def test_the_auxiliary_filter_is_exact_through_a_jump_that_the_bootstrap_misses():
    y = np.array([3, 5, 2, 4, 0, 3, 60, 75, 70, 9, 0, 4])
    res = Smoother(y, order=1, family="poisson").smooth([0.5])
    # The same filter by numerical integration, from a flat start.
    grid = np.linspace(-5, 6, 1101)
    density, means = np.ones(len(grid)), []
    for count in y:
        density = density * stats.poisson.pmf(count, np.exp(grid))
        means.append(density @ np.exp(grid) / density.sum())
        density = stats.norm.pdf(grid[:, None] - grid, scale=0.5**0.5) @ density * 0.01
    errors = {}
    for method in "bootstrap", "auxiliary":
        clouds = [res.particle_filter(2000, rng=seed, method=method) for seed in range(6)]
        errors[method] = np.std([cloud.llf for cloud in clouds])
    assert errors["auxiliary"] < errors["bootstrap"] / 3
    assert np.mean([cloud.llf for cloud in clouds]) == pytest.approx(np.log(density.sum() * 0.01), abs=0.2)
    assert_allclose(np.mean([cloud.curve.estimate[3:] for cloud in clouds], axis=0), means[3:], rtol=0.03)
    with pytest.raises(ValueError, match="method must be"):
        res.particle_filter(method="guided")
