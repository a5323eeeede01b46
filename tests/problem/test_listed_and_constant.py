"""Responses that the data see only in part: listed lags, and an input that never moves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated import dated, lagged, record, taps

import ssmikf

SPARSE = np.array([1, 0.5, *[0] * 10, -0.8])


@pytest.mark.parametrize("options", [{}, {"kernel": "dc", "noise": 1}, {"kernel": "tc", "engine": "dense"}])
def test_only_the_listed_lags_respond(options, tmp_path):
    y, u = record(205, g=SPARSE)
    ssmikf.FIR(y[:200], u[:200], [12, 0, 1], **options).fit().save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    response = res.get_impulse_response().isel(input=0)
    assert_allclose(response.estimate, SPARSE, atol=0.015)
    assert not response.estimate[2:12].any() and not response.sd[2:12].any()
    gain = res.get_gain()
    assert gain.estimate.item() == pytest.approx(response.estimate.sum()) and gain.sd.item() < 0.01
    assert_allclose(res.forecast(5, u[200:]), y[200:], atol=0.2)
    assert_allclose(res.append(y[200:], u[200:]).resid[13:], 0, atol=0.2)
    assert "k = 0, 1, 12" in res.summary().as_text()


def test_listed_lags_agree_with_least_squares_when_others_matter():
    y, u = record(2000, g=np.array([1, 0.5, 0.3, 0.2]))
    res = ssmikf.FIR(y, u, {"u": [-1, 0, 2]}, kernel="dc", noise=0, trend="n", initial="pw").fit()
    assert_allclose(taps(res)[0, [0, 1, 3]], np.linalg.lstsq(lagged(u, [-1, 0, 2]), y)[0], atol=0.015)


def test_a_list_without_holes_is_a_range():
    y, u = record()
    assert_allclose(*(taps(ssmikf.FIR(y, u, lags).fit()) for lags in ([1, 2, 3], range(1, 4))))
    with pytest.raises(ValueError, match="takes neither a list"):
        ssmikf.FIR(y, u, range(0, 9, 2), engine="iterative").fit()


@pytest.mark.parametrize("level", [0, 0.1, 1e6])
@pytest.mark.parametrize("options", [{}, {"lags": 20, "kernel": "tc", "noise": 0}])
def test_a_constant_input_gets_the_priors_answer(level, options):
    y, u = dated()
    with pytest.warns(UserWarning, match="'c' is constant"):
        res = ssmikf.FIR(y, u.assign(c=level), **options).fit()
    gain = res.get_gain()
    assert_allclose(gain.estimate, [1, -0.5, 0], atol=0.03)
    assert gain.estimate[2] == 0 and 0.5 < gain.sd[2] * (level or 1) < 10
    still, moved = (res.get_forecast(5, {"a": 0, "b": 0, "c": c}).se_mean for c in (level, 2 * level or 1))
    assert (still < 0.06).all() and moved.iloc[-1] > 2 * still.iloc[-1]
    assert "gain of c" in res.summary().as_text()


def test_an_input_that_moves_only_after_the_sample():
    y, u = dated()
    with pytest.warns(UserWarning, match="'c' is constant"):
        res = ssmikf.FIR(y[:390], u.assign(c=u.index >= u.index[395])).fit()
    errors = res.get_forecast(10).se_mean
    assert (errors[:5] < 0.06).all() and errors.iloc[-1] > 1.5 * errors.iloc[0]


def test_the_priors_band_does_not_shrink_with_the_noise():
    y, u = record(sd=1e-4)
    with pytest.warns(UserWarning, match="'c' is constant"):
        assert ssmikf.FIR(y, {"u": u, "c": 0 * u}).fit().get_gain().sd[1] > 0.4
