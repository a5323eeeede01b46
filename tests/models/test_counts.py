import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, signal, special, stats
from statsmodels.tools.numdiff import approx_fprime

from ssmikf import FIR, Additive, Smoother
from ssmikf.terms import AR, Categorical, Lags, Linear, Smooth, Trend

FAMILIES = "poisson", "binomial", "negbin"


def draw(family, eta, rng):
    """Return counts, and their exposure or trials as a keyword."""
    size = rng.integers(1, 6, len(eta))
    if family == "binomial":
        return rng.binomial(size, special.expit(eta)), {"trials": size}
    mixing = rng.gamma(2, 0.5, len(eta)) if family == "negbin" else 1
    return rng.poisson(size * np.exp(eta) * mixing), {"exposure": size}


@pytest.mark.parametrize("family", FAMILIES)
def test_without_smooth_terms_it_is_the_glm(family):
    rng = np.random.default_rng(0)
    x, kind = 50 + 10 * rng.standard_normal(400), rng.integers(3, size=400)
    y, size = draw(family, 0.05 * (x - 50) + 0.4 * kind, rng)
    res = Additive(y, [Linear(x), Categorical(kind)], family, **size).fit()
    columns = np.column_stack([np.ones(400), x, kind == 1, kind == 2])
    if family == "binomial":
        glm = sm.GLM(np.column_stack([y, size["trials"] - y]), columns, sm.families.Binomial())
    else:
        glm = sm.GLM(
            y,
            columns,
            sm.families.NegativeBinomial(alpha=res.params[0]) if len(res.params) else sm.families.Poisson(),
            **size,
        )
    glm, effects = glm.fit(method="newton", tol=1e-12, maxiter=100), res.get_effects(conditional=True)
    assert_allclose(effects.estimate, glm.params, rtol=1e-7)
    assert_allclose(effects.sd, glm.bse, rtol=1e-5)
    assert_allclose(res.fittedvalues, glm.fittedvalues * size.get("trials", 1), rtol=1e-7)
    assert "category[2]" in str(res.summary())
    volume = np.linalg.slogdet(2 * np.pi * glm.cov_params())[1] / 2 + np.log(columns[:, 1:].std(axis=0)).sum()
    assert res.llf == pytest.approx(glm.llf + volume, abs=1e-4)
    assert family != "negbin" or abs(res.params[0] - 0.5) < 3 * res.bse[0]


