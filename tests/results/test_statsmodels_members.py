"""Every public member that statsmodels hands down is either checked here or refuses."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from simulated import dated, record
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tools.numdiff import approx_fprime, approx_hess
from statsmodels.tsa.statespace.mlemodel import MLEModel, MLEResults

import ssmikf

MODEL_WORKS = """clone endog_names exog_names filter fit fit_constrained fix_params from_formula handle_params
hessian impulse_responses information initialize initialize_statespace loglike loglikelihood_burn param_names
prepare_data score simulate smooth start_params transform_jacobian transform_params untransform_params update"""
MODEL_REFUSES = """initial_variance initialization initialize_approximate_diffuse initialize_known
initialize_stationary loglikeobs observed_information_matrix opg_information_matrix predict score_obs
set_conserve_memory set_filter_method set_inversion_method set_smoother_output set_stability_method
simulation_smoother state_names tolerance"""
RESULTS_WORK = """aic aicc append apply bic bse conf_int cov_params cov_params_approx cov_params_oim extend f_test
fittedvalues forecast get_forecast get_prediction hqic impulse_responses info_criteria llf loglikelihood_burn mae mse
normalized_cov_params plot_diagnostics predict pvalues resid save simulate sse summary t_test test_heteroskedasticity
test_normality test_serial_correlation tvalues use_t wald_test zvalues"""
RESULTS_REFUSE = """cov_params_opg cov_params_robust cov_params_robust_approx cov_params_robust_oim
get_smoothed_decomposition initialize llf_obs load news remove_data states t_test_pairwise wald_test_terms"""


@pytest.fixture(scope="module")
def res():
    y, u = dated(200, ar=0.5)
    return ssmikf.FIR(y, u, 15, kernel="tc", noise=1).fit()


@pytest.mark.parametrize(
    ("parent", "listed"),
    [(MLEModel, f"{MODEL_WORKS} {MODEL_REFUSES}"), (MLEResults, f"{RESULTS_WORK} {RESULTS_REFUSE}")],
)
def test_no_inherited_member_is_unaccounted_for(parent, listed):
    assert {name for name in dir(parent) if not name.startswith("_")} <= set(listed.split())


def test_the_rest_refuse(res):
    assert isinstance(res, MLEResults) and isinstance(res.model, MLEModel)
    for owner, names in (res.model, MODEL_REFUSES), (res, RESULTS_REFUSE):
        for name in names.split():
            with pytest.raises(NotImplementedError, match=f"{name} is not available: "):
                getattr(owner, name)()


def test_derivatives_and_standard_errors(res):
    model, params = res.model, res.params.values
    hessian = approx_hess(params, model.loglike, 1e-3 * params)
    assert_allclose(
        model.score(1.2 * params), approx_fprime(1.2 * params, model.loglike, 1e-4 * params, centered=True), 1e-4
    )
    assert_allclose(model.hessian(params) * model.nobs, hessian, rtol=1e-3, atol=1e-5)
    assert_allclose(model.information(params), -hessian, rtol=1e-3, atol=1e-5)
    assert_allclose(res.bse, np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=0.02)
    for cov in res.cov_params(), res.cov_params_approx, res.cov_params_oim, res.normalized_cov_params:
        assert_allclose(np.diag(cov), res.bse**2)
    z = model.untransform_params(params)
    assert_allclose(model.transform_params(z), params)
    assert_allclose(model.transform_jacobian(z), approx_fprime(z, model.transform_params), rtol=1e-5, atol=1e-7)


def test_wald_statistics(res):
    phi, se = res.params["ar.L1"], res.bse["ar.L1"]
    assert not res.use_t
    assert_allclose([res.zvalues["ar.L1"], res.tvalues["ar.L1"], res.t_test("ar.L1 = 0").tvalue.item()], phi / se)
    assert_allclose(res.pvalues, 2 * stats.norm.sf(abs(res.zvalues)))
    assert_allclose(res.conf_int().loc["ar.L1"], stats.norm.interval(0.95, phi, se))
    assert (res.conf_int()[0] > 0).all()
    assert res.wald_test("ar.L1 = 0.5", scalar=True).statistic == pytest.approx(((phi - 0.5) / se) ** 2)
    assert res.f_test(np.eye(5)[-1]).fvalue == pytest.approx((phi / se) ** 2)


def test_information_criteria(res):
    k, n = 6, 199  # five hyperparameters and the scale; one row goes to the constant
    assert res.llf == pytest.approx(res.model.loglike(res.params)) and res.llf_se == 0
    penalties = [2 * k, k * np.log(n), 2 * k * np.log(np.log(n)), 2 * k * n / (n - k - 1)]
    assert_allclose(np.array([res.aic, res.bic, res.hqic, res.aicc]) + 2 * res.llf, penalties)
    assert res.info_criteria("bic") == res.bic
    assert res.loglikelihood_burn == res.model.loglikelihood_burn == 0


def test_fixed_parameters(res):
    model = res.model
    fixed = model.fit_constrained({"a.beta": 0.2, "ar.L1": 0.0})
    assert_allclose(fixed.params[["a.beta", "ar.L1"]], [0.2, 0])
    assert fixed.fixed_params == ["a.beta", "ar.L1"] and fixed.df_model == res.df_model - 2
    assert fixed.llf < res.llf and list(fixed.bse.isna()) == [False, True, False, False, True]
    assert abs(model.score(fixed.params.values) * fixed.params)[["a.snr", "b.snr", "b.beta"]].max() < 0.1
    assert "a.beta (fixed)" in fixed.summary().as_text()
    assert model.fit_constrained(dict(res.params)).get_gain().sd.notnull().all()
    with model.fix_params({"ar.L1": 0.1}):
        assert_allclose(model.handle_params([1, 2, 3, 4]), [1, 2, 3, 4, 0.1])
    with pytest.raises(ValueError, match="fix all of"):
        ssmikf.FIR(*record(), 5, noise=2).fit_constrained({"ar.L1": 0.1})


def test_the_models_own_members(res):
    model = res.model
    assert (model.endog_names, model.exog_names, model.param_names) == ("y", None, list(res.params.index))
    assert model.filter(res.params[::-1]).llf == model.smooth(res.params).llf == pytest.approx(res.llf)
    assert model.loglike(model.start_params) < res.llf
    assert_allclose(model.impulse_responses(res.params, 3), res.impulse_responses(3))
    assert_allclose(model.simulate(res.params, 9), res.simulate(9))
    assert model.clone(*dated(90, 3)).lags == model.lags
    assert_allclose(model.prepare_data()[0], model.endog)
    model.initialize()
    model.initialize_statespace()
    model.update(res.params)
    assert model["transition"].item() == pytest.approx(res.params["ar.L1"])


def test_residual_tests_are_statsmodels_own(res):
    errors = res.standardized_forecasts_error[0]
    assert errors.std() == pytest.approx(1, abs=0.1)
    expected = acorr_ljungbox(errors, 10, boxpierce=True).values.T
    assert_allclose(res.test_serial_correlation("ljungbox")[0], expected[:2])
    assert_allclose(res.test_serial_correlation("boxpierce")[0], expected[2:])
    assert_allclose(res.test_normality(None)[0, :2], stats.jarque_bera(errors))
    assert res.test_heteroskedasticity(None)[0, 0] == pytest.approx(
        (errors[-67:] ** 2).sum() / (errors[:67] ** 2).sum()
    )


def test_plot_diagnostics(res):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    pytest.importorskip("matplotlib").use("agg")
    assert_allclose(res.plot_diagnostics(fig=figure).axes[0].lines[0].get_ydata(), res.standardized_forecasts_error[0])


def test_summary_states_the_equation_and_keeps_names_as_text():
    y, u = dated(100)
    summary = ssmikf.FIR(y, u.rename(columns={"a": "<b>"}), 5, kernel="tc", noise=2).fit().summary()
    assert "y(t) = sum of g(k) <b>(t-k) over k = 0..5, g ~ tc" in summary.as_text()
    assert "const + AR(2) noise" in summary.as_text()
    assert "<b>" not in summary._repr_html_()


def test_results_pickle(res):
    assert pickle.loads(pickle.dumps(res)).get_impulse_response().equals(res.get_impulse_response())
