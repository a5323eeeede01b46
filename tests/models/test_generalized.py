"""A FIR with a family, against statsmodels' GLM and against draws from the model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, stats
from statsmodels.tools.numdiff import approx_fprime

import ssmikf
from ssmikf import FIR, Additive, Smoother, kernels
from ssmikf.terms import Linear, Smooth, Trend

G = np.array([0.3, 0.2, 0.1])
VAGUE = {"kernel": kernels.DI(beta=1e-3), "noise": "white", "family": "poisson"}


def counts(seed, rows=300, slow=0.0):
    """Return counts, their input and their exposure, by day."""
    rng = np.random.default_rng(seed)
    u, shocks = rng.standard_normal((2, rows))
    exposure = rng.uniform(1, 3, rows)
    y = rng.poisson(exposure * np.exp(1 + signal.lfilter(G, 1, u) + signal.lfilter([slow], [1, -0.9], shocks)))
    days = pd.date_range("2020", periods=rows)
    return pd.Series(y, days, name="n"), pd.Series(u, days, name="u"), pd.Series(exposure, days)


def unpenalized(model):
    return model.smooth(np.full(len(model.param_names), 1e7))


def lagged(u, lags):
    return sm.add_constant(pd.DataFrame({lag: u.shift(lag) for lag in lags})).dropna()


def glm(pieces, lags):
    tables = [lagged(u, lags).assign(y=y, exposure=exposure) for y, u, exposure in pieces]
    table = pd.concat(tables, ignore_index=True)
    return sm.GLM(table.y, table[["const", *lags]], sm.families.Poisson(), exposure=table.exposure).fit()


def assert_is_glm(res, expected):
    response = res.get_impulse_response(conditional=True).isel(input=0)
    assert_allclose(response.estimate, expected.params.iloc[1:], atol=1e-6)
    assert_allclose(response.sd, expected.bse.iloc[1:], rtol=1e-4)
    assert res.get_effects().estimate.item() == pytest.approx(expected.params["const"], abs=1e-6)


def test_it_is_a_fir():
    y, u, exposure = counts(0)
    model = FIR(y, u, 3, family="poisson", exposure=exposure, noise=1, trend="ct", noise_variance="profile")
    assert type(model) is FIR and isinstance(model.fit(), ssmikf.FIRResults)
    assert model.term_names == ["u", "trend", "noise"]


@pytest.mark.parametrize("lags", [range(4), range(-2, 3), range(-3, -1)])
def test_leads_and_lags_under_a_vague_prior_are_the_glm(lags):
    y, u, exposure = counts(1)
    res = unpenalized(FIR(y, u, lags, exposure=exposure, **VAGUE))
    expected = glm([(y, u, exposure)], lags)
    assert_is_glm(res, expected)
    assert_allclose(res.fittedvalues.dropna(), expected.fittedvalues, rtol=1e-5)


def test_several_records_and_appended_rows_are_the_glm_of_them_all():
    pieces = [counts(2, 100), counts(3, 150)]
    sizes = [exposure for *_, exposure in pieces]
    res = unpenalized(
        FIR.from_records([piece[:2] for piece in pieces], 3, exposure=sizes, shared_constant=True, **VAGUE)
    )
    assert_is_glm(res, glm(pieces, range(4)))
    assert len(res.resid) == 150 and np.isfinite(res.standardized_forecasts_error).sum() == 147
    y, u, exposure = pieces[1]
    first = unpenalized(FIR(y[:90], u[:90], 3, exposure=exposure, **VAGUE))
    assert_is_glm(first.append(y[90:], u[90:], exposure=exposure.values[90:]), glm(pieces[1:], range(4)))


@pytest.mark.parametrize("noise", [1, (1, 0, 1)])
def test_no_disturbance_carries_from_one_record_into_the_next(noise):
    records = [counts(seed, 80, slow=0.2)[:2] for seed in (4, 5)]
    options = {"kernel": "tc", "noise": noise, "family": "poisson"}
    one, other = (FIR.from_records(each, 0, **options) for each in (records, records[::-1]))
    params = one.start_params
    params[:1] = 1e-9  # the size of the prior is relative to the input as the first record opens
    assert one.loglike(params) == pytest.approx(other.loglike(params), abs=1e-5)


def test_apply_and_extend_keep_the_response():
    y, u, exposure = counts(6, 4000)
    res = unpenalized(FIR(y[:3950], u[:3950], 3, exposure=exposure, **VAGUE))
    means = glm([(y[:3950], u[:3950], exposure)], range(4)).predict(lagged(u, range(4))) * exposure
    extended = res.extend(y[3950:3970], u[3950:3970], exposure=exposure)
    again = extended.extend(y[3970:], u[3970:], exposure=exposure)
    applied = res.apply(y[3950:], u[3950:], exposure=exposure)
    for new, rows in (extended, slice(3950, 3970)), (again, slice(3970, None)), (applied, slice(3953, None)):
        assert_allclose(new.fittedvalues.dropna(), means[rows], rtol=1e-5)
        assert new.get_gain().equals(res.get_gain()) and new.nobs_effective == len(y[rows])
        # So long a sample leaves the coefficients as good as known.
        assert new.llf == pytest.approx(stats.poisson.logpmf(y[rows], means[rows]).sum(), abs=0.3)
        assert 0.6 < np.nanstd(new.standardized_forecasts_error) < 1.4 and "Log Likelihood" in str(new.summary())
    assert_allclose(res.get_response(u[3950:]).estimate[3:], (means / exposure)[3953:], rtol=1e-5)
    assert res.extend(y[3950:] * np.nan, u[3950:], exposure=1).llf == pytest.approx(0)
    with pytest.raises(ValueError, match="the new rows need exposure="):
        res.append(y[3950:], u[3950:])


def test_extend_lets_a_level_follow_the_new_counts():
    rng = np.random.default_rng(7)
    u = rng.standard_normal(340)
    level = 3 + 0.05 * rng.standard_normal(340).cumsum() + np.clip(np.arange(340) - 300, 0, 20) / 20
    y = rng.poisson(np.exp(level + 0.3 * u))
    res = FIR(y[:300], u[:300], 1, kernel="tc", noise="white", trend="level", family="poisson").fit()
    assert np.log(res.extend(y[300:], u[300:]).forecast(1, 0.0)) == pytest.approx(level[-1], abs=0.25)
    assert np.log(res.forecast(1, 0.0)) == pytest.approx(level[299], abs=0.25)


def test_simulations_have_the_predictive_distribution():
    y, u, exposure = counts(8, slow=0.2)
    res = FIR(y, u, 3, kernel="tc", noise=1, family="poisson", exposure=exposure).fit()
    paths = res.simulate(5, anchor="end", inputs=1.0, exposure=10, repetitions=3000)
    limits = res.get_forecast(5, 1.0, exposure=10, conditional=True).conf_int(0.2)
    assert paths.index.equals(limits.index) and (paths % 1 == 0).all(axis=None)
    assert_allclose(paths.quantile([0.1, 0.9], axis=1).T, limits, rtol=0.06, atol=1)
    # From the start the disturbance is drawn afresh, so it owes nothing to the one that was fitted.
    noise = res.get_components().estimate.sel(component="noise")
    fresh = np.log(res.simulate(300, repetitions=200).mean(axis=1) / res.fittedvalues)
    assert np.polyfit(noise[3:], fresh[3:], 1)[0] == pytest.approx(-1, abs=0.1)


def test_components_add_up_to_the_log_rate():
    y, u, exposure = counts(9, slow=0.2)
    res = FIR(y, u, 3, kernel="tc", noise=1, seasonal=7, family="poisson", exposure=exposure).fit()
    parts = res.get_components().estimate.to_pandas().T
    assert set(parts) == {"u", "trend", "seasonal7", "noise"}
    assert_allclose(parts.sum(axis=1, skipna=False), np.log(res.fittedvalues / exposure))
    driven = signal.lfilter(res.impulse_responses(3), 1, u)[3:]
    assert np.ptp(parts.u[3:] - driven) < 1e-9


def test_checks_find_a_short_window():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        u = rng.standard_normal(1500)
        y = rng.poisson(np.exp(2 + signal.lfilter([0.1], [1, -0.9], u)))
        short, long = (FIR(y, u, lags, kernel="tc", noise=0, family="poisson").fit().checks for lags in (4, 50))
        assert list(short.check) == ["window"] and long.empty


def test_new_kinds_of_results_save_and_pickle(tmp_path):
    y, u, exposure = counts(10, 120, slow=0.1)
    res = FIR(y[:90], u, range(-1, 3), kernel="tc", noise=(1, 0, 1), family="negbin", exposure=exposure).fit()
    new = y[90:110], u, None
    several = FIR.from_records([(y[:50], u), (y[60:110], u)], family="poisson", exposure=2).fit()
    for each in res, several, res.extend(*new, exposure=exposure), res.apply(*new, exposure=1.5):
        each.save(tmp_path / "fit.nc")
        for other in ssmikf.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(each)):
            assert other.llf == pytest.approx(each.llf)
            assert_allclose(other.resid, each.resid, atol=1e-4)
            assert_allclose(other.get_impulse_response().sd, each.get_impulse_response().sd, rtol=1e-4)


def flows(seed, rows=400):
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows)
    return rng.gamma(4, np.exp(5 + signal.lfilter(G, 1, u)) / 4), u


def test_gamma_without_smooth_terms_is_the_glm():
    y, u = flows(0)
    res = Additive(y, [Linear(u)], "gamma").fit()
    model = sm.GLM(y, sm.add_constant(u), sm.families.Gamma(sm.families.links.Log()))
    expected = model.fit(tol=1e-12)
    effects = res.get_effects(conditional=True)
    covariance = np.linalg.inv(-model.hessian(expected.params, scale=res.params[0], observed=True))
    assert_allclose(effects.estimate, expected.params, rtol=1e-6)
    assert_allclose(effects.sd, np.sqrt(covariance.diagonal()), rtol=1e-4)
    density = stats.gamma.logpdf(y, 1 / res.params[0], scale=res.params[0] * expected.fittedvalues).sum()
    assert res.llf == pytest.approx(density + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2 + np.log(u.std()))


def test_gamma_has_the_gradient_of_its_laplace_likelihood():
    y, u = flows(1, 150)
    model = Additive(y, [Smooth(u), Trend(1)], "gamma")
    z = np.array([-1.0, -4, -1])
    assert_allclose(model.score(z, False), approx_fprime(z, model.loglike, 2e-3, (False,), centered=True), atol=5e-3)


def test_a_gamma_fir_finds_the_response_and_its_intervals_cover():
    covered, dispersions = [], []
    for seed in range(4):
        y, u = flows(seed, 800)
        res = FIR(y[:500], u[:500], family="gamma").fit()
        assert_allclose(res.impulse_responses(2), G, atol=0.08)
        lower, upper = res.get_forecast(300, u[500:]).conf_int(0.2).T
        covered.append([np.mean(y[500:] < lower), np.mean(y[500:] > upper)])
        dispersions.append(res.params[-1])
    assert_allclose(np.mean(covered, axis=0), 0.1, atol=0.03)
    assert np.mean(dispersions) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_gamma_does_not_depend_on_units(unit):
    y, u = flows(5, 150)
    for make in lambda y: FIR(y, u, 4, kernel="tc", noise=0, family="gamma"), lambda y: Smoother(y, u, family="gamma"):
        plain, scaled = make(y).fit(), make(y * unit).fit()
        assert_allclose(scaled.get_prediction().conf_int() / unit, plain.get_prediction().conf_int(), rtol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gamma"}, "must be positive for the gamma family, but row 2020-01"),
        ({"weights": 2}, "takes exposure, not weights"),
        ({"exposure": -1}, "exposure must not be negative"),
        ({"exposure": [1, 2]}, "'exposure' has 2 rows and 50 are needed"),
        ({"noise_variance": 1.0}, "a family sets its own variance"),
        ({"lags": [0, 7]}, "must be consecutive"),
    ],
)
def test_bad_arguments_are_named(options, message):
    y, u, _ = counts(0, 50)
    with pytest.raises(ValueError, match=message):
        FIR(y.mask(y.index.day == 9, 0), u, **{"lags": 2, "family": "poisson"} | options)
