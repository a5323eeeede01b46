import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import dated, record, taps

import ssmikf


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("options", [{"lags": 20, "kernel": "tc", "noise": 2, "trend": "ct"}, {}])
def test_streaming_equals_appending_all_at_once(labelled, options):
    y, u = dated(2600, ar=0.6)
    y.iloc[[2509, 2510, 2519, 2530, 2555]] = np.nan
    y, u = (y, u) if labelled else (y.values, u.values)
    res = first = ssmikf.FIR(y[:2500], u[:2500], **options).fit()
    for low in range(2500, 2590, 10):
        res = res.append(y[low : low + 10], u[low : low + 10])
    whole = first._grown(first._longer(y[2500:2590], u[2500:2590], None, {}), None)
    whole.model.setup.selection.alternatives = []  # streaming keeps the chosen model alone
    assert res.llf == pytest.approx(whole.llf) and res.nobs == 2590 and res.bic == pytest.approx(whole.bic)
    assert_allclose(res.get_impulse_response().to_array(), whole.get_impulse_response().to_array(), atol=1e-7)
    assert_allclose(res.get_forecast(10, u).summary_frame(), whole.get_forecast(10, u).summary_frame(), atol=1e-7)
    assert "_whole" not in vars(res)  # the history has not been read
    assert_allclose(pickle.loads(pickle.dumps(res)).resid, whole.resid)
    assert_allclose(res.resid, whole.resid)
    assert str(res.summary().tables[0]) == str(whole.summary().tables[0])
    assert res.append(y[2590:], u[2590:], refit=True).nobs == 2600


def test_streaming_does_not_touch_the_history():
    y, u = record(300_020, ar=0.5)
    res = ssmikf.FIR(y[:-20], u[:-20], 20, kernel="tc", noise=1).fit()
    res.append(y[-20:-10], u[-20:-10]).get_forecast(1, inputs=0.0)  # compile first
    tracemalloc.start()
    res.append(y[-20:-10], u[-20:-10]).append(y[-10:], u[-10:]).get_forecast(1, inputs=0.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 2


def test_outputs_are_independent_by_default():
    (y, u), other = dated(320), dated(320, ar=0.8)[0]
    table = pd.DataFrame({"p": y, "q": 100 * other.mask(np.arange(320) % 9 == 4)})
    res, alone = (ssmikf.FIR(endog[:300], u, 20, kernel="tc").fit() for endog in (table, table.q))
    assert res.get_impulse_response().estimate.dims == ("output", "input", "lag")
    for method in "get_impulse_response", "get_step_response", "get_gain", "get_frequency_response":
        assert_allclose(getattr(res, method)().sel(output="q").sd, getattr(alone, method)().sd)
    assert_allclose(res.forecast(5).q, alone.forecast(5))
    assert_allclose(res.get_forecast(5)["q"].se_mean, alone.get_forecast(5).se_mean)
    assert_allclose(res.get_response(u).sel(output="q").sd, alone.get_response(u).sd)
    assert_allclose(res.append(table[["q", "p"]][300:]).resid.q, alone.append(table.q[300:]).resid)
    assert res.params["q.a.snr"] == alone.params["a.snr"] and "q(t) = " in res.summary().as_text()
    assert res.model.loglike(res.params) == pytest.approx(res.channels["p"].llf + alone.llf)
    with pytest.raises(NotImplementedError, match="channels"):
        res.test_normality()


def test_a_correlated_prior_helps_outputs_that_share_a_shape():
    g, sizes = np.random.default_rng(1).standard_normal(30) * 0.9 ** np.arange(30), np.array([1, -0.1, 0.05])
    clean, u = record(200, g=g, sd=0)
    y = clean[:, None] * sizes + 0.2 * np.random.default_rng(2).standard_normal((200, 3))
    apart, joint = (ssmikf.FIR(y, u, 29, kernel="dc", noise=0, correlated=flag).fit() for flag in (False, True))
    errors = [np.linalg.norm(taps(res)[:, 0] - np.outer(sizes, g), axis=1) for res in (apart, joint)]
    assert (errors[1][1:] < errors[0][1:] / 1.5).all() and errors[1][0] < 1.1 * errors[0][0]
    bands = joint.get_impulse_response().isel(input=0)
    assert (abs(bands.estimate - np.outer(sizes, g)) < 2 * bands.sd).mean() > 0.9
    assert_allclose(joint.fittedvalues + joint.resid, y)
    rescaled = ssmikf.FIR(y * [1, 1e6, 1], u, 29, kernel="dc", noise=0, correlated=True).fit()
    assert_allclose(taps(rescaled)[1] / 1e6, taps(joint)[1], atol=1e-5)
