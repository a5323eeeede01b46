import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from simulated import KERNELS, dated, lagged, record, respond, taps
from statsmodels.tools.numdiff import approx_fprime

import ssmikf
from ssmikf.engines.woodbury import by_blocks
from ssmikf.terms.specification import INITIALS


def awkward_model(kernel, initial, noise, **options):
    """Two inputs with their own windows, leads, a trend, a regressor and missing rows."""
    y, u = dated(90)
    y.iloc[[30, 31, 50, 52]] = np.nan
    lags = {"a": range(-2, 10), "b": range(2, 7)}
    exog = np.cos(np.arange(90.0))
    return ssmikf.FIR(
        y, u + 2, lags, kernel=KERNELS[kernel], initial=initial, noise=noise, trend="ct", exog=exog, **options
    )


def somewhere(model):
    z = model.untransform_params(model.start_params)
    return z + 0.1 * np.random.default_rng(0).standard_normal(len(z))


@pytest.mark.parametrize("initial", INITIALS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_engines_agree(kernel, initial):
    model = awkward_model(kernel, initial, noise=2 if initial == "auto" else "white")
    gaps = ssmikf.cross_check(model.smooth(somewhere(model), transformed=False), ["dense", "statsmodels"])
    assert (gaps < 1e-8).all(axis=None), gaps


@pytest.mark.parametrize("initial", INITIALS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gradient_matches_differences(kernel, initial):
    model = awkward_model(kernel, initial, noise=3 if initial == "auto" else "white")
    z = somewhere(model)
    expected = approx_fprime(z, lambda z: model.loglike(z, transformed=False), 1e-4, centered=True)
    assert_allclose(model.score(z, transformed=False), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_engines_and_gradients_at_the_corners_of_the_bounds(kernel):
    model = awkward_model(kernel, "auto", "white")
    space, rng = model._space, np.random.default_rng(0)
    sizes = np.array([name.endswith("snr") for name in space.names])
    for corner in [np.zeros(len(sizes)), np.ones(len(sizes)), *rng.integers(2, size=(3, len(sizes)))]:
        z = np.where(corner, space.upper, space.lower)
        z[sizes] = rng.choice([-12, 0, 6], sizes.sum())
        gaps = ssmikf.cross_check(model.smooth(z, transformed=False), ["dense", "statsmodels"])
        assert (gaps < 1e-8).all(axis=None), (z, gaps)
        z += np.where(corner, -2e-4, 2e-4)
        slopes = [approx_fprime(z, lambda z: model.loglike(z, False), step, centered=True) for step in (2e-5, 4e-5)]
        assert_allclose(model.score(z, transformed=False), (4 * slopes[0] - slopes[1]) / 3, rtol=1e-4, atol=2e-4)


def test_the_papers_formulas_in_the_users_units():
    y, u = record(80)
    y, u = 300 * y, u / 7
    model = ssmikf.FIR(y, u, range(1, 16), kernel="tc", noise="white", trend="n", initial="pw")
    res = model.fit()
    snr, beta = res.params
    shape = np.exp(-beta * np.maximum.outer(np.arange(1, 16), np.arange(1, 16)))
    kernel, phi = snr * shape / np.trace(shape) / np.mean(u**2), lagged(u, range(1, 16))
    sigma = phi @ kernel @ phi.T + np.eye(80)
    scale = y @ np.linalg.solve(sigma, y) / 80  # (22)
    assert_allclose(model.prior_covariance(res.params)["u"], kernel)
    assert_allclose(taps(res)[0], kernel @ phi.T @ np.linalg.solve(sigma, y))  # (4b)
    assert_allclose([res.scale, res.llf], [scale, stats.multivariate_normal(cov=scale * sigma).logpdf(y)])


def test_flat_effects_are_the_limit_of_a_wide_prior():
    y, u = record(60)
    x = np.column_stack([np.ones(60), np.arange(1, 61), 5 * np.cos(np.arange(60))])
    y = y + x @ [2, 0.1, -1]
    model = ssmikf.FIR(y, u + 1, 8, kernel="tc", noise="white", trend="ct", exog=x[:, 2], initial="pw")
    res, phi, wide = model.fit(), lagged(u + 1, range(9)), 1e4
    sigma = res.scale * (phi @ model.prior_covariance(res.params)["u"] @ phi.T + np.eye(60)) + wide * x @ x.T
    density = -(np.linalg.slogdet(2 * np.pi * sigma)[1] + y @ np.linalg.solve(sigma, y)) / 2
    assert res.llf == pytest.approx(density + 1.5 * np.log(2 * np.pi * wide), abs=1e-3)
    effects = res.get_effects(conditional=True)
    assert_allclose(effects.estimate, wide * x.T @ np.linalg.solve(sigma, y), rtol=1e-4)
    assert_allclose(effects.sd[0] ** 2, wide - wide**2 * x[:, 0] @ np.linalg.solve(sigma, x[:, 0]), rtol=0.02)


def test_the_statsmodels_form_stands_alone():
    y, u = record(70)
    model = ssmikf.FIR(5 * y, u / 3, 6, kernel="tc", noise=1)
    res, plain = model.fit(), model.to_statespace()
    assert_allclose(plain.get_taps(plain.smooth(res.params, cov_type="none"))["u"], taps(res)[0])
    other = res.params * 0.8
    assert plain.loglike(other) - plain.loglike(res.params) == pytest.approx(model.loglike(other) - res.llf)
    assert plain.fit(disp=False).llf == pytest.approx(plain.loglike(res.params), abs=0.01)


@pytest.mark.parametrize("engine", ["dense", "statsmodels"])
def test_other_engines_fit_to_the_same_answer(engine):
    y, u = record(60)
    ours, theirs = (ssmikf.FIR(y, u, 6, kernel="tc", noise=1, engine=name).fit() for name in ("information", engine))
    assert theirs.engine == engine
    assert theirs.llf == pytest.approx(ours.llf, abs=0.005)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_is_not_beaten_by_many_starts(seed):
    rng, k = np.random.default_rng(seed), np.arange(40)[:, None]
    g = (rng.uniform(0.3, 0.97, 3) ** k * np.cos(rng.uniform(0, 1.5, 3) * k)) @ rng.standard_normal(3)
    (y, a), (more, b) = record(200, seed, sd=0.3, g=g), record(200, seed + 50, sd=0)
    model = ssmikf.FIR(y + more, np.column_stack([a, b]), 30, kernel="dc", noise="white")
    rivals = [model.fit(rng.uniform(-4, 1, 6), transformed=False).llf for _ in range(8)]
    assert model.fit().llf > max(rivals) - 0.05


def test_an_engine_too_big_for_memory_is_refused():
    y, u = record(40_000)
    with pytest.raises(ValueError, match="engine 'dense' would need.*use engine='information'"):
        ssmikf.FIR(y, u, 20, engine="dense").fit()


@pytest.mark.parametrize("rows", [30, 300])  # fewer rows than coefficients, and more
def test_one_of_many_inputs_changes_its_prior_as_in_the_dense_formulas(rows):
    rng = np.random.default_rng(0)
    u = rng.standard_normal((rows, 4)) + rng.standard_normal((rows, 1))
    y = respond(u[:, 0] - u[:, 2]) + 0.3 * rng.standard_normal(rows)
    model, dense = (ssmikf.FIR(y, u, 15, kernel="dc", noise=1, initial="pw", engine=k) for k in ("auto", "dense"))
    z = np.append(np.tile([0.5, -1.5, -1.0], 4), 0.3)
    moved, apart = z + np.pad([1.5, -0.7, 1.0], (6, 4)), by_blocks(model._engine, z)
    member, before, after = apart.posterior(moved), dense._engine.posterior(z), dense._engine.posterior(moved)
    assert member.baseline is not None
    assert_allclose(member.evaluation[:2], after.evaluation[:2], rtol=1e-9)
    assert_allclose(member.mean, after.mean, atol=1e-9)
    old, new = (each.variance_of(np.asarray) / each.evaluation.scale for each in (before, after))
    assert_allclose(member.variance_of(np.asarray) / before.evaluation.scale, new - old, atol=1e-9)


@pytest.mark.parametrize(("engine", "rtol"), [("information", 0.15), ("iterative", 0.3)])  # the second is a surrogate
def test_bands_of_many_inputs_are_those_of_the_whole_system(engine, rtol, monkeypatch):
    rng = np.random.default_rng(0)
    u = rng.standard_normal((600, 5)) + 0.5 * rng.standard_normal((600, 1))
    y = respond(u[:, :4] @ [1, -1, 0.3, 0.1]) + 0.2 * rng.standard_normal(600)
    res, whole = (ssmikf.FIR(y, u, 15, kernel="dc", noise=1, engine=each) for each in (engine, "auto"))
    res = res.fit()
    monkeypatch.setitem(whole.problem.__dict__, "many_inputs", False)
    assert_allclose(res.get_step_response().sd, whole.smooth(res.params).get_step_response().sd, rtol=rtol)


def test_a_pilot_leads_to_the_exact_engine_s_own_optimum():
    y, u = record(1500, ar=0.5, g=0.3 * 0.98 ** np.arange(300))
    piloted, plain = (ssmikf.FIR(y, u, 299, kernel="tc", noise=1, engine=k) for k in ("auto", "information"))
    assert piloted._engine.pilot and not plain._engine.pilot
    assert piloted.fit().llf == pytest.approx(plain.fit().llf, abs=0.02)