def test_the_mode_and_the_laplace_likelihood_equal_the_dense_ones():
    rng, rows = np.random.default_rng(1), 40
    y = rng.poisson(np.exp(np.sin(np.arange(rows) / 5)))
    penalty = 8 * np.diff(np.eye(rows), axis=0).T @ np.diff(np.eye(rows), axis=0)
    mode = optimize.root(lambda f: y - np.exp(f) - penalty @ f, np.zeros(rows), tol=1e-12).x
    hessian, res = penalty + np.diag(np.exp(mode)), Smoother(y, order=1, family="poisson", smoothing=8).fit()
    llf = stats.poisson.logpmf(y, np.exp(mode)).sum() + stats.norm.logpdf(np.diff(mode), 0, 8**-0.5).sum()
    assert res.llf == pytest.approx(llf - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2)
    reach = stats.norm.ppf(0.975) * np.linalg.inv(hessian).diagonal() ** 0.5
    curve = res.get_curve(conditional=True)
    assert_allclose([curve.lower, curve.estimate, curve.upper], np.exp([mode - reach, mode, mode + reach]), rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_is_that_of_the_laplace_likelihood(family):
    rng = np.random.default_rng(2)
    x, u = rng.standard_normal((2, 150))
    y, size = draw(family, np.sin(x) + u - 1, rng)
    model = Additive(y, [Smooth(x), Lags(u, 3, "tc"), Trend(1), AR()], family, **size)
    z = np.array([1.0, 0, -1, -4, -1, -1, -1][: len(model.param_names)])
    expected = approx_fprime(z, model.loglike, 2e-3, (False,), centered=True)
    assert_allclose(model.score(z, transformed=False), expected, atol=5e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("events", [[], [0], [1], [250], [499], [3, 4, 400]])
def test_almost_all_zeros_give_a_finite_fit(family, events):
    y = np.isin(np.arange(500), events).astype(int)
    for res in (
        Smoother(y, family=family).fit(),
        FIR(y, np.random.default_rng(0).standard_normal(500), family=family).fit(),
    ):
        assert -50 < res.llf <= 0
        assert 0 < np.nanmean(res.fittedvalues) < 0.02
        assert np.isfinite(res.get_prediction(signal_only=True).conf_int()[-300:]).all()
        assert "Log Likelihood" in str(res.summary())


def test_huge_counts_are_nearly_gaussian():
    rng = np.random.default_rng(3)
    rate = 1e9 * np.exp(np.sin(np.arange(300) / 40))
    assert_allclose(Smoother(rng.poisson(rate), family="poisson").fit().fittedvalues, rate, rtol=2e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fir_of_counts_gives_relative_risks_and_forecasts(family):
    rng, g = np.random.default_rng(4), 0.2 * 0.7 ** np.arange(40)
    u = pd.Series(rng.standard_normal(1500), pd.date_range("2000", periods=1500), name="dose")
    y, size = draw(family, signal.lfilter(g, 1, u), rng)
    past, future = ({name: values[rows] for name, values in size.items()} for rows in (slice(1000), slice(1000, None)))
    res = FIR(pd.Series(y, u.index)[:1000], u[:1000], family=family, **past).fit()
    risk, overall = res.get_relative_risk(2).sel(input="dose"), res.get_relative_risk(-1, cumulative=True).isel(lag=-1)
    assert_allclose(risk.estimate[:5], np.exp(2 * g[:5]), rtol=0.15)
    assert overall.lower < np.exp(-g.sum()) < overall.upper
    assert res.selection.query("step == 'noise' and chosen").candidate.iloc[-1] == "white"
    limits = res.get_forecast(500, inputs=u, **future).conf_int(0.2)
    assert limits.index.equals(u.index[1000:])
    assert (
        ((limits.lower < y[1000:]) & (y[1000:] < limits.upper)).mean()
        < 0.8
        < ((limits.lower <= y[1000:]) & (y[1000:] <= limits.upper)).mean()
    )
    assert_allclose(res.predict("2001-01-01", "2001-01-31"), res.fittedvalues["2001-01"])
    with pytest.raises(ValueError, match="beyond the sample need"):
        res.forecast(3, inputs=0.0)
    assert res.test_serial_correlation()[0, 1, -1] > 0.01 and res.test_normality()[0, 1] > 0.01


def test_overdispersion_in_time_is_found_and_widens_the_bands():
    rng = np.random.default_rng(5)
    u, slow = signal.lfilter([0.44], [1, -0.9], rng.standard_normal((2, 600)))
    y = rng.poisson(np.exp(2 + 0.5 * slow))
    res, naive = (FIR(y, u, 5, kernel="tc", noise=noise, family="poisson").fit() for noise in ("auto", "white"))
    assert np.exp(-res.params[-1]) == pytest.approx(0.9, abs=0.07)
    assert res.get_gain().lower < 0 < res.get_gain().upper and res.llf > naive.llf + 100
    assert isinstance(res.forecast(2, inputs=0.0), np.ndarray)


def test_a_fir_of_counts_takes_trends_regressors_and_several_outputs():
    rng, t = np.random.default_rng(6), np.arange(400)
    u, x = rng.standard_normal((2, 400))
    y = rng.poisson(
        np.exp(2 + 0.3 * np.append(0, u[:-1]) + 0.2 * x + 0.002 * t + 0.3 * np.sin(t * np.pi / 2))[:, None], (400, 2)
    )
    res = FIR(y, u, 3, kernel="di", trend="ct", seasonal=4, exog=x, initial="pw", noise="white", family="poisson").fit()
    assert_allclose(res.get_impulse_response().estimate[:, 0], [[0, 0.3, 0, 0]] * 2, atol=0.05)
    effects = res.channels["y1"].get_effects().estimate
    assert_allclose(effects.sel(effect=["x", "trend.slope"]), [0.2, 0.002], rtol=0.2)
    assert res.forecast(2, inputs=0.0, exog=0.0).shape == (2, 2)
